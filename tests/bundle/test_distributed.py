"""Two CPU processes under torchrun, on loopback."""

import socket
from pathlib import Path

import pandas as pd
import pytest

from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import SHIPPED
from tests.helpers import SMALL, pixels_of, python, superunet, write_pairs


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    place = ("--nproc_per_node", 2, "--master_addr", "127.0.0.1", "--master_port", port)
    outcome = python("-m", "torch.distributed.run", *place, "-m", *arguments)
    assert outcome.status == 0, outcome.text
    return outcome.text


@pytest.mark.slow
def test_training_scores_each_case_once(tmp_path):
    write_pairs(tmp_path / "data" / "train", 4)
    write_pairs(tmp_path / "data" / "test", 3, first=4)
    configs = [
        str(SHIPPED / "drive" / "configs" / f"{name}.json") for name in ("train", "multi_gpu_train")
    ]
    brief = ("--epochs", 2, "--steps_per_epoch", 2, "--working_size", 96, "--output_dir", "run")
    text = torchrun(
        "monai.bundle", "run", "training", "--config_file", configs, "--dataset_dir", "data", *brief
    )
    assert text.count("Next: superunet predict") == 1
    assert Bundle(Path("run")).record["processes"] == 2
    scores = pd.read_csv("run/scores.csv")
    assert scores["case"].tolist() == ["case4", "case5", "case6"]
    superunet("predict", "data/test/images", "-o", "alone", "--bundle", "run")
    assert (pixels_of("alone/case5.png") == pixels_of("run/test/case5.png")).mean() > 0.999


@pytest.mark.slow
def test_prediction_writes_each_case_once(small_run, tmp_path):
    write_pairs(tmp_path / "data", 3)
    assert "Wrote 3 masks" in torchrun(
        "monai_superunet", "predict", "data/images", "-o", "out", "--bundle", small_run
    )
    assert pd.read_csv("out/summary.csv")["case"].tolist() == ["case0", "case1", "case2"]


@pytest.mark.slow
def test_a_study_shares_its_runs(pairs):
    options = ("--networks", "unet", "--folds", 3, "--bundle", "drive", "--width", 2, *SMALL)
    options += ("--seeds", 1)
    assert "Run 2 of 2" in torchrun("monai_superunet", "compare", pairs, "-o", "study", *options)
    assert sorted(pd.read_csv("study/scores.csv")["case"]) == [f"case{n}" for n in range(6)]
    assert Bundle(Path("study/runs/unet/fold-2")).record["processes"] == 1
