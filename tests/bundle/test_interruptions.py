"""Whatever happens to a run, its result is the same or its weights are safe."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from monai_superunet import Segmenter
from monai_superunet.bundle.files import Bundle
from monai_superunet.training import SegmentationLoss, checkpoints
from tests.helpers import QUICK, SMALL, attempt, case, refused, save, settings, superunet

DRIVE = ("--bundle", "drive", *SMALL)


def same_result(one, other):
    one, other = (torch.load(Path(run, "models", "model.pt")) for run in (one, other))
    return all(torch.equal(one[name], other[name]) for name in one)


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [(*QUICK, "--width", 4), ("--bundle", "chase_db1", *SMALL, "--finetune")]
)
def test_a_run_stopped_in_its_first_epoch_resumes_as_itself(options, pairs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(SegmentationLoss, "forward", interrupt)
        assert attempt("train", pairs, "-o", "broken", "--seed", 7, *options).status
    superunet("train", pairs, "-o", "broken", "--resume")
    superunet("train", pairs, "-o", "whole", "--seed", 7, *options)
    assert same_result("broken", "whole")


@pytest.mark.slow
def test_a_stop_between_any_two_files_changes_nothing(pairs, monkeypatch):
    command = ("train", pairs, *DRIVE, "--width", 4, "--epochs", 2, *settings(learning_rate=0.05))
    written, save_tensors = [], checkpoints.save_tensors

    def save_then_stop(path, content):
        save_tensors(path, content)
        written.append(path)
        if len(written) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "save_tensors", save_then_stop)
    stop = 0
    superunet(*command, "-o", "whole")
    for stop in range(1, len(written) + 1):
        written.clear()
        assert attempt(*command, "-o", f"run{stop}").status
        superunet(*command, "-o", f"run{stop}", "--resume")
        assert same_result(f"run{stop}", "whole")


@pytest.mark.slow
def test_steps_are_counted_truly_after_an_epoch_that_time_cut_short(pairs):
    command = ("train", pairs, "-o", "run", *DRIVE, *settings(steps_per_epoch=5))
    superunet(*command, "--minutes", 0.0001)
    superunet(*command, "--resume", "--epochs", 2, "--minutes", 10)
    assert [epoch["step"] for epoch in Bundle.find("run").record["history"]] == [1, 6]


def test_data_that_vanishes_costs_only_the_scores(pairs, monkeypatch):
    shutil.copytree(pairs, "data")
    forward = SegmentationLoss.forward
    with monkeypatch.context() as patch:
        patch.setattr(
            SegmentationLoss,
            "forward",
            lambda *given: shutil.rmtree("data", True) or forward(*given),
        )
        assert "weights are safe" in refused("train", "data", "-o", "run", *DRIVE, "--epochs", 2)
    assert Segmenter("run")(case()[0]).shape == (72, 88)
    shutil.copytree(pairs, "data")
    superunet("train", "data", "-o", "run", "--resume")
    assert Path("run/scores.csv").exists()


def test_a_resumed_run_and_a_study_notice_changed_labels(pairs, tmp_path):
    shutil.copytree(pairs, "data")
    study = (
        "compare",
        "data",
        "-o",
        "study",
        "--networks",
        "unet",
        "--folds",
        1,
        "--seeds",
        1,
        "--width",
        2,
        *DRIVE,
    )
    superunet(*study)
    save(tmp_path / "data/masks/case2.png", case(3)[1] * 255)
    assert "case2" in refused(*study)
    assert "case2" in refused("train", "data", "-o", "study/runs/unet/fold-1", "--resume")


@pytest.mark.slow
@pytest.mark.parametrize("terminal", ["closed", "ascii"])
def test_the_terminal_cannot_lose_a_run(terminal, pairs):
    command = [sys.executable, "-m", "monai_superunet", "train", pairs, "-o", "é×", *QUICK]
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    ) as process:
        if terminal == "closed":
            process.stdout.close()
        else:
            assert b"+/-" in process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert Path("é×/scores.csv").exists()
