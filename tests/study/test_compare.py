import json
import re
from pathlib import Path

import pandas as pd
import pytest

from monai_superunet.reports.training import has_levelled_off
from tests.helpers import QUICK, SMALL, case, refused, save, snapshot, superunet, write_drive

ONE_SEED = ("--seeds", 1)
NARROW = ("-o", "study", "--bundle", "drive", "--width", 2, *SMALL, *ONE_SEED)


@pytest.mark.slow
def test_a_study_is_written_grows_and_keeps_names_as_text(tmp_path):
    names = ["<img src=x>", "=1+1", "007", "NA", "$a_b$", "x&y"]
    for seed, name in enumerate(names):
        save(tmp_path / "data" / "images" / f"{name}.png", case(seed)[0])
        save(tmp_path / "data" / "masks" / f"{name}.png", case(seed)[1])
    assert "in all left" in superunet(
        "compare", "data", "--networks", "super_unet_plain", "--folds", 2, *NARROW
    )
    first = snapshot(Path("study/runs"))
    superunet("compare", "data", "--networks", "unet", "--folds", 2, *NARROW)
    assert first.items() <= snapshot(Path("study/runs")).items()

    scores = pd.read_csv("study/scores.csv", dtype={"case": str}, keep_default_na=False)
    assert list(scores)[:7] == ["network", "variant", "seed", "fold", "subject", "case", "dice"]
    assert sorted(scores["case"]) == sorted([name.replace("=1", "'=1") for name in names] * 2)
    assert (scores.groupby("case")["fold"].nunique() == 1).all()
    assert pd.read_csv("study/statistics.csv")[["network", "reference"]].values.tolist() == [
        ["unet", "super_unet_plain"]
    ]
    assert r"super\_unet\_plain" in Path("study/table.tex").read_text()
    assert Path("study/table.md").read_text().count("\n") == 4
    page = Path("study/report.html").read_text()
    assert not re.search(r'<img src=x|<script|(src|href)="(?!data:)', page)
    assert "other seed" in refused(
        "compare", "data", "--networks", "unet", "--folds", 2, *NARROW, "--seed", 1
    )


@pytest.mark.slow
def test_as_published_compares_the_papers_network_under_the_default_recipe(pairs):
    study = ("compare", pairs, "-o", "study", "--networks", "super_unet,unet_drf", "--folds", 1)
    superunet(*study, *QUICK, *ONE_SEED, "--as-published")
    assert pd.read_csv("study/table.csv")["Parameters (M)"].tolist() == [4.22, 1.41]
    assert "other as_published" in refused(*study, *QUICK)


@pytest.mark.slow
def test_a_failed_run_costs_the_others_nothing(pairs):
    text = refused(
        "compare",
        pairs,
        "--networks",
        "attention_unet",
        "--folds",
        1,
        *NARROW,
        "--vary",
        "width=1,2",
    )
    assert "1 of 2 runs failed" in text
    assert pd.read_csv("study/scores.csv")["variant"].tolist() == ["width=2"]
    assert "width must be at least 2" in Path("study/report.html").read_text()


@pytest.mark.slow
def test_the_papers_first_table_on_a_stand_in(tmp_path):
    write_drive(tmp_path / "DRIVE")
    small = (
        "--width",
        2,
        *QUICK,
        "--set",
        "inferer::roi_size=[600,600]",
        "--set",
        "inferer::accelerate=false",
    )
    superunet(
        "compare",
        "DRIVE",
        "-o",
        "study",
        "--bundle",
        "drive",
        "--recipe",
        "beeche2022",
        "--networks",
        "super_unet",
        *small,
        *ONE_SEED,
    )
    scores = pd.read_csv("study/scores.csv")
    assert (scores["case"].nunique(), len(scores), scores["fold"].nunique()) == (6, 6, 5)


@pytest.mark.slow
def test_varying_the_second_papers_preprocessing_on_own_data(pairs):
    options = (
        "--recipe",
        "huang2023",
        "--vary",
        "enhance=true,false",
        "--width",
        2,
        "--set",
        "patch_size=[32,32]",
    )
    superunet(
        "compare",
        pairs,
        "-o",
        "study",
        "--networks",
        "full_scale_res_unet",
        "--folds",
        1,
        *options,
        *QUICK,
        *ONE_SEED,
    )
    inputs = [
        json.loads(p.read_text())["network_data_format"]["inputs"]
        for p in sorted(Path("study").rglob("metadata.json"))
    ]
    assert [entry["image"]["num_channels"] for entry in inputs] == [3, 1]


@pytest.mark.parametrize(
    ("dice", "level"),
    [([0.5, 0.8, 0.79, 0.805], True), ([0.5, 0.7, 0.8, 0.8], False), ([0.8] * 2, False)],
)
def test_a_run_that_still_gains_is_marked(dice, level):
    assert has_levelled_off([{"dice": value} for value in dice]) == level
