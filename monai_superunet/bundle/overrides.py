"""Takes in the overrides that MONAI's command line and MONAI Label give as plain strings."""

from pathlib import Path

from monai.bundle import ConfigParser

from monai_superunet.authoring.spec import Config
from monai_superunet.data.cases import Case, Part
from monai_superunet.io.files import stem

_SECTIONS: dict[str, Part] = {"train": "train", "validate": "validation"}


def adopt_overrides(parser: ConfigParser) -> None:
    changes = _mended_paths(parser) | _listed_cases(parser)
    if changes:
        parser.update(changes)
        parser.parse()


def _mended_paths(parser: ConfigParser) -> Config:
    given = {key: parser.get(key) for key in ("bundle_root", "dataset_dir", "output_dir")}
    return {
        key: _path(text)
        for key, text in given.items()
        if isinstance(text, str) and "::" in text and not text.startswith(("$", "@"))
    }


def _listed_cases(parser: ConfigParser) -> Config:
    """Send lists that override the datasets through the checked split."""
    if not isinstance(parser.get("train::dataset::data"), list):
        return {}
    cases, changes = [], {}
    for section, part in _SECTIONS.items():
        items = parser[f"{section}::dataset::data"]
        for item in items if isinstance(items, list) else []:
            image = _path(item["image"])
            cases.append(Case(stem(image), image, _path(item["label"]), image.name, part))
        changes[f"{section}::dataset::data"] = f"$@split.items({part!r})"
    return {**changes, "dataset_dir": cases, "test_share": 0}


def _path(text: str | Path) -> Path:
    # The parser has turned each # into its own separator.
    return Path(str(text).replace("::", "#"))
