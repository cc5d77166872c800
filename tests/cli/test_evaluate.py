import numpy as np
import pandas as pd
import pytest

from tests.helpers import case, overlap, refused, save, superunet


@pytest.fixture(autouse=True)
def _saved(tmp_path):
    for seed in range(3):
        save(tmp_path / "pred" / f"c{seed}.png", np.roll(case(seed)[1], 1, axis=0) * 255)
        save(tmp_path / "data" / f"c{seed}.jpg", case(seed)[0])
        save(tmp_path / "data" / f"c{seed}_mask.png", case(seed)[1])


def test_scores_per_case_and_their_mean():
    text = superunet("evaluate", "pred", "data", "-o", "out")
    dice = [overlap(np.roll(case(seed)[1], 1, axis=0), case(seed)[1]) for seed in range(3)]
    assert pd.read_csv("out/scores.csv")["dice"].tolist() == pytest.approx(dice, abs=1e-5)
    assert f"{np.mean(dice):.3f} ± {np.std(dice, ddof=1):.3f}" in text
    assert "no field-of-view mask" in text
    assert "AUC" not in text


def test_missing_and_misshapen_files_are_named(tmp_path):
    (tmp_path / "pred" / "c0.png").unlink()
    assert "c0_mask.png" in superunet("evaluate", "pred", "data")
    save(tmp_path / "pred" / "c0.png", case()[1].T)
    assert "c0.png: it is 72×88, and its label is 88×72" in refused("evaluate", "pred", "data")
    save(tmp_path / "pred" / "other.png", case()[1])
    assert "other.png: no label found" in refused("evaluate", "pred", "data")


def test_auc_comes_from_probabilities_and_training_cases_are_flagged(small_run, pairs):
    superunet("predict", pairs / "images", "-o", "out", "--bundle", small_run, "--probabilities")
    text = superunet("evaluate", "out", pairs / "masks", "-o", "scores.csv")
    assert "trained on 5 of these cases" in text
    tested = pd.read_csv(small_run / "scores.csv").merge(pd.read_csv("scores.csv"), on="case")
    assert tested["auc_x"][0] == pytest.approx(tested["auc_y"][0], abs=1e-3)
