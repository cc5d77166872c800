"""Writes `api.md` from the docstrings: python docs/write_api.py. A test fails when it drifts."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
# Module -> its public names; None takes its `__all__`.
PUBLIC: dict[str, list[str] | None] = {
    "monai_superunet": ["Segmenter", "SuperUNet"],
    "monai_superunet.workflows.segmenter": ["Analysis"],
    "monai_superunet.networks": [
        *("create_network", "SegmentationNetwork", "ResidualConvBlock", "SqueezeExcitation"),
        *("FusionUpsampling", "DynamicReceptiveField"),
    ],
    "monai_superunet.transforms": None,
    "monai_superunet.inferers": None,
    "monai_superunet.training": None,
    "monai_superunet.metrics": ["score_case", "dice"],
    "monai_superunet.bundle.format2": ["Training", "Prediction"],
    "monai_superunet.errors": ["InputError"],
}


def page() -> str:
    parts = ["# API reference", "`docs/write_api.py` writes this page from the docstrings."]
    for module_name, names in PUBLIC.items():
        module = import_module(module_name)
        parts.append(f"## `{module_name}`")
        for name in names or module.__all__:
            parts += _entry(name, getattr(module, name))
    return "\n\n".join(parts) + "\n"


def _entry(name: str, thing: Any) -> list[str]:
    parts = [f"### `{name}`", f"`{name}{_arguments(thing)}`", _markdown(thing.__doc__)]
    for method_name, method in vars(thing).items() if inspect.isclass(thing) else ():
        public = method_name == "__call__" or not method_name.startswith("_")
        if public and inspect.isfunction(method) and method.__doc__:
            call = f"{method_name}{_arguments(method)}"
            parts.append(f"**`{call}`** {_markdown(method.__doc__)}")
    return parts


def _arguments(thing: Any) -> str:
    """The signature without its types, whose spelling differs between versions of Python."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return ""
    given = inspect.signature(thing).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    return str(inspect.Signature(plain))


def _markdown(docstring: str) -> str:
    text = inspect.cleandoc(docstring)
    text = re.sub(r"^Example:\n((?: {4}.*\n?)+)", r"```pycon\n\1\n```", text, flags=re.M)
    text = re.sub(r"^ {4}([\w, ]+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Args|Attributes|Raises):$", r"\1:\n", text, flags=re.M)
    return re.sub(r"^ {4}(?=\S)", "", re.sub(r"\n {8}", " ", text), flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
