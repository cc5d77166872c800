"""What users stored under format version 1 still opens. Never regenerate `fixtures/study_v1`."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from monai_superunet import Segmenter
from monai_superunet.bundle.locate import read_record
from monai_superunet.utils.storage import read_json
from tests.helpers import overlap, pixels_of, superunet

RUN = Path("study/runs/super_unet/fold-1")
STUDY = (
    *("compare", "data", "-o", "study", "--networks", "super_unet", "--folds", 1),
    *("--width", 4, "--epochs", 1, "--set", "steps_per_epoch=150", "--set", "patch_size=[48,48]"),
    *("--set", "learning_rate=0.02"),
)


@pytest.fixture(autouse=True)
def _stored(tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures" / "study_v1", tmp_path, dirs_exist_ok=True)


def test_the_bundle_gives_its_mask():
    (expected,) = RUN.glob("test/*.png")
    assert overlap(Segmenter(RUN)(f"data/images/{expected.name}"), pixels_of(expected)) > 0.995


def test_the_checkpoint_resumes():
    assert "Resuming after epoch 1" in superunet(
        "train", "data", "-o", RUN, "--resume", "--epochs", 2
    )
    assert read_record(RUN)["history"][1]["dice"] > 0.8


def test_the_study_opens():
    before = pd.read_csv("study/scores.csv")
    assert "1 runs, of which 1 are done" in superunet(*STUDY)
    assert pd.read_csv("study/scores.csv")[before.columns].equals(before)
    assert Path("study/report.html").exists()


def test_the_study_goes_on_and_grows_under_the_recipe_that_it_began_with():
    (RUN / "timing.json").unlink()
    before = read_json(RUN / "configs/train.json")
    superunet(*STUDY, "--networks", "super_unet,unet_drf,unet")
    for network in ("super_unet", "unet_drf", "unet"):
        config = read_json(Path(f"study/runs/{network}/fold-1/configs/train.json"))
        assert config["network_def"]["name"] == network
        assert config["network_def"].get("stem_stride") == (None if network == "unet" else 2)
        assert config | {"network_def": before["network_def"]} == before
