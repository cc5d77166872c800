"""Each way of predicting, on inputs from small to large."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from skimage.data import retina

from benchmarks.timing import Row, in_turn, measured
from monai_superunet.bundle.locate import find_bundle
from monai_superunet.workflows.segmenter import Segmenter

_BUNDLE = "chase_db1"


def interfaces(_: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, segmenter = Path(scratch), Segmenter(_BUNDLE)
        for size in ((304, 304), (3504, 2336), (6708, 4472)):
            path = folder / "{}x{}.jpg".format(*size)
            Image.fromarray(retina()).resize(size).save(path, quality=90)
            (warm,) = in_turn(3, partial(segmenter, path))
            yield Row(f"Segmenter, {path.stem}, warm", f"{warm:.2f} s", "", "", "", True)
            yield _row(f"predict, {path.stem}", *_predict(path, _BUNDLE))

        config = find_bundle(_BUNDLE) / "configs" / "inference.json"
        options = ("--config_file", config, "--dataset_dir", path, "--output_dir", folder / "out")
        yield _row(f"monai.bundle run, {path.stem}", *measured("monai.bundle", "run", *options))

        for count in (20, 200):
            (folder / str(count)).mkdir()
            for number in range(count):
                os.link(folder / "304x304.jpg", folder / str(count) / f"{number}.jpg")
            yield _row(f"predict, {count} of 304x304", *_predict(folder / str(count), _BUNDLE))

        volume = np.random.default_rng(0).integers(0, 1000, (256, 256, 256), np.int16)
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), folder / "volume.nii.gz")
        yield _row("predict, 256x256x256", *_predict(folder / "volume.nii.gz", "hippocampus"))


def _predict(source: Path, bundle: str) -> tuple[float, float]:
    return measured("monai_superunet", "predict", source, "-o", f"{source}.out", "--bundle", bundle)


def _row(what: str, seconds: float, gigabytes: float) -> Row:
    return Row(what, f"{seconds:.1f} s", "", f"{gigabytes:.1f} GB", "under 4 GB", gigabytes < 4)
