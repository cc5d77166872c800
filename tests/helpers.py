"""Real files and real commands for the tests."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import nibabel
import numpy as np
import pydicom
from PIL import Image
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from skimage import data as skimage_data

from monai_superunet.bundle.files import Bundle
from monai_superunet.cli.app import main
from monai_superunet.data.sample import generate_case

FIXTURES = Path(__file__).parent / "fixtures"
TRAINED = [bundle.root.name for bundle in Bundle.shipped() if bundle.has_weights]
# Settings under which a run takes a second or two.
QUICK = ("--epochs", 1, "--set", "steps_per_epoch=2", "--set", "batch_size=2")
SMALL = (*QUICK, "--set", "working_size=96", "--set", "patch_size=[32,32]")


@dataclass
class Outcome:
    status: int
    text: str


def attempt(*arguments):
    """Run the `superunet` command in this process."""
    printed = io.StringIO()
    with (
        patch.object(sys, "argv", ["superunet", *map(str, arguments)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            main()
        except SystemExit as end:
            code = end.code
    message = code if isinstance(code, str) else ""
    return Outcome(1 if message else code or 0, printed.getvalue() + message)


def superunet(*arguments):
    outcome = attempt(*arguments)
    assert outcome.status == 0, outcome.text
    return outcome.text


def refused(*arguments):
    outcome = attempt(*arguments)
    assert outcome.status != 0, outcome.text
    return outcome.text


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        **options,
    )
    return Outcome(done.returncode, done.stdout + done.stderr)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_volume(path, values, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def pixels_of(path):
    with Image.open(path) as picture:
        return np.array(picture)


@cache
def case(seed=0, size=(72, 88), classes=2):
    """A generated image and its label."""
    return generate_case(np.random.default_rng(seed), size, classes)


@cache
def retina():
    """A real fundus photograph that is not square."""
    return np.array(Image.fromarray(skimage_data.retina()[100:1300]).resize((470, 400)))


def hippocampus_like():
    """Noise that was optimised until the hippocampus bundle found both its classes there."""
    coarse = np.load(FIXTURES / "shipped.npz")["volume"]
    return coarse.repeat(2, axis=0).repeat(2, axis=1).repeat(2, axis=2)


def sarcoma_like():
    """CT and PET of a limb with a bright, uneven ball in it."""
    x, y, z = np.indices((40, 44, 36)) - np.reshape([20, 22, 18], (3, 1, 1, 1))
    limb, ball = np.hypot(x, y) < 19, np.sqrt(x**2 + (y - 2) ** 2 + z**2) < 9
    ct = np.select([ball, np.hypot(x, y) < 15, limb], [30, 55, -100], -1000)
    return np.stack([ct, 0.6 * limb + ball * (7 + np.sin(x / 2))], axis=-1).astype(np.float32)


def pinned_input(name):
    return {"hippocampus": hippocampus_like, "sarcoma": sarcoma_like}.get(name, retina)()


def logits_of(segmenter, image):
    batch = segmenter.preprocessing({"image": image})["image"][None]
    return segmenter.inferer(batch, segmenter.network)[0].numpy()


def settings(**values):
    """--set options, with __ for ::."""
    pairs = (f"{key.replace('__', '::')}={json.dumps(value)}" for key, value in values.items())
    return [word for pair in pairs for word in ("--set", pair)]


def write_pairs(folder, count=6, images="images", labels="masks", first=0):
    for seed in range(first, first + count):
        image, label = case(seed)
        save(folder / images / f"case{seed}.png", image)
        save(folder / labels / f"case{seed}.png", label * 255)
    return folder


def write_drive(folder, test_labels=True, count=3):
    """A stand-in with DRIVE's names, size and formats."""
    for part, first in (("test", 1), ("training", 21)):
        for number in range(first, first + count):
            image, label = case(number, (146, 141))
            image, label = (
                np.array(Image.fromarray(a).resize((565, 584), Image.Resampling.NEAREST))
                for a in (image, label)
            )
            root, name = folder / part, f"{number:02}"
            save(root / "images" / f"{name}_{part}.tif", image)
            save(root / "mask" / f"{name}_{part}_mask.gif", (image.max(2) > 0) * np.uint8(255))
            if part == "training" or test_labels:
                save(root / "1st_manual" / f"{name}_manual1.gif", label * 255)
            if part == "test" and test_labels:
                second = Image.fromarray(label)
                second.putpalette([3, 3, 3, 253, 253, 253])
                save(root / "2nd_manual" / f"{name}_manual2.gif", second)
    return folder


def save_dicom(path, pixels, **tags):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    colour, bits = pixels.ndim == 3, 8 * pixels.itemsize
    usual = {
        "SOPClassUID": "1.2.840.10008.5.1.4.1.1.77.1.5.1",  # an ophthalmic photograph
        "SOPInstanceUID": generate_uid(),
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 3 if colour else 1,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": 0,
        "PixelData": pixels.tobytes(),
    }
    dataset.update(usual | ({"PlanarConfiguration": 0} if colour else {}) | tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    if pydicom.__version__ < "3":
        dataset.save_as(path, write_like_original=False)
    else:
        dataset.save_as(path, enforce_file_format=True)
    return path


def save_ct_series(folder, hounsfield, spacing=(0.8, 0.8, 3.0), prefix="IM"):
    """An (x, y, z) volume as slices with no ending, named out of order. Returns its affine."""
    series = generate_uid()
    for name, z in enumerate(np.random.default_rng(0).permutation(hounsfield.shape[2])):
        save_dicom(
            folder / f"{prefix}{name}",
            (hounsfield[:, :, z].T + 1024).astype(np.uint16),
            SOPClassUID=CTImageStorage,
            Modality="CT",
            SeriesInstanceUID=series,
            ImagePositionPatient=[5, -7, float(z * spacing[2])],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[spacing[1], spacing[0]],
            RescaleIntercept=-1024,
            RescaleSlope=1,
        )
    affine = np.diag([-spacing[0], -spacing[1], spacing[2], 1])
    affine[:2, 3] = -5, 7
    return affine


def overlap(one, other):
    one, other = one > 0, other > 0
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
