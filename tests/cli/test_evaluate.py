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
    assert "c0_mask.png: no prediction found" in refused("evaluate", "pred", "data")
    save(tmp_path / "pred" / "c0.png", case()[1].T)
    assert "c0.png: it is 72×88, and its label is 88×72" in refused("evaluate", "pred", "data")
    save(tmp_path / "pred" / "other.png", case()[1])
    assert "other.png: no label found" in refused("evaluate", "pred", "data")


@pytest.mark.slow
def test_auc_comes_from_probabilities_and_training_cases_are_flagged(small_run, pairs):
    superunet("predict", pairs / "images", "-o", "out", "--bundle", small_run, "--probabilities")
    text = superunet("evaluate", "out", pairs / "masks", "-o", "scores.csv")
    assert "trained on 5 of these cases" in text
    tested = pd.read_csv(small_run / "scores.csv").merge(pd.read_csv("scores.csv"), on="case")
    assert tested["auc_x"][0] == pytest.approx(tested["auc_y"][0], abs=1e-3)


def test_partial_scores_what_pairs_up_and_records_the_rest(tmp_path):
    (tmp_path / "pred" / "c0.png").rename(tmp_path / "pred" / "other.png")
    assert "--partial scores the 2" in refused("evaluate", "pred", "data")
    text = superunet("evaluate", "pred", "data", "--partial", "-o", "scores.csv")
    assert "(n=2)" in text
    assert "1 case with no prediction (c0_mask)" in text
    table = pd.read_csv("scores.csv").set_index("case")
    assert table["dice"].dropna().index.tolist() == ["c1", "c2"]
    assert table["unpaired"].dropna().to_dict() == {"other": "no label", "c0_mask": "no prediction"}
    assert "too small to mean much" in text


@pytest.mark.parametrize(
    ("name", "output", "content"),
    [
        ("cases.csv", "cases.csv", "image,label\n"),
        ("notes.txt", "notes.txt", "mine"),
        ("out/scores.csv", "out", "case,dice\n"),
        ("run/scores.csv", "run", "case,subject,dice,hd95_unit,field_of_view\n"),
    ],
)
def test_an_unrelated_file_is_not_overwritten(name, output, content, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(content)
    assert name in refused("evaluate", "pred", "data", "-o", output)
    assert (tmp_path / name).read_text() == content


def test_an_earlier_table_is_replaced():
    for tolerance in (0, 5):
        superunet("evaluate", "pred", "data", "-o", "scores.csv", "--tolerance", tolerance)
        assert (pd.read_csv("scores.csv")["surface_dice"] == 1).all() == bool(tolerance)


def test_only_the_field_of_view_counts(tmp_path):
    for seed in range(3):
        agreed = np.roll(case(seed)[1], 1, axis=0) == case(seed)[1]
        save(tmp_path / "fov" / f"c{seed}.gif", agreed * np.uint8(255))
    superunet("evaluate", "pred", "data", "--fov", "fov", "-o", "scores.csv")
    assert pd.read_csv("scores.csv")["dice"].tolist() == [1, 1, 1]
