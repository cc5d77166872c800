"""Peak memory of each command on full-size CT with 100 classes. The volumes are generated."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.timing import Row, measured

_SIZE, _SPACING = (512, 512, 400), (0.8, 0.8, 1.0)
_CELLS = (5, 5, 4)
_MOST_GIGABYTES = 6


def memory(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run, masks = (Path(scratch, name) for name in ("data", "run", "masks"))
        for seed, part in enumerate(("train", "train", "val", "test")):
            _write_case(data / part, seed)
        brief = ("--epochs", 1, "--set", "steps_per_epoch=40")
        classes = ("--classes", "1..99")
        commands = {
            "train": (data, "-o", run, *classes, *brief),
            "predict": (data / "train" / "images", "-o", masks, "--bundle", run),
            "evaluate": (masks, data / "train" / "labels", *classes),
        }
        for name, arguments in commands.items():
            seconds, gigabytes = measured("monai_superunet", name, *arguments)
            what, target = f"{name}, 512x512x400 with 100 classes", f"under {_MOST_GIGABYTES} GB"
            met = gigabytes < _MOST_GIGABYTES
            yield Row(what, f"{seconds:.0f} s", "", f"{gigabytes:.1f} GB", target, met)


def _write_case(folder: Path, seed: int) -> None:
    """A block of soft tissue in air, holding a box for each class, each with its own density."""
    random = np.random.default_rng(seed)
    image, label = np.full(_SIZE, -1000, np.int16, "F"), np.zeros(_SIZE, np.uint8, "F")
    image[40:-40, 40:-40] = 0
    for number, cell in enumerate(list(np.ndindex(_CELLS))[:-1], start=1):
        start = 60 + np.array(cell) * 80 + random.integers(0, 20, 3)
        box = tuple(slice(side, side + 50) for side in start)
        image[box], label[box] = 10 * number, number
    for role, values in (("images", image), ("labels", label)):
        (folder / role).mkdir(parents=True, exist_ok=True)
        volume = nibabel.Nifti1Image(values, np.diag([*_SPACING, 1]))
        nibabel.save(volume, folder / role / f"case{seed}.nii")
