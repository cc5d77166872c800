"""Segments files and folders with a bundle's `inference.json`."""

from collections.abc import Sequence
from pathlib import Path

from monai_superunet.bundle.config import Config
from monai_superunet.bundle.files import Bundle
from monai_superunet.workflows.running import overridden, run_config


def predict(
    inputs: Sequence[Path], output: Path, bundles: Sequence[str | Path], overrides: Config
) -> None:
    """Segment `inputs` with the first of `bundles`, or with the ensemble of all."""
    bundle, *others = map(Bundle.find, bundles)
    config = overridden(bundle.config("inference"), overrides)
    # As `Path` objects, since MONAI would run a string that starts with $, @ or %.
    paths = {"dataset_dir": list(inputs), "output_dir": output}
    run_config(bundle.parser(config, paths | {"ensemble": [other.root for other in others]}))
