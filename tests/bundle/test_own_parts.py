"""Anyone's network, loss and transforms in a bundle, and a card that says what was trained."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from monai.bundle import ConfigParser, run
from monai.networks.nets import SegResNet
from scipy import ndimage

from monai_superunet import Segmenter
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import SHIPPED
from tests.helpers import (
    QUICK,
    SMALL,
    case,
    overlap,
    python,
    refused,
    save,
    settings,
    snapshot,
    superunet,
)

SEGRESNET = "monai.networks.nets.SegResNet"
DRIVE = ("--bundle", "drive", *SMALL)
LEARNS = (*DRIVE, *settings(steps_per_epoch=80, learning_rate=0.02, batch_size=4))
TINY = """
from torch import nn

class Tiny(nn.Module):
    def __init__(self, in_channels, out_channels, kernel=3):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, padding="same")

    def forward(self, image):
        return self.conv(image).view(len(image), -1, *image.shape[2:])
"""


@pytest.mark.slow
def test_monais_network_and_loss_learn_and_take_any_size(pairs, caplog):
    loss = {"_target_": "DiceCELoss", "softmax": True, "to_onehot_y": True}
    own = settings(network_def__init_filters=8, loss=loss, out_channels=2)
    assert f"Training {SEGRESNET}" in superunet(
        "train", pairs, "-o", "run", *LEARNS, "--network", SEGRESNET, *own
    )
    segmenter, (image, label) = Segmenter("run"), case(9, (75, 91))
    assert isinstance(segmenter.network, SegResNet)
    assert overlap(segmenter(image), label) > 0.75
    assert "SegResNet runs in PyTorch" in caplog.text
    card = Path("run/docs/README.md").read_text()
    assert SEGRESNET in card and "init_filters=8" in card and "Super U-Net" not in card


@pytest.mark.slow
def test_a_network_in_the_working_folder_goes_with_its_run(pairs, tmp_path):
    Path("mynet.py").write_text(TINY)
    superunet(
        "train",
        pairs,
        "-o",
        "run",
        *DRIVE,
        "--network",
        "mynet.Tiny",
        *settings(network_def__kernel=5),
    )
    moved = shutil.move("run", tmp_path / "elsewhere" / "run")
    Path("mynet.py").unlink()
    code = (
        f"import monai_superunet as m; print(m.Segmenter({str(moved)!r}).network.conv.kernel_size)"
    )
    assert python("-c", code).text.strip() == "(5, 5)"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--network", "monai.networks.nets.SegResnet"), "Cannot find the network"),
        (("--network", SEGRESNET, "--width", 4), "has no width"),
        (("--network", SEGRESNET, *settings(network_def__filters=4)), "filters"),
        (("--network", SEGRESNET, *settings(patch_size=[30, 30])), "cannot take patches of 30×30"),
        (("--network", "monai.networks.nets.UNet"), "channels"),
        (("--network", "unet", *settings(network_def={"_target_": SEGRESNET})), "Name it once"),
        (settings(out_channels=3), "Set out_channels to 1"),
    ],
)
def test_a_network_that_does_not_fit_is_refused_before_anything_is_written(options, cause, pairs):
    assert cause in refused("train", pairs, "-o", "run", *DRIVE, *options)
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_study_names_what_it_trains(pairs):
    study = ("compare", pairs, "-o", "study", "--folds", 1, "--seeds", 1, *DRIVE)
    swapped = settings(network_def={"_target_": SEGRESNET})
    assert "Name it once" in refused(*study, "--networks", "super_unet,unet", *swapped)
    own = settings(network_def__init_filters=16, network_def__levels=2)
    superunet(*study, "--networks", f"super_unet,{SEGRESNET}", "--width", 4, *own)
    assert pd.read_csv("study/table.csv")["Network"].tolist() == ["super_unet", SEGRESNET]
    ours, theirs = (Segmenter(f"study/runs/{n}/fold-1").network for n in ("super_unet", SEGRESNET))
    assert (len(ours.encoder), ours.stem.out_channels, theirs.init_filters) == (2, 4, 16)


@pytest.mark.slow
def test_monais_transforms_go_anywhere_in_a_config(pairs):
    config = Bundle.find("drive").config("train")
    turn = {"_target_": "Rotate90d", "keys": "image"}
    crops = {"keys": ["image", "label"], "label_key": "label", "spatial_size": [32, 32]}
    largest = {"_target_": "KeepLargestConnectedComponentd", "keys": "pred"}
    own = settings(
        preprocessing__transforms=[*config["preprocessing"]["transforms"], turn],
        augmentation=[{"_target_": "RandCropByPosNegLabeld", **crops, "num_samples": 2}],
        postprocessing__transforms=[*config["postprocessing"]["transforms"], largest],
    )
    superunet("train", pairs, "-o", "run", *LEARNS, *own)
    mask = Segmenter("run")(case(9)[0])
    assert overlap(mask, case(9)[1]) > 0.75
    assert ndimage.label(mask, np.ones((3, 3)))[1] == 1


@pytest.mark.slow
def test_a_pipeline_of_monais_transforms_alone(pairs):
    before = [
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        {"_target_": "NormalizeIntensityd", "keys": "image"},
        {"_target_": "Flipd", "keys": "image", "spatial_axis": 0},
    ]
    after = [
        {
            "_target_": "Invertd",
            "keys": "pred",
            "transform": "@preprocessing",
            "orig_keys": "image",
        },
        {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0},
    ]
    own = settings(
        preprocessing__transforms=before,
        postprocessing={"_target_": "Compose", "transforms": after},
    )
    superunet("train", pairs, "-o", "run", *LEARNS, *own)
    assert overlap(Segmenter("run")(pairs / "images" / "case0.png"), case(0)[1]) > 0.75
    unfinished = settings(postprocessing__transforms=after[:1])
    assert "must end in one channel" in refused(
        "predict", pairs / "images", "-o", "out", "--bundle", "run", *unfinished
    )


def test_a_plain_parser_builds_the_trainer_and_the_run_keeps_its_overrides(pairs):
    parser, shipped = ConfigParser(), snapshot(SHIPPED / "chase_db1")
    parser.read_config(SHIPPED / "chase_db1" / "configs" / "train.json")
    listed = [
        {"image": str(pairs / f"images/case{n}.png"), "label": str(pairs / f"masks/case{n}.png")}
        for n in range(3)
    ]
    parser.update({"bundle_root": str(SHIPPED / "chase_db1"), "train::dataset::data": listed})
    parser.update({"epochs": 1, "steps_per_epoch": 2, "working_size": 64, "network_def::width": 4})
    parser.get_parsed_content("train::trainer").run()
    (folder,) = Path("runs").iterdir()
    assert Segmenter(folder).network.stem.out_channels == 4
    assert str(pairs) not in (folder / "configs" / "train.json").read_text()
    assert snapshot(SHIPPED / "chase_db1") == shipped


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_a_setting_makes_a_run_replace_its_bundles_weights(small_run, pairs):
    bundle = Bundle(Path(shutil.copytree(small_run, "mine")))
    weights, version = bundle.weights_file().read_bytes(), bundle.metadata["version"]
    run(
        config_file="mine/configs/train.json",
        dataset_dir=str(pairs),
        finetune=True,
        update_bundle=True,
    )
    (kept,) = bundle.root.glob("models/model-*.pt")
    assert kept.read_bytes() == weights != bundle.weights_file().read_bytes()
    assert list(bundle.metadata["changelog"]) == [bundle.metadata["version"], version]


def texts_of(run):
    return " ".join(
        Path(run, name).read_text()
        for name in ("docs/README.md", "docs/data_license.txt", "configs/metadata.json")
    )


@pytest.mark.slow
def test_a_run_carries_only_the_terms_of_its_own_data_and_weights(pairs, tmp_path):
    kvasir = ("--bundle", "kvasir_seg", *QUICK, *settings(working_size=[32, 32]))
    superunet("train", pairs, "-o", "scratch", *kvasir, "--network", "unet", "--width", 2)
    assert "with unet" in texts_of("scratch")
    for foreign in ("olyp", "Kvasir", "Super U-Net", "commercial", "endoscop"):
        assert foreign not in texts_of("scratch")

    for seed, letter in enumerate("abcdef"):
        save(tmp_path / f"download/images/c{letter * 24}.png", case(seed)[0])
        save(tmp_path / f"download/masks/c{letter * 24}.png", case(seed)[1] * 255)
    superunet("train", "download", "-o", "same_data", *QUICK)
    superunet("train", pairs, "-o", "tuned", *kvasir, "--finetune")
    superunet("train", pairs, "-o", "tuned_again", "--bundle", "tuned", "--finetune", *QUICK)
    for heir in ("same_data", "tuned", "tuned_again"):
        licence = Path(heir, "docs/data_license.txt").read_text()
        assert licence.count("Non-commercial") == licence.count("Jha D.") == 1
