from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monai_superunet.io.files import find_scans
from tests.helpers import case, refused, retina, save, save_volume, snapshot, superunet

SQUARE = np.pad(np.full((10, 10), 255, np.uint8), 20)


def summary(folder="out"):
    return pd.read_csv(f"{folder}/summary.csv")


def test_pictures_are_in_pixels_unless_a_scale_is_given():
    save(Path("masks/a.png"), SQUARE)
    assert "out/report.html" in superunet("measure", "masks", "-o", "out")
    (row,) = summary().to_dict("records")
    assert (row["case"], row["pixels"], row["unit"]) == ("a", 100, "px")
    assert np.isnan(row["area_mm2"])
    superunet("measure", "masks/a.png", "-o", "out", "--pixel-size", 0.5)
    assert summary()[["area_mm2", "unit"]].values.tolist() == [[25, "mm"]]
    assert find_scans(Path("out")) == []
    assert "pixel size" in refused("measure", "masks", "-o", "out", "--pixel-size", -1)


def test_volumes_are_in_millilitres_by_class():
    mask = np.zeros((20, 20, 20), np.uint8)
    mask[2:12, 2:12, 2:7], mask[14:19, 14:19, 10:14] = 1, 2
    save_volume(Path("masks/v.nii.gz"), mask, np.diag([1, 1, 2, 1]))
    superunet("measure", "masks", "-o", "out", "--classes", "liver=1,cyst=2")
    assert summary()[["class", "volume_ml"]].values.tolist() == [["liver", 1], ["cyst", 0.2]]


@pytest.mark.slow
def test_predicts_own_masks_measure_as_predict_measured_them():
    superunet("predict", save(Path("in/eye.jpg"), retina()), "-o", "in", "--pixel-size", 0.01)
    superunet("measure", "in", "-o", "out", "--pixel-size", 0.01)
    measured = summary().drop(columns="source")
    pd.testing.assert_frame_equal(measured, summary("in")[measured.columns])
    assert measured[["class", "unit"]].values.tolist() == [["vessel", "mm"]]


def test_a_mask_that_does_not_fit_its_image_is_named_and_the_rest_are_measured():
    for name in "ab":
        save(Path(f"data/images/{name}.png"), case()[0])
    save(Path("data/masks/a.png"), case()[1] * 255)
    save(Path("data/masks/b.png"), SQUARE)
    assert "b.png" in refused("measure", "data/masks", "--images", "data/images", "-o", "out")
    assert summary()["case"].tolist() == ["a"]


@pytest.mark.parametrize("name", ["summary.csv", "report.html", ".superunet-journal/x"])
def test_other_files_are_not_overwritten(name, tmp_path):
    save(Path("masks/a.png"), SQUARE)
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    before = snapshot(tmp_path)
    assert "Choose another output folder" in refused("measure", "masks", "-o", "out")
    assert snapshot(tmp_path) == before


def test_a_file_for_each_structure_is_one_case_of_its_image():
    for name in ("s1", "s2"):
        save_volume(Path(f"ct/{name}.nii.gz"), np.ones((12, 12, 12), np.float32))
        for side, structure in ((2, "liver"), (3, "spleen")):
            mask = np.zeros((12, 12, 12), np.uint8)
            mask[side * 2 : side * 3, 1:3, 1:3] = 1
            save_volume(Path(f"masks/{name}/{structure}.nii.gz"), mask)
    superunet("measure", "masks", "--images", "ct", "-o", "out")
    rows = summary()[["case", "class", "voxels"]].values.tolist()
    assert rows == [[name, *own] for name in ("s1", "s2") for own in (["liver", 8], ["spleen", 12])]
