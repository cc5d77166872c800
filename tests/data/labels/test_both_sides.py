"""`evaluate` settles what the labels and the predictions mean together."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.io.masks import write_mask
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.journal import Entry
from tests.data.labels.label_files import (
    disc,
    lines,
    offers,
    palette,
    run_lengths,
    save_coco,
    save_json,
    save_labelme,
    save_segments,
    thirds,
    write,
)
from tests.helpers import refused, save_volume, superunet

GREYS = lines(0) * 85 + lines(10) * 170 + lines(20) * 255
ORGANS = np.zeros((12, 14, 10), np.uint8)
ORGANS[2:5, 3:9, 2:7], ORGANS[7:10, 4:8, 3:6] = 1, 2


def sides(label, prediction, ending=".png"):
    write([label] * 2, ending)
    write([prediction] * 2, ending, "predictions")


def scores(*words, labels="labels"):
    superunet("evaluate", "predictions", labels, "-o", "scores.csv", *words)
    return pd.read_csv("scores.csv").iloc[0]


def asked(*words):
    return offers(refused("evaluate", "predictions", "labels", *words))


def test_a_strip_of_255_is_ignored_once_the_user_says_so():
    sides(np.where(np.arange(96) >= 80, 255, lines(0)).astype(np.uint8), lines(0) * 255)
    ignore, classes = asked()
    assert (ignore, classes[0]) == (["--ignore", "255"], "--classes")
    assert scores(*ignore)["dice"] == 1


def test_a_grey_class_that_the_predictions_lack_scores_0():
    sides(GREYS, GREYS * (GREYS != 85))
    row = scores()
    assert row[["dice", "dice_class_1", "missed"]].tolist() == pytest.approx(
        [2 / 3, 0, 1], abs=1e-5
    )


def test_blank_predictions_of_black_on_white_score_0():
    sides(255 - 255 * disc(), 255 + 0 * disc())
    assert asked() == [["--background", "255"], ["--background", "0"]]
    assert scores("--background", "255")["dice"] == 0


@pytest.mark.parametrize("inverted", ["label", "prediction"])
def test_sides_of_opposite_polarity_are_asked_about(inverted):
    pair = [255 - 255 * disc(), 255 * disc()]
    sides(*(pair if inverted == "label" else pair[::-1]))
    given = ["--background", "255"] * (inverted == "label")
    assert [scores(*given, *words)["dice"] for words in asked(*given)] == [1, 0]


@pytest.mark.parametrize("numbered", ["label", "prediction"])
def test_numbered_objects_on_either_side_are_one_class(numbered):
    cells = ndimage.label((np.indices((96, 96)) % 9 < 5).all(axis=0))[0].astype(np.uint8)
    pair = [cells, (cells > 0) * np.uint8(255)]
    sides(*(pair if numbered == "label" else pair[::-1]))
    assert asked()[0] == ["--classes", "object=any"]
    assert scores("--classes", "object=any")["dice"] == 1


def test_a_boolean_tiff_is_its_structure():
    write([disc() * 255], folder="predictions")
    Path("labels").mkdir()
    tifffile.imwrite("labels/0.tif", disc() > 0)
    assert scores()["dice"] == 1


def painted(mark):
    return np.multiply.outer(disc(), mark).astype(np.uint8)


@pytest.mark.parametrize(("true", "found"), [(1, 2), (2, 1), (85, 170), ((255, 0, 0), (0, 255, 0))])
def test_the_wrong_class_scores_0(true, found):
    sides(painted(true), painted(found))
    assert scores()[["dice", "missed", "spurious"]].tolist() == [0, 1, 1]


def test_the_wrong_class_in_a_volume_scores_0():
    sides(np.uint8(ORGANS == 1), np.uint8(ORGANS == 1) * 2, ".nii.gz")
    assert scores()["dice"] == 0


@pytest.mark.parametrize(
    ("true", "found"), [(1, 255), (255, 1), (2, 255), ((255, 0, 0), 255), (76, 1)]
)
def test_a_binary_mask_matches_any_one_structure(true, found):
    sides(painted(true), painted(found))
    assert scores()["dice"] == 1


def test_grey_against_white_is_asked_about():
    sides(painted(128), painted(255))
    assert [scores(*words)["dice"] for words in asked()] == [1, 0]


def test_a_binary_mask_is_not_scored_as_one_of_several_classes():
    sides(thirds(0, 1, 2), thirds(0, 255, 255))
    assert [scores(*words)["dice"] for words in asked()] == pytest.approx([1 / 3, 1], abs=1e-5)


def test_a_white_mask_is_not_taken_for_the_ignore_value_of_several_classes():
    sides(thirds(0, 1, 2, 255), thirds(0, 255, 255, 0))
    assert asked("--ignore", "255")[-1] == ["--classes", "object=any"]
    assert scores("--ignore", "255", "--classes", "object=any")["dice"] == 1


def test_class_numbers_and_colours_meet():
    colours = (0, 0, 0), (0, 200, 0), (200, 0, 0)
    sides(thirds(*colours), thirds(0, 1, 2))
    assert scores()["dice"] == 1
    for prediction in (thirds(*colours), palette(thirds(0, 2, 1), colours[0], *colours[:0:-1])):
        sides(palette(thirds(0, 1, 2), *colours), prediction)
        assert scores()["dice"] == 1


def test_columns_carry_the_names_in_dataset_json():
    save_json(Path("dataset.json"), {"labels": {"0": "background", "1": "liver", "2": "spleen"}})
    sides(ORGANS, ORGANS % 2, ".nii.gz")
    assert scores()[["dice_liver", "dice_spleen", "volume_error_spleen"]].tolist() == [1, 0, 1]
    assert "Missed: spleen in 2 cases" in superunet("evaluate", "predictions", "labels")


def test_numbered_predictions_of_named_structures_need_the_numbers():
    write([ORGANS], ".nii.gz", "predictions")
    part = ORGANS[2:10, 3:9, 2:7]
    save_segments(Path("labels/0.seg.nrrd"), [part], [("spleen", 0, 1), ("liver", 0, 2)], (2, 3, 2))
    assert asked()[0] == ["--predicted-classes", "liver=1,spleen=2"]
    assert scores("--predicted-classes", "spleen=1,liver=2")["dice"] == 1
    assert scores("--classes", "spleen=1,liver=2")["dice"] == 1


def test_two_cropped_segmentations_meet_by_name():
    liver = np.ones((3, 6, 5))
    save_segments(Path("labels/0.seg.nrrd"), [ORGANS], [("liver", 0, 1), ("spleen", 0, 2)])
    save_segments(Path("predictions/0.seg.nrrd"), [liver * 2], [("Liver", 0, 2)], (2, 3, 2))
    assert scores()[["dice_liver", "dice_spleen"]].tolist() == [1, 0]


def test_a_file_for_each_structure_is_a_label():
    for case in ("s1", "s2"):
        save_volume(Path(f"predictions/{case}.nii.gz"), ORGANS)
        for value, name in ((1, "liver"), (2, "spleen")):
            save_volume(Path(f"labels/{case}/{name}.nii.gz"), np.uint8(value == ORGANS))
    assert scores("--classes", "liver=1,spleen=2")["dice"] == 1


def test_labelme_and_coco_files_are_labels():
    mask = np.zeros((30, 40), np.uint8)
    mask[5:11, 2:9] = 1
    write([mask * 255], folder="predictions")
    save_labelme(Path("labels/0.json"), [("cell", "rectangle", [[2, 5], [8, 10]])], image="0.png")
    assert scores()["dice"] == 1
    assert (
        scores(labels=save_coco(Path("coco.json"), [[("cell", run_lengths(mask.T))]]))["dice"] == 1
    )


def as_predicted(classes, names):
    scheme, folder = LabelScheme.from_values(names, range(len(names))), Path("predictions")
    write_mask(folder / "0.png", classes.T, Scan(classes.T[None]), scheme.values)
    Entry("0", "0.jpg", "0.png", scheme=scheme.to_json()).save(folder)


def test_predicts_own_masks_keep_their_meaning():
    write([255 - 255 * disc()])
    as_predicted(disc(), ["background", "disc"])
    assert scores("--background", "255")["dice"] == 1
    write([thirds(0, 2, 1)])
    as_predicted(thirds(0, 1, 2), ["background", "cup", "disc"])
    assert scores()["dice_cup"] == 0
    assert scores("--classes", "disc=1,cup=2")["dice_cup"] == 1
    assert scores("--classes", "cup=2", "--background", "0,1")["dice"] == 1
