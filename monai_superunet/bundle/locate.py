"""Finds bundles and reads what they say of themselves. Light to import."""

from pathlib import Path
from typing import Any

from monai_superunet.errors import InputError, unknown
from monai_superunet.utils.storage import read_json

FORMAT_VERSION = 1
DEFAULT_BUNDLE = "fundus_vessels"
WEIGHTS = Path("models", "model.pt")
METADATA = Path("configs", "metadata.json")
SPLIT = Path("docs", "split.json")
RECORD = Path("docs", "training.json")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the bundles inside the package, and a checkout has them beside it.
SHIPPED = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


def shipped_bundles() -> dict[str, Path]:
    return {path.parents[1].name: path.parents[1] for path in sorted(SHIPPED.glob(f"*/{METADATA}"))}


def find_bundle(bundle: str | Path | int) -> Path:
    """The folder of a shipped bundle's name, or of a bundle's own folder."""
    shipped, folder = shipped_bundles(), Path(str(bundle)).expanduser()
    if isinstance(bundle, str) and bundle in shipped:
        if (folder / METADATA).is_file() and folder.resolve() != shipped[bundle]:
            raise InputError(
                f"{bundle!r} is both a shipped bundle and a folder here. Write ./{bundle} for the "
                f"folder, or {shipped[bundle]} for the shipped one."
            )
        return shipped[bundle]
    if not folder.exists():
        raise unknown("bundle or folder", str(bundle), shipped)
    read_metadata(folder)
    return folder.resolve()


def read_metadata(root: Path) -> dict[str, Any]:
    if not (root / METADATA).is_file():
        raise InputError(f"{root} is not a bundle: it has no {METADATA}.")
    metadata = read_json(root / METADATA)
    version = metadata.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{root} is not a bundle of monai_superunet: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{root} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade monai_superunet."
        )
    return metadata


def read_record(root: Path) -> dict[str, Any]:
    """How a bundle's weights were made; empty where it has none."""
    return read_json(root / RECORD) if (root / RECORD).is_file() else {}


def read_split(root: Path) -> dict[str, list[dict[str, str]]]:
    return read_json(root / SPLIT) if (root / SPLIT).is_file() else {}


def seen_cases(root: Path) -> list[dict[str, str]]:
    """The cases that shaped a bundle's weights, those of the weights it started from included."""
    split = read_split(root)
    return [case for part in ("train", "validation", "inherited") for case in split.get(part, [])]


def weights_file(root: Path) -> Path:
    if not (root / WEIGHTS).is_file():
        raise no_weights(root)
    return root / WEIGHTS


def no_weights(root: Path) -> InputError:
    trained = [name for name, path in shipped_bundles().items() if (path / WEIGHTS).is_file()]
    name = root.name if root.parent == SHIPPED else root
    return InputError(
        f"The bundle {name} has no trained weights. Train it with `superunet train DATA -o RUN "
        f"--bundle {name}` and use `--bundle RUN`, or choose one that has: {', '.join(trained)}."
    )
