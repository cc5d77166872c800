"""Peak memory of each command on full-size CT with 100 classes. The volumes are generated."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.phantoms import write_ct
from benchmarks.timing import Row, measured

_MOST_GIGABYTES = 6


def memory(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run, masks = (Path(scratch, name) for name in ("data", "run", "masks"))
        for seed, part in enumerate(("train", "train", "val", "test")):
            write_ct(data / part, seed)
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
