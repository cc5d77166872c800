import math

import numpy as np
import pandas as pd
import pytest
import torch
from monai.metrics import (
    compute_dice,
    compute_hausdorff_distance,
    compute_roc_auc,
    compute_surface_dice,
)
from scipy import ndimage

from monai_superunet.metrics import caveats, dice, score_case, summarise, summarise_classes
from tests.helpers import case


def square(top, left, side=10, value=1):
    mask = np.zeros((40, 50), np.uint8)
    mask[top : top + side, left : left + side] = value
    return mask


def test_a_worked_example():
    scores = score_case(square(5, 5), square(5, 9), spacing=(1, 0.5))
    expected = {
        "dice": 0.6,
        "iou": 60 / 140,
        "accuracy": 0.96,
        "precision": 0.6,
        "sensitivity": 0.6,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["specificity"] == pytest.approx(1860 / 1900)
    assert scores["hd95"] == pytest.approx(2)
    assert math.isnan(scores["auc"])
    assert math.isnan(scores["cldice"])


def test_dice_and_auc_agree_with_monai():
    true = case()[1]
    chances = (true * 0.3 + np.random.default_rng(0).uniform(0, 0.7, true.shape)).astype(np.float32)
    mask = (chances > 0.5).astype(np.uint8)
    scores = score_case(mask, true, chances[None])
    as_batch = (torch.tensor(array)[None, None] for array in (mask, true))
    assert scores["dice"] == pytest.approx(compute_dice(*as_batch).item())
    auc = compute_roc_auc(torch.tensor(chances).flatten(), torch.tensor(true).flatten())
    assert scores["auc"] == pytest.approx(auc, abs=1e-5)


def test_cldice_forgives_width_but_not_a_missing_branch():
    thin, wide = np.zeros((2, 40, 400), np.uint8)
    thin[[10, 30]] = wide[9:12] = wide[29:32] = 1
    assert score_case(wide, thin)["cldice"] > 0.99
    wide[20:] = 0
    assert score_case(wide, thin)["cldice"] == pytest.approx(2 / 3, abs=0.01)


def test_false_positives_on_an_empty_label_count():
    empty = square(0, 0, value=0)
    assert dice(empty, empty) == 1
    assert dice(square(0, 0), empty) == dice(empty, square(0, 0)) == 0


def test_classes_are_averaged_and_listed():
    scores = score_case(
        square(0, 0) + square(20, 20, value=2), square(0, 0) + square(20, 25, value=2)
    )
    assert (scores["dice"], scores["dice_1"], scores["dice_2"]) == (0.75, 1, 0.5)


def test_only_the_region_counts():
    scores = score_case(square(0, 0) + square(25, 25), square(0, 0), region=square(0, 0, 20))
    assert scores["dice"] == scores["specificity"] == 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "blur"), [((200, 240), 12), ((40, 50), 0.5), ((24, 30, 20), 3)])
def test_surface_scores_agree_with_monai(shape, blur, order):
    noise = np.random.default_rng(0).normal(size=(2, 3, *shape))
    smooth = ndimage.gaussian_filter(noise, (0, 0, *[blur] * len(shape)))
    mask, true = (np.asarray(side, np.uint8, order=order) for side in smooth.argmax(axis=1))
    spacing = [0.7, 1.1, 2.5][: len(shape)]
    scores = score_case(mask, true, spacing=spacing, tolerance=1.5)
    for value in (1, 2):
        pair = [torch.tensor(side == value)[None, None] for side in (mask, true)]
        options = {"include_background": True, "spacing": spacing}
        distance = compute_hausdorff_distance(*pair, percentile=95, **options).item()
        assert scores[f"hd95_{value}"] == pytest.approx(distance, abs=1e-4)
        near = compute_surface_dice(*pair, [1.5], **options).item()
        assert scores[f"surface_dice_{value}"] == pytest.approx(near, abs=1e-5)


def test_volume_error_is_a_share_of_the_true_volume():
    assert score_case(square(5, 5, 12), square(5, 5))["volume_error"] == pytest.approx(0.44)
    assert score_case(square(5, 5, 8), square(5, 5))["volume_error"] == pytest.approx(0.36)


def test_missing_a_class_scores_worse_than_misplacing_it():
    names = ["background", "liver", "spleen"]
    true = square(0, 0) + square(20, 20, value=2)
    misplaced = score_case(square(0, 0) + square(28, 29, value=2), true, names=names)
    missed = score_case(square(0, 0), true, names=names)
    assert missed["hd95_spleen"] == pytest.approx(math.hypot(40, 50))
    assert missed["hd95"] > misplaced["hd95"]
    assert missed["precision"] == 0.5 < misplaced["precision"]
    table = pd.DataFrame([misplaced, missed]).assign(case=["a", "b"])
    assert summarise_classes(table)["liver"]["Dice"] == "1.000 ± 0.000 (n=2)"
    assert "Missed: spleen in 1 case." in caveats(table)[-1]


def test_a_class_in_neither_mask_is_left_out_of_its_count():
    names = ["background", "unit", "spleen"]
    rows = [score_case(mask, mask, names=names) for mask in (square(0, 0), square(0, 0, value=0))]
    table = pd.DataFrame(rows).assign(hd95_unit="pixels")
    assert summarise(table)["Dice"] == "1.000 ± 0.000 (n=2)"
    assert summarise_classes(table)["unit"]["HD95"] == "0.0 (n=1)"
    assert summarise_classes(table)["spleen"] == {}


def test_what_is_predicted_on_ignored_pixels_changes_no_score():
    true = square(5, 5) + square(20, 20, 20, value=2)
    chances = np.random.default_rng(0).uniform(size=(1, *true.shape))
    options = {"names": ["background", "lesion"], "ignore_index": 2}
    plain = score_case(square(5, 7), true, chances, **options)
    wild = square(5, 7) + square(22, 22)
    assert score_case(wild, true, chances + (true == 2) * -chances, **options) == pytest.approx(
        plain, nan_ok=True
    )
    assert plain["accuracy"] == 1 - 40 / 1600
    assert dice(wild, true, 2) == plain["dice"] == 0.8


def test_tables_from_before_surface_dice_are_summarised():
    table = pd.DataFrame({"case": ["a", "b"], "dice": [0.5, 0.7], "hd95": [2, math.nan]})
    assert summarise(table) == {"Dice": "0.600 ± 0.141 (n=2)", "HD95": "2.0 (n=1)"}


def test_millimetres_and_pixels_are_not_averaged_together():
    table = pd.DataFrame({"dice": [1, 1], "hd95": [2, 8], "hd95_unit": ["mm", "pixels"]})
    assert summarise(table)["HD95"] == "2.0 (n=1) in mm; 8.0 (n=1) in pixels"


def test_a_test_is_small_by_its_subjects():
    table = pd.DataFrame({"case": list("abcdefghijkl"), "dice": 0.9, "trained_on": False})
    assert caveats(pd.concat([table.assign(case=table["case"] + n) for n in "123"])) == []
    (interval,) = caveats(table.assign(dice=[0.8, 0.9] * 6))
    assert "0.82 to 0.88" in interval  # 0.85 ± 2.201 × 0.0522 / √12
    assert "only 2 subjects" in caveats(table.assign(subject=["p", "q"] * 6))[0]
    assert "trained on 12 of these" in caveats(table.assign(trained_on=True))[0]
