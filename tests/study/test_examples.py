import shutil
from pathlib import Path

import numpy as np
import pytest

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case
from monai_superunet.study import examples
from monai_superunet.study.examples import EXTRA, LEGEND, MISSED, RIGHT, WRONG_CLASS
from tests.helpers import save, save_volume


def shares(picture):
    pixels = np.asarray(picture)
    return [(pixels == LEGEND[kind][1]).all(axis=2).mean() for kind in (RIGHT, MISSED, EXTRA)]


def pictures_of(image, label):
    shutil.copytree(Bundle.find("drive").root / "configs", "run/configs")
    case = Case(name="a", image=image, label=label, subject="a")
    return examples.error_pictures(case, [Path("run")])


def test_each_kind_of_error_is_told_apart_and_ignored_pixels_are_none():
    mask, label = np.array([[0, 1, 0, 1, 2, 1, 0], [0, 1, 1, 0, 1, 3, 3]])
    expected = [0, RIGHT, MISSED, EXTRA, WRONG_CLASS, 0, 0]
    assert examples.error_map(mask, label, ignore_index=3).tolist() == expected


def test_a_picture_shows_its_errors_where_they_are(tmp_path):
    label, mask = np.zeros((2, 20, 40), np.uint8)
    label[:10, :12], mask[:10, 4:28] = 255, 255
    save(tmp_path / "run/test/a.png", mask)
    _, errors = pictures_of(save(Path("a.png"), mask // 3), save(Path("label.png"), label))
    assert shares(errors) == pytest.approx([0.1, 0.05, 0.2])
    assert errors.getpixel((0, 0)) == LEGEND[MISSED][1]


def test_a_volume_shows_the_slice_with_the_most_errors(tmp_path):
    label = np.zeros((20, 10, 8), np.uint8)
    label[:10, :, 2], label[:2, :, 5] = 255, 255
    mask = label // 255
    mask[:, :, 5] = 0
    save_volume(tmp_path / "run/test/a.nii.gz", mask)
    image = save_volume(Path("a.nii.gz"), label.astype(np.float32))
    _, errors = pictures_of(image, save_volume(Path("label.nii.gz"), label))
    assert errors.size == (560, 280)
    assert shares(errors) == pytest.approx([0, 0.1, 0])
