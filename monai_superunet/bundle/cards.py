"""Writes a bundle's card from what the bundle records of itself."""

from pathlib import Path

from jinja2 import Environment, PackageLoader

from monai_superunet.bundle import locate
from monai_superunet.utils.storage import read_json, write_text

_TEXTS = Environment(
    loader=PackageLoader(__package__, "texts"),
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def write_card(root: Path, *, shipped: bool = False, notes: str = "") -> None:
    """A shipped bundle's card describes its dataset; a run's describes only what it saw."""
    config = read_json(root / "configs" / "train.json")
    card = _TEXTS.get_template("card.md.jinja").render(
        meta=locate.read_metadata(root),
        record=locate.read_record(root),
        split=locate.read_split(root),
        config=config,
        network={
            k: v for k, v in config["network_def"].items() if str(v)[0] != "@" and k[0] != "_"
        },
        recipes=sorted(path.stem for path in (root / "configs").glob("*20??.json")),
        shipped=shipped,
        notes=notes,
    )
    write_text(root / "docs" / "README.md", card)
