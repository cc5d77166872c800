import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from monai_superunet import Segmenter
from monai_superunet.bundle.files import Bundle
from monai_superunet.networks import NETWORKS
from monai_superunet.prediction.calibration import TIME_SHARE
from monai_superunet.training import SegmentationLoss
from monai_superunet.utils.storage import lock_folder
from monai_superunet.utils.weights import is_finite
from tests.helpers import QUICK, SMALL, case, refused, save, snapshot, superunet, write_pairs

CHASE = ("--bundle", "chase_db1", *SMALL)


def same_weights(one, other):
    one, other = (torch.load(Path(run, "checkpoint.pt"))["network"] for run in (one, other))
    return all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_to_the_same_weights(ending, pairs):
    command = [
        "train",
        pairs,
        "--bundle",
        "fundus_vessels",
        *SMALL,
        "--epochs",
        6,
        "--set",
        "steps_per_epoch=8",
    ]
    process = subprocess.Popen(
        [sys.executable, "-m", "monai_superunet", *map(str, command), "-o", "broken"],
        stderr=subprocess.PIPE,
        # A job in the background of a shell inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("broken/models/model.pt").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(ending)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert len(torch.load("broken/checkpoint.pt")["history"]) < 6
    assert "Resuming after epoch" in superunet(*command, "-o", "broken", "--resume")
    superunet(*command, "-o", "whole")
    assert same_weights("broken", "whole")
    assert Path("broken/scores.csv").read_text() == Path("whole/scores.csv").read_text()


@pytest.mark.slow
def test_resuming_needs_no_options_and_refuses_other_ones(small_run, pairs, tmp_path):
    shutil.copytree(small_run, "run")
    superunet("train", pairs, "-o", "run", "--resume")
    assert same_weights("run", small_run)
    assert "other seed" in refused("train", pairs, "-o", "run", "--resume", "--seed", 5)
    assert "other data" in refused(
        "train", write_pairs(tmp_path / "new", first=1), "-o", "run", "--resume"
    )
    superunet("train", pairs, "-o", "run", "--resume", "--epochs", 2)
    assert len(Bundle(Path("run")).record["history"]) == 2


def test_a_run_never_overwrites_or_shares_a_folder(small_run, pairs):
    before = snapshot(small_run) | snapshot(pairs)
    assert "--resume" in refused("train", pairs, "-o", small_run, *CHASE)
    assert "not a run" in refused("train", pairs, "-o", pairs, "--resume", *CHASE)
    assert snapshot(small_run) | snapshot(pairs) == before
    with lock_folder(Path("busy")):
        assert "in use" in refused("train", pairs, "-o", "busy", *CHASE)


@pytest.mark.slow
def test_training_learns_and_keeps_the_best_epoch(pairs):
    superunet(
        "train",
        pairs,
        "-o",
        "run",
        *CHASE,
        "--epochs",
        4,
        "--set",
        "steps_per_epoch=30",
        "--set",
        "learning_rate=0.01",
    )
    record = Bundle(Path("run")).record
    dice = [epoch["dice"] for epoch in record["history"]]
    assert dice[record["best_epoch"] - 1] >= max(dice) - 0.05
    assert float(record["test_scores"]["Dice"].split()[0]) > 0.8


@pytest.mark.slow
def test_it_stops_early_when_nothing_improves(pairs):
    # Instance norm has no running statistics, so nothing at all changes at a rate of 0.
    still = (
        "--network",
        "dynunet",
        "--width",
        2,
        "--set",
        "learning_rate=0",
        "--set",
        "patience=2",
    )
    assert "Stopping early" in superunet("train", pairs, "-o", "run", *CHASE, *still, "--epochs", 9)
    record = Bundle(Path("run")).record
    assert len(record["history"]) == 4


@pytest.mark.slow
def test_minutes_end_the_schedule_inside_an_epoch(pairs):
    superunet(
        "train", pairs, "-o", "run", *CHASE, "--set", "steps_per_epoch=100000", "--minutes", 0.05
    )
    (epoch,) = Bundle(Path("run")).record["history"]
    assert 3 * (1 - TIME_SHARE) <= epoch["seconds"] < 60
    assert torch.load("run/checkpoint.pt")["optimizer"]["param_groups"][0]["lr"] < 0.001


def test_a_nan_loss_stops_with_the_last_good_checkpoint(pairs, monkeypatch):
    forward, factors = SegmentationLoss.forward, iter([1, 1, 1, torch.nan])
    monkeypatch.setattr(SegmentationLoss, "forward", lambda *given: forward(*given) * next(factors))
    text = refused("train", pairs, "-o", "run", *CHASE, "--epochs", 3)
    assert "NaN at step 4" in text
    assert is_finite(Segmenter("run").network)


def test_running_out_of_memory_names_the_setting(pairs):
    assert "Lower batch_size or patch_size" in refused(
        "train", pairs, *CHASE, "--set", "patch_size=[9000000,9000000]"
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--set", "batchsize=2"), "Did you mean 'batch_size'"),
        (("--set", "network_def::level=2"), "level"),
        (("--set", "train::trainer::max_epoch=2"), "max_epoch"),
        (("--set", "batch_size=many"), "batch_size must be"),
        (("--set", "patch_size=[8]"), "patch_size must be"),
        (("--set", "working_size=[8,8]"), "one number"),
        (("--bundle", "isic2017"), "must be a list"),
        (("--set", "batch_size"), "KEY=VALUE"),
        (("--network", "unet++"), "Did you mean 'unet'"),
        (("--recipe", "beeche"), "Did you mean 'beeche2022'"),
        (("--device", "gpu7"), "gpu7"),
        (("--minutes", 0), "minutes must be"),
        (("--bundle", "chase"), "chase_db1"),
        (("--finetune", "--width", 4), "does not fit"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(options, cause, pairs):
    assert cause in refused("train", pairs, "-o", "run", *CHASE, *options)
    assert not Path("run").exists()


def test_every_bad_file_is_listed_before_training(tmp_path):
    data = write_pairs(tmp_path / "data")
    (data / "images" / "case1.png").write_text("broken")
    save(data / "masks" / "case4.png", case()[1].T)
    for options in (CHASE, ()):
        text = refused("train", data, "-o", "run", *options)
        assert all(words in text for words in ("2 of 6", "images/case1.png", "masks/case4.png"))
    assert not Path("run").exists()


def test_a_training_image_that_is_also_a_test_image_is_left_out(tmp_path):
    write_pairs(tmp_path / "data" / "train", 4)
    save(tmp_path / "data/test/images/twin.bmp", case(2)[0])
    save(tmp_path / "data/test/masks/twin.png", case(2)[1])
    assert "case2.png: it is the same as test image" in superunet(
        "train", "data", "-o", "run", *CHASE
    )
    assert "case2" not in json.dumps(Bundle(Path("run")).seen_cases)


def test_finetuning_starts_from_the_weights_and_remembers_what_they_saw(pairs):
    superunet("train", pairs, "-o", "run", *CHASE, "--finetune")
    before, after = (Segmenter(bundle).network.stem.weight for bundle in ("chase_db1", "run"))
    assert 0 < (before - after).abs().max() < 0.01
    assert "Image_01L" in json.dumps(Bundle(Path("run")).seen_cases)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_trains_into_a_bundle_that_predicts(name, pairs):
    superunet(
        "train",
        pairs,
        "-o",
        "run",
        *CHASE,
        "--network",
        name,
        "--width",
        4,
        "--set",
        "inferer::accelerate=false",
    )
    segmenter = Segmenter("run")
    assert type(segmenter.network) is NETWORKS[name]
    assert segmenter(case()[0]).shape == (72, 88)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bundle", "recipe", "options", "channels"),
    [
        ("drive", "beeche2022", (), 3),
        ("kvasir_seg", "beeche2022", ("--set", "patch_size=[64,64]", "--width", 2), 3),
        ("drive", "huang2023", ("--set", "patch_size=[64,64]", "--width", 2), 1),
        (
            "drive",
            "huang2023",
            ("--set", "patch_size=[64,64]", "--width", 2, "--set", "enhance=false"),
            3,
        ),
    ],
)
def test_the_papers_recipes_carry_over_to_the_run(bundle, recipe, options, channels, pairs):
    superunet("train", pairs, "-o", "run", "--bundle", bundle, "--recipe", recipe, *QUICK, *options)
    segmenter = Segmenter("run")
    prepared = segmenter.preprocessing({"image": case()[0]})["image"]
    assert (len(prepared), prepared.min(), prepared.max()) == pytest.approx(
        (channels, 0, 1), abs=1e-3
    )
    assert segmenter(case()[0]).shape == (72, 88)
    if not options:
        assert round(sum(p.numel() for p in segmenter.network.parameters()) / 1e5) == 42
        assert segmenter.inferer.roi_size == [48, 48]


@pytest.mark.slow
@pytest.mark.parametrize("bundle", ["hippocampus", "isic2017", "rose"])
def test_the_other_bundles_train(bundle, tmp_path):
    from monai_superunet.data.sample import write_sample

    if bundle == "rose":
        for number, part in enumerate(["train"] * 3 + ["test"]):
            save(tmp_path / f"data/ROSE-1/SVC/{part}/img/0{number}.tif", case(number)[0][..., 0])
            save(tmp_path / f"data/ROSE-1/SVC/{part}/gt/0{number}.tif", case(number)[1] * 255)
    else:
        write_sample(tmp_path / "data", *((3, 3) if bundle == "hippocampus" else ()))
    assert "Dice" in superunet("train", "data", "-o", "run", "--bundle", bundle, *QUICK)
    assert Path("run/scores.csv").exists()
