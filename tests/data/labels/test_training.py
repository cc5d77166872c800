"""`train` takes each kind of label, and its bundle remembers what they meant."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.data.labels.label_files import disc, offers, save_segments, write
from tests.helpers import QUICK, refused, save_volume, superunet

pytestmark = pytest.mark.slow
RANDOM = np.random.default_rng(0)


def noisy(mask):
    return (60 + 100 * (mask > 0) + RANDOM.integers(0, 60, mask.shape)).astype(np.uint8)


def stored_names():
    return json.loads(Path("run/configs/labels.json").read_text())["names"]


def test_black_on_white_is_asked_about_once():
    write([noisy(disc(n)) for n in range(6)], folder="data/images")
    write([255 - 255 * disc(n) for n in range(6)], folder="data/labels")
    white, _ = offers(refused("train", "data", "-o", "run", *QUICK))
    superunet("train", "data", "-o", "run", *QUICK, *white)
    superunet("predict", "data/images", "-o", "out", "--bundle", "run")
    assert "trained on 5 of these" in superunet("evaluate", "out", "data/labels", "-o", "all.csv")
    both = pd.read_csv("run/scores.csv").merge(pd.read_csv("all.csv"), on="case")
    assert both["accuracy_x"].tolist() == pytest.approx(both["accuracy_y"].tolist())


@pytest.mark.parametrize("kind", ["segments", "files"])
def test_structures_become_classes_by_name(kind):
    for n in range(6):
        liver, spleen = np.zeros((2, 16, 16, 16), np.uint8)
        liver[2:7, n : n + 8, 4:12] = spleen[9:14, 3:9, n : n + 6] = 1
        save_volume(Path(f"data/s{n}/ct.nii.gz"), noisy(liver + spleen))
        if kind == "files":
            save_volume(Path(f"data/s{n}/segmentations/spleen.nii.gz"), spleen)
            save_volume(Path(f"data/s{n}/segmentations/liver.nii.gz"), liver)
        else:
            a, b = (1, 2) if n % 2 else (2, 1)
            names = [("liver", 0, a), ("spleen", 0, b)]
            save_segments(Path(f"data/s{n}/Segmentation.seg.nrrd"), [a * liver + b * spleen], names)
    text = superunet("train", "data", "-o", "run", *QUICK)
    assert stored_names() == ["background", "liver", "spleen"]
    assert "7.8%" in text and "4.4%" in text
    assert {"dice_liver", "hd95_spleen"} <= set(pd.read_csv("run/scores.csv"))
