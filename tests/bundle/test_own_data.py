"""`superunet train FOLDER`, with no bundle."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_superunet import Segmenter
from monai_superunet.utils.storage import read_json
from tests.helpers import (
    QUICK,
    case,
    logits_of,
    overlap,
    refused,
    save,
    save_ct_series,
    save_volume,
    superunet,
)


def ball(size, seed, radius, spacing=1):
    centre = np.array(size) * np.random.default_rng(seed).uniform(0.4, 0.6, len(size))
    return (
        np.linalg.norm((np.moveaxis(np.indices(size), 0, -1) - centre) * spacing, axis=-1) < radius
    )


@pytest.mark.slow
def test_thin_grey_structures_under_awkward_names(tmp_path):
    data = tmp_path / "$my #1 data"
    for seed, name in enumerate(["$a", "@b", "%c", "=d", "e#f", "眼 g.1"]):
        save(data / f"{name}.png", case(seed, (150, 170))[0][..., 0])
        save(data / f"{name}_mask.png", case(seed, (150, 170))[1])
    text = superunet("train", data.name, "-o", "@run#1", *QUICK)
    assert all(words in text for words in ("2-D pictures, 1 channel", "patches"))
    assert Segmenter("@run#1")("$my #1 data/@b.png").shape == (150, 170)


@pytest.mark.slow
def test_large_structures_of_several_classes(tmp_path):
    for seed in range(6):
        label = ball((90, 120), seed, 30) * np.uint8(128) + ball((90, 120), seed, 15) * np.uint8(
            127
        )
        save(tmp_path / f"data/images/{seed}.png", np.dstack([label, label // 2, 200 - label // 2]))
        save(tmp_path / f"data/labels/{seed}.png", label)
    text = superunet(
        "train",
        "data",
        "-o",
        "run",
        *QUICK,
        "--set",
        "steps_per_epoch=140",
        "--width",
        8,
        "--set",
        "learning_rate=0.02",
    )
    assert all(words in text for words in ("3 classes", "whole images"))
    superunet("predict", "data/images", "-o", "out", "--bundle", "run", "--probabilities")
    with Image.open("out/0.png") as mask:
        assert (mask.mode, np.unique(mask).tolist()) == ("P", [0, 1, 2])
    superunet("evaluate", "out", "data/labels", "-o", "scores.csv")
    assert pd.read_csv("scores.csv")[["dice_class_1", "dice_class_2", "auc"]].min().min() > 0.7


@pytest.mark.slow
def test_a_left_and_a_right_class_are_never_mirrored(tmp_path):
    for seed in range(6):
        label = np.zeros((64, 64), np.uint8)
        label[10 + seed : 50, 6:26], label[10 + seed : 50, 38:58] = 1, 2
        save(tmp_path / f"data/images/{seed}.png", (label > 0) * np.uint8(200))
        save(tmp_path / f"data/labels/{seed}.png", label)
    superunet("train", "data", "-o", "run", *QUICK)
    for workflow in ("train", "inference"):
        assert read_json(tmp_path / f"run/configs/{workflow}.json")["mirror_axes"] == []
    plain, asked = (logits_of(Segmenter("run", tta=t), "data/images/0.png") for t in (False, True))
    mirroring = Segmenter("run", tta=True)
    mirroring.inferer.mirror_axes = [0]
    assert np.array_equal(asked, plain)
    assert not np.allclose(logits_of(mirroring, "data/images/0.png"), plain)


@pytest.mark.slow
def test_ct_in_dicom_with_thick_slices(tmp_path):
    size, spacing = (40, 48, 14), (1.0, 1.0, 3.0)
    for seed in range(6):
        organ = ball(size, seed, 9, spacing)
        hounsfield = np.where(ball(size, seed, 19, spacing), 20, -1000) + organ * 130
        affine = save_ct_series(tmp_path / f"data/images/p{seed}", hounsfield, spacing)
        save_volume(tmp_path / f"data/labels/p{seed}.nii.gz", organ.astype(np.uint8), affine)
    text = superunet(
        "train",
        "data",
        "-o",
        "run",
        *QUICK,
        "--set",
        "steps_per_epoch=50",
        "--width",
        8,
        "--set",
        "learning_rate=0.02",
    )
    assert all(words in text for words in ("3-D CT", "HU", "1.0×1.0×3.0 mm"))
    superunet("predict", "data/images/p5", "-o", "out", "--bundle", "run", "--probabilities")
    mask = nibabel.load("out/p5.nii.gz")
    assert np.allclose(mask.affine, affine)
    assert overlap(mask.get_fdata(), organ) > 0.7
    assert pd.read_csv("out/summary.csv")["volume_mm3"][0] == pytest.approx(
        mask.get_fdata().sum() * 3
    )
    assert Path("out/overlays/p5.jpg").exists()
    assert " mm" in superunet("evaluate", "out", "data/labels", "--partial")


def test_empty_labels_and_finetuning_nothing_are_refused(tmp_path):
    for seed in range(3):
        save(tmp_path / f"data/images/{seed}.png", case(seed)[0])
        save(tmp_path / f"data/labels/{seed}.png", case(seed)[1] * 0)
    assert "nothing to learn" in refused("train", "data")
    assert "--bundle" in refused("train", "data", "--finetune")
