import math

import numpy as np
import pytest
import torch
from monai.metrics import compute_dice, compute_roc_auc

from monai_superunet.metrics import dice, score_case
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
