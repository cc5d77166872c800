"""What users stored under format version 1 still opens. Never regenerate its fixtures.

Each run in `fixtures/runs_v1` was made by release 0.1.0, with the logits and the mask beside it.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from monai.bundle import run

from monai_superunet import Segmenter
from monai_superunet.bundle.files import Bundle
from monai_superunet.utils.storage import read_json, write_json
from tests.helpers import FIXTURES, QUICK, logits_of, overlap, pixels_of, snapshot, superunet

RUN = Path("study/runs/super_unet/fold-1")
STUDY = (
    *("compare", "data", "-o", "study", "--networks", "super_unet", "--folds", 1),
    *("--width", 4, "--epochs", 1, "--set", "steps_per_epoch=150", "--set", "patch_size=[48,48]"),
    *("--set", "learning_rate=0.02"),
)
IMAGES = {
    "volume": "ct/images/0.nii.gz",
    "classes": "rings/images/0.png",
    **dict.fromkeys(
        ("beeche2022", "huang2023", "baseline", "half_finished"), "data/images/case0.png"
    ),
}


@pytest.fixture(autouse=True)
def _stored(tmp_path):
    shutil.copytree(FIXTURES / "study_v1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(FIXTURES / "runs_v1", tmp_path, dirs_exist_ok=True)


def assert_gives_its_output(name):
    segmenter, expected = Segmenter(name), np.load(f"{name}.npz")
    assert logits_of(segmenter, IMAGES[name]) == pytest.approx(expected["logits"], 0.002, 0.01)
    assert (segmenter(IMAGES[name]) == expected["mask"]).mean() > 0.999


@pytest.mark.parametrize("name", IMAGES)
def test_a_run_gives_its_logits_unchanged_and_once_upgraded(name):
    before = snapshot(Path(name))
    assert_gives_its_output(name)
    assert snapshot(Path(name)) == before
    assert "Upgraded" in superunet("upgrade", name)
    assert_gives_its_output(name)
    kept = Path(name, "configs-format1", "train.json")
    assert kept.read_bytes() == before[Path(name, "configs", "train.json")]
    assert "already" in superunet("upgrade", name)


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize("name", ["volume", "huang2023"])
def test_an_upgraded_run_works_in_monais_own_command(name):
    superunet("upgrade", name)
    data, configs = str(Path(IMAGES[name]).parents[1]), f"{name}/configs"
    run("inference", config_file=f"{configs}/inference.json", dataset_dir=IMAGES[name])
    assert pd.read_csv("predictions/summary.csv").iloc[:, 2].sum() == pytest.approx(
        np.count_nonzero(np.load(f"{name}.npz")["mask"]), abs=3
    )
    both = [f"{configs}/train.json", f"{configs}/evaluate.json"]
    run("evaluating", config_file=both, dataset_dir=data, output_dir="scored")
    before, now = (pd.read_csv(f"{folder}/scores.csv")["dice"] for folder in (name, "scored"))
    assert now.tolist() == pytest.approx(before.tolist(), abs=2e-3)


@pytest.mark.parametrize("name", IMAGES)
def test_a_run_can_be_finetuned(name):
    data = Path(IMAGES[name]).parents[1]
    superunet("train", data, "-o", "tuned", "--bundle", name, "--finetune", *QUICK)
    assert (Segmenter("tuned")(IMAGES[name]) == np.load(f"{name}.npz")["mask"]).mean() > 0.9


def test_a_runs_overrides_carry_over():
    path = Path("baseline/configs/train.json")
    edited, handler = read_json(path), {"_target_": "GarbageCollector"}
    edited["imports"].append("$import math")
    edited["train"]["handlers"].append(handler)
    write_json(path, edited)
    config = Bundle.find("baseline").config("train")
    assert (config["imports"][1:], config["train"]["handlers"]) == (["$import math"], [handler])
    assert config["train"]["inferer"] == {"_target_": "SimpleInferer"}
    assert (config["loss"]["cross_entropy"], config["threshold"]) == (0.5, 0.4)


@pytest.mark.slow
def test_a_run_exports_and_joins_an_ensemble_of_todays_runs():
    assert "Outputs: `mask`" in superunet("export", "baseline", "-o", "model.onnx")
    superunet("train", "data", "-o", "new", "--bundle", "drive", *QUICK, "--set", "working_size=80")
    both = ("--bundle", "baseline", "--bundle", "new")
    assert "Wrote 6 masks" in superunet("predict", "data/images", "-o", "out", *both)


@pytest.mark.slow
def test_a_half_finished_run_goes_on_from_its_epoch_with_its_split():
    split, before = Bundle.find("half_finished").split, torch.load("half_finished/checkpoint.pt")
    assert "Resuming after epoch 2" in superunet("train", "data", "-o", "half_finished", "--resume")
    bundle = Bundle.find("half_finished")
    assert (bundle.split, bundle.record["history"][:2]) == (split, before["history"])
    # Release 0.1.0 ended this run with these losses, on other random patches.
    losses = [epoch["loss"] for epoch in bundle.record["history"][2:]]
    assert losses == pytest.approx([0.7959, 0.7612], rel=0.1)


def test_the_bundle_gives_its_mask():
    (expected,) = RUN.glob("test/*.png")
    assert overlap(Segmenter(RUN)(f"data/images/{expected.name}"), pixels_of(expected)) > 0.995


@pytest.mark.slow
def test_the_checkpoint_resumes():
    assert "Resuming after epoch 1" in superunet(
        "train", "data", "-o", RUN, "--resume", "--epochs", 2
    )
    assert Bundle(RUN).record["history"][1]["dice"] > 0.8


def test_the_study_opens():
    before = pd.read_csv("study/scores.csv")
    assert "1 run, of which 1 is done" in superunet(*STUDY)
    assert pd.read_csv("study/scores.csv")[before.columns].equals(before)
    assert Path("study/report.html").exists()


@pytest.mark.slow
def test_the_study_goes_on_and_grows_under_the_recipe_that_it_began_with():
    (RUN / "timing.json").unlink()
    before = Bundle(RUN).config("train")
    superunet(*STUDY, "--networks", "super_unet,unet_drf,unet")
    for network in ("super_unet", "unet_drf", "unet"):
        config = read_json(Path(f"study/runs/{network}/fold-1/configs/train.json"))
        assert config["network_def"]["name"] == network
        assert config["network_def"].get("stem_stride") == (None if network == "unet" else 2)
        assert config | {"network_def": before["network_def"]} == before
    assert pd.read_csv("study/scores.csv")["seed"].tolist() == [0, 0, 0]


@pytest.mark.slow
def test_the_study_gains_a_seed_under_the_recipe_that_it_began_with():
    before = snapshot(RUN)
    assert "2 runs, of which 1 is done" in superunet(*STUDY, "--seeds", 2)
    assert snapshot(RUN) == before
    assert Bundle(Path(f"{RUN}-seed-1")).config("train") == Bundle(RUN).config("train") | {
        "seed": 1
    }
    assert pd.read_csv("study/scores.csv")["seed"].tolist() == [0, 1]
