"""Finds bundles by name. Light to import."""

from pathlib import Path

from monai_superunet.errors import InputError, unknown

DEFAULT_BUNDLE = "fundus_vessels"
METADATA = Path("configs", "metadata.json")

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has the bundles inside the package, and a checkout has them beside it.
SHIPPED = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"


def shipped_bundles() -> dict[str, Path]:
    return {path.parents[1].name: path.parents[1] for path in sorted(SHIPPED.glob(f"*/{METADATA}"))}


def find_bundle(bundle: str | Path) -> Path:
    """The folder of a shipped bundle's name, or of a bundle's own folder."""
    shipped, folder = shipped_bundles(), Path(bundle).expanduser()
    if isinstance(bundle, str) and bundle in shipped:
        if (folder / METADATA).is_file() and folder.resolve() != shipped[bundle]:
            raise InputError(
                f"{bundle!r} is both a shipped bundle and a folder here. Write ./{bundle} for the "
                f"folder, or {shipped[bundle]} for the shipped one."
            )
        return shipped[bundle]
    if not folder.exists():
        raise unknown("bundle or folder", str(bundle), shipped)
    return folder.resolve()
