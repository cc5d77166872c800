"""A study's seeds, the options that reach its networks, and the command that it ends with."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from monai_superunet.bundle.files import Bundle
from tests.helpers import SMALL, case, refused, save, settings, snapshot, superunet

SEGRESNET = "monai.networks.nets.SegResNet"
NARROW = ("--bundle", "drive", "--width", 2, *SMALL)


def words_of(study):
    return re.sub(r'data:[^"]*', "", Path(study, "report.html").read_text())


def predict_as_printed(text, images):
    (command,) = re.findall(r"superunet predict .*", text)
    words = [images if word == "YOUR_IMAGES" else word for word in shlex.split(command)]
    assert "Wrote" in superunet(*words[1:])
    return words[6::2]


@pytest.mark.slow
def test_a_new_study_has_three_seeds_and_its_ensemble_predicts(pairs):
    study = ("compare", pairs, "-o", "my $study", "--networks", "unet", "--folds", 2, *NARROW)
    text = superunet(*study, "--seed", 7)
    scores = pd.read_csv("my $study/scores.csv")
    assert scores.groupby("seed")["case"].nunique().to_dict() == {7: 6, 8: 6, 9: 6}
    runs = sorted(Path("my $study/runs/unet").glob("fold-1*"))
    first = [next(iter(torch.load(run / "models/model.pt").values())) for run in runs]
    assert len({float(weights.sum()) for weights in first}) == 3
    assert Bundle(runs[0]).split == Bundle(runs[2]).split
    assert pd.read_csv("my $study/table.csv")["Dice"][0].endswith("(n=6)")
    assert predict_as_printed(text, pairs / "images") == [
        f"my $study/runs/unet/fold-{fold}" for fold in (1, 2)
    ]
    assert "2 runs, of which 2 are done" in superunet(*study, "--seed", 7, "--seeds", 1)
    assert pd.read_csv("my $study/scores.csv").equals(scores)


@pytest.mark.slow
def test_a_study_gains_seeds_and_then_a_network_with_the_same_seeds(pairs):
    study = ("compare", pairs, "-o", "study", "--folds", 1, *NARROW, "--networks")
    superunet(*study, "unet", "--seeds", 1)
    before = snapshot(Path("study/runs"))
    superunet(*study, "unet", "--seeds", 2)
    text = superunet(*study, "res_unet")
    assert before.items() <= snapshot(Path("study/runs")).items()
    seeds = pd.read_csv("study/scores.csv").groupby("network")["seed"].agg(list)
    assert seeds.to_dict() == {"res_unet": [0, 1], "unet": [0, 1]}
    for words in (text, words_of("study")):
        assert "It is not settled whether res_unet is better or worse than unet" in words
        assert not re.search(r"\bnan\b|\b1 (subjects|seeds|folds|runs|test cases)", words, re.I)
    assert re.search(r"</h1>\s*<p[^>]*><strong>It is not settled", words_of("study"))
    assert len(predict_as_printed(text, pairs / "images")) == 2


@pytest.mark.slow
def test_varied_seeds_are_one_to_an_arm_and_are_never_shared(pairs):
    study = ("compare", pairs, "-o", "study", "--networks", "unet", "--folds", 1, *NARROW)
    assert "With one seed" in superunet(*study, "--vary", "seed=4,5")
    assert pd.read_csv("study/scores.csv")["seed"].tolist() == [4, 5]
    superunet(*study, "--vary", "seed=4,5", "--seeds", 2)
    assert pd.read_csv("study/scores.csv")["seed"].tolist() == [4, 6, 5, 7]


@pytest.mark.slow
def test_subjects_classes_and_anyones_network(tmp_path):
    for number in range(8):
        image, label = case(number, classes=3)
        label = np.array([0, 50, 100], np.uint8)[label]
        label[:6] = 255
        name = f"p{number // 2}x{number % 2}.png"
        save(tmp_path / "data/images" / name, image)
        save(tmp_path / "data/masks" / name, label)
    study = (
        *("compare", "data", "-o", "study", "--networks", f"{SEGRESNET},unet", "--folds", 2),
        *("--subject", r"(p\d)x", "--classes", "<b>=50,vein=100", "--ignore", 255, "--width", 2),
        *(*SMALL, *settings(network_def__init_filters=8)),
    )
    text = superunet(*study, "--seeds", 1)
    for words in (text, words_of("study")):
        assert f"--width applies to unet, and not to {SEGRESNET}." in words
        assert f"network_def::init_filters applies to {SEGRESNET}, and not to unet." in words
        assert "over 4 subjects and 1 seed (95% interval" in words
    assert "Class: &lt;b&gt;" in words_of("study")
    scores, table = pd.read_csv("study/scores.csv"), pd.read_csv("study/table.csv")
    assert set(scores.groupby("subject")["fold"].nunique().items()) == {
        (f"p{number}", 1) for number in range(4)
    }
    for name in ("<b>", "vein"):
        mean = scores[scores["network"] == SEGRESNET][f"dice_{name}"].mean()
        assert table[f"Dice ({name})"][0].startswith(f"{mean:.3f}")
    assert "4 runs, of which 4 are done" in superunet(*study)
    assert pd.read_csv("study/scores.csv").equals(scores)
    assert len(predict_as_printed(text, "data/images")) == 2


@pytest.mark.slow
def test_a_network_that_the_varied_setting_misses_is_trained_once(pairs):
    options = ("--networks", f"{SEGRESNET},unet", "--vary", "width=2,3", "--folds", 1, "--seeds", 1)
    superunet("compare", pairs, "-o", "study", "--bundle", "drive", *SMALL, *options)
    names = pd.read_csv("study/table.csv")["Network"].tolist()
    assert names == [SEGRESNET, "unet (width=2)", "unet (width=3)"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--seeds", 0), "--seeds"),
        (("--margin", "nan"), "between 0 and 1"),
        (("--vary", "seed=a,b"), "seed must be a whole number"),
        (("--networks", SEGRESNET, "--vary", "width=2,4"), "would change none"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_written(options, cause, pairs):
    assert cause in refused(
        "compare", pairs, "-o", "study", "--networks", "unet", *NARROW, *options
    )
    assert not Path("study").exists()
