"""Upgrades a bundle, or every run of a study."""

from pathlib import Path

from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import METADATA
from monai_superunet.bundle.upgrade import KEPT, upgrade
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import lock_folder


def upgrade_all(folder: str) -> None:
    runs = [file.parents[1] for file in sorted(Path(folder).glob(f"runs/*/fold-*/{METADATA}"))]
    for bundle in map(Bundle.find, runs) if runs else [Bundle.find(folder)]:
        if bundle.is_current:
            say(f"{bundle.root} already has today's format.")
            continue
        with lock_folder(bundle.root):
            upgrade(bundle)
        say(f"Upgraded {bundle.root}. Its old configs are in {KEPT}.")
