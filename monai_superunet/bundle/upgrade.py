"""Rewrites a bundle of an older format in today's, which MONAI's own command needs."""

import shutil

from monai.bundle import ConfigParser

from monai_superunet import __version__
from monai_superunet.bundle import entries
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.migration import migrated
from monai_superunet.utils.storage import read_json

KEPT = "configs-format1"


def upgrade(bundle: Bundle) -> None:
    """The old configs are kept, and after a kill the same call completes the work."""
    if bundle.is_current:
        return
    metadata, kept = bundle.metadata, bundle.root / KEPT
    if not kept.exists():
        draft = bundle.root / f".{KEPT}"
        shutil.copytree(bundle.root / "configs", draft, dirs_exist_ok=True)
        draft.rename(kept)
    bundle.write_scheme(bundle.scheme)
    train, inference = (migrated(read_json(kept / f"{n}.json")) for n in ("train", "inference"))
    configs = {"train": train, "inference": inference, **entries.overlays()}
    for overlay in kept.glob("*.json"):
        if overlay.stem not in configs and "recipe" in read_json(overlay):
            whole = migrated(ConfigParser.load_config_files([kept / "train.json", overlay]))
            configs[overlay.stem] = {k: v for k, v in whole.items() if train.get(k, ...) != v}
    required = metadata["required_packages_version"] | {"monai_superunet": __version__}
    changes = {"format_version": entries.FORMAT_VERSION, "required_packages_version": required}
    for name, config in (configs | {"metadata": metadata | changes}).items():
        bundle.write_config(name, config)
