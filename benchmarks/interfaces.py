"""Each way of predicting, and measuring and scoring the masks, on inputs from small to large."""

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

_BUNDLE = "fundus_vessels"
_superunet = partial(measured, "monai_superunet")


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

        (many := folder / "200").mkdir()
        for number in range(200):
            os.link(folder / "304x304.jpg", many / f"{number}.jpg")
        yield _row("predict, 200 of 304x304", *_predict(many, _BUNDLE))

        for masks in (folder / "200.out", Path(f"{path}.out")):
            scored = (masks, masks, "-o", f"{masks}.scores")
            what = f"the masks of {masks.name.split('.')[0]}"
            yield _row(f"measure, {what}", *_superunet("measure", masks, "-o", f"{masks}.measures"))
            yield _row(f"evaluate, {what}", *_superunet("evaluate", *scored))

        volume = np.random.default_rng(0).integers(0, 1000, (256, 256, 256), np.int16)
        nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), folder / "volume.nii.gz")
        cost = _predict(folder / "volume.nii.gz", "hippocampus", "--format", "seg-nrrd")
        yield _row("predict, 256x256x256, with seg-nrrd", *cost)


def _predict(source: Path, bundle: str, *options: str) -> tuple[float, float]:
    return _superunet("predict", source, "-o", f"{source}.out", "--bundle", bundle, *options)


def _row(what: str, seconds: float, gigabytes: float) -> Row:
    return Row(what, f"{seconds:.1f} s", "", f"{gigabytes:.1f} GB", "under 4 GB", gigabytes < 4)
