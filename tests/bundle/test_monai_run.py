"""The bundles through MONAI's own command line and workflow."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from monai.bundle import run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_superunet.bundle.locate import SHIPPED
from monai_superunet.errors import explain
from tests.helpers import pixels_of, python, snapshot, superunet, write_drive, write_pairs

DRIVE = str(SHIPPED / "drive" / "configs" / "train.json")
BRIEF = {"epochs": 1, "steps_per_epoch": 2, "working_size": 128}

pytestmark = [pytest.mark.filterwarnings("ignore:parsing config_file"), pytest.mark.slow]


def test_the_sample_run_says_so_and_works_once_moved(tmp_path):
    shipped = snapshot(SHIPPED)
    brief = ("--steps_per_epoch", 10, "--working_size", 128, "--batch_size", 2)
    outcome = python("-m", "monai.bundle", "run", "training", "--config_file", DRIVE, *brief)
    assert outcome.status == 0, outcome.text
    assert all(
        words in outcome.text for words in ("GENERATED SAMPLE", "grand-challenge", "left", "Next:")
    )
    (folder,) = Path("runs").glob("drive-sample-*")
    moved = Path(shutil.move(folder, tmp_path / "moved"))
    assert "generated sample" in (moved / "docs" / "README.md").read_text()
    assert (moved / "TRAINED_ON_A_SAMPLE.txt").exists()
    tags = EventAccumulator(str(moved / "logs")).Reload().Tags()
    assert {"train/loss", "validation/dice"} <= set(tags["scalars"])
    assert tags["images"] == ["validation/overlay"]

    configs = [
        str(moved / "configs" / f"{name}.json") for name in ("inference", "train", "evaluate")
    ]
    run("inference", config_file=configs[0], output_dir="out #1")
    assert pixels_of("out #1/sample_test_0.png").shape == (240, 256)
    run("evaluating", config_file=configs[1:], bundle_root=str(moved), output_dir="scored")
    assert pd.read_csv("scored/scores.csv")["dice"].tolist() == pytest.approx(
        pd.read_csv(moved / "scores.csv")["dice"].tolist(), abs=1e-3
    )
    assert snapshot(SHIPPED) == shipped


@pytest.mark.parametrize("test_labels", [True, False])
def test_drive_as_downloaded(test_labels, tmp_path, capsys):
    write_drive(tmp_path / "2018", test_labels)
    run("training", config_file=DRIVE, dataset_dir=2018, output_dir="run", **BRIEF)
    assert pixels_of("run/test/01_test.png").shape == (584, 565)
    assert Path("run/scores.csv").exists() == test_labels
    assert ("cannot be scored" in capsys.readouterr().out) != test_labels
    if test_labels:
        for observer in ("1st", "2nd"):
            superunet(
                "evaluate",
                "run/test",
                f"2018/test/{observer}_manual",
                "-o",
                observer,
                "--fov",
                "2018/test/mask",
            )
        assert pd.read_csv("1st/scores.csv").equals(pd.read_csv("2nd/scores.csv"))


def test_missing_data_is_one_line_and_no_fallback():
    outcome = python(
        "-m", "monai.bundle", "run", "training", "--config_file", DRIVE, "--dataset_dir", "nope"
    )
    assert outcome.status != 0
    assert outcome.text.strip().endswith("Error: The folder 'nope' does not exist.")
    assert "Traceback" not in outcome.text
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"dataset_dir": "empty"}, "holds no images"),
        ({"dataset_dir": ""}, "does not exist"),
        ({"dataset_dri": "empty"}, "Did you mean 'dataset_dir'"),
        ({"epochs": 0}, "epochs must be"),
    ],
)
def test_bad_overrides_are_refused(overrides, cause):
    Path("empty").mkdir()
    with pytest.raises(RuntimeError) as caught:
        run("training", config_file=DRIVE, **overrides)
    assert cause in explain(caught.value)
    assert not Path("runs").exists()


def test_evaluation_keeps_to_held_out_cases_or_says_that_it_cannot(
    small_run, pairs, tmp_path, capsys
):
    configs = [str(small_run / "configs" / f"{name}.json") for name in ("train", "evaluate")]
    run("evaluating", config_file=configs, dataset_dir=str(pairs), output_dir="all")
    held_out = pd.read_csv("all/scores.csv")["case"].tolist()
    assert held_out == pd.read_csv(small_run / "scores.csv")["case"].tolist()
    for path in write_pairs(tmp_path / "seen").rglob(f"{held_out[0]}.png"):
        path.unlink()
    run("evaluating", config_file=configs, dataset_dir="seen", output_dir="again")
    assert "trained on 5 of these cases" in capsys.readouterr().out
