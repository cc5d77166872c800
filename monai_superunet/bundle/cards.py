"""Writes a bundle's card from what the bundle records of itself, and its other texts."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader

from monai_superunet.bundle.config import Config
from monai_superunet.bundle.files import DATA_LICENCE, Bundle
from monai_superunet.bundle.metadata import data_licence
from monai_superunet.bundle.network_defs import network_name, network_options
from monai_superunet.utils.storage import write_bytes, write_text

_TEXTS = Environment(
    loader=PackageLoader(__package__, "texts"),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
# Users' names stay text in Markdown.
_TEXTS.filters["text"] = lambda name: re.sub(r"([\\|*`<\[&$])", r"\\\1", str(name))


def write_card(bundle: Bundle, *, shipped: bool = False, notes: str = "") -> None:
    """A shipped bundle's card describes its dataset; a run's describes only what it saw."""
    config = bundle.config("train")
    card = _TEXTS.get_template("card.md.jinja").render(
        meta=bundle.metadata,
        record=bundle.record,
        split=bundle.split,
        config=config,
        network=network_name(config["network_def"]),
        options=network_options(config["network_def"]),
        recipes=sorted(path.stem for path in (bundle.root / "configs").glob("*20??.json")),
        shipped=shipped,
        notes=notes,
    )
    write_text(bundle.root / "docs" / "README.md", card)


def write_texts(bundle: Bundle, metadata: Config) -> None:
    """The licences and the logging settings that MONAI's model zoo expects."""
    for name in (Path("LICENSE"), Path("configs", "logging.conf")):
        write_bytes(bundle.root / name, (Path(__file__).parent / "texts" / name.name).read_bytes())
    write_text(bundle.root / DATA_LICENCE, data_licence(metadata))
