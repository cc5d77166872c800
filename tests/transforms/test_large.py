"""Many classes over a large volume give what the plain path gives."""

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from monai.transforms import CenterSpatialCropd, Compose, Orientationd

from monai_superunet import Segmenter
from monai_superunet.transforms import LogitsToMaskd, ReadImaged, ResizeImaged, large, masks
from tests.helpers import QUICK, case, save_volume, superunet

TURNED = np.array([[0, -1, 0, 9], [1, 0, 0, -4], [0, 0, 2, 2], [0, 0, 0, 1.0]])


def in_small_tiles(patch):
    patch.setattr(masks, "_MOST_AT_ONCE", 0)
    patch.setattr(large, "_TILE", 12)


@pytest.mark.parametrize("threshold", [0.5, 0.1, 0.9])
def test_tiles_give_the_mask_of_the_whole(threshold, tmp_path, monkeypatch):
    path = save_volume(tmp_path / "a.nii", np.zeros((41, 50, 23), np.uint8), TURNED)
    steps = [ReadImaged("image", 3), Orientationd("image", "RAS", labels=None)]
    steps += [CenterSpatialCropd("image", [22, 41, 23]), ResizeImaged("image", [7, 12, 9])]
    logits = 6 * torch.randn(30, 7, 12, 9, generator=torch.Generator().manual_seed(0))
    logits[0, :, :4] = 40
    item = Compose(steps)({"image": path}) | {"pred": logits}
    whole = LogitsToMaskd("pred", threshold)(item)
    in_small_tiles(monkeypatch)
    tiled = LogitsToMaskd("pred", threshold)(item)
    assert isinstance(tiled["probabilities"], large.DeferredProbabilities)
    assert (tiled["pred"] == whole["pred"]).float().mean() > 0.998
    assert np.allclose(tiled["probabilities"], whole["probabilities"], atol=1e-3)
    assert np.allclose(tiled["probabilities"][7], whole["probabilities"][7], atol=1e-3)


def test_every_command_takes_them(tmp_path, monkeypatch):
    for seed in range(5):
        for role, values in zip(("images", "labels"), case(seed, (20, 24, 16), 3), strict=True):
            save_volume(tmp_path / "data" / role / f"{seed}.nii", values)
    in_small_tiles(monkeypatch)
    superunet("train", "data", "-o", "run", *QUICK)
    superunet("predict", "data/images/0.nii", "-o", "out", "--bundle", "run", "--probabilities")
    saved = nibabel.load("out/probabilities/0.nii.gz").get_fdata()
    assert np.allclose(
        np.moveaxis(saved, -1, 0), Segmenter("run").probabilities("data/images/0.nii")
    )
    assert pd.read_csv("run/scores.csv")["dice"].notna().all()
