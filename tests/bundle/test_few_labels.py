"""Pretrained plans, the shipped bundles' offer, and fine-tuning."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from monai_superunet import Segmenter
from monai_superunet.authoring import encoders
from monai_superunet.bundle.files import Bundle
from monai_superunet.errors import InputError
from monai_superunet.networks import create_network, pretrained
from tests.helpers import QUICK, retina, save, settings, superunet


@pytest.fixture
def discs():
    for number in range(8):
        random = np.random.default_rng(number)
        label = np.hypot(*(np.indices((64, 64)).T - random.uniform(20, 44, 2)).T) < 16
        image = random.normal(60, 20, (64, 64, 3)) + 90 * label[..., None]
        save(Path(f"discs/images/case{number}.png"), image.clip(0, 255).astype(np.uint8))
        save(Path(f"discs/masks/case{number}.png"), label)
    return "discs"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Random weights under ResNet-18's names, where the hub's client would leave the real ones."""
    path = tmp_path / "model.safetensors"
    save_file(create_network("linknet", 2, 3, 1).encoder.state_dict(), path)
    published = replace(pretrained.RESNET18, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: path)
    monkeypatch.setitem(encoders.PUBLISHED, "super_unet_resnet18", published)
    monkeypatch.setitem(pretrained._BY_ENCODER, pretrained.ResNet18Encoder, published)


@pytest.mark.slow
def test_the_plan_announces_its_encoder_and_trains_on_nearly_all_of_a_few_cases(discs, hub):
    text = superunet("train", discs, "-o", "run", *QUICK, "--minutes", 0.9)
    assert text.index("--no-pretrained avoids") < text.index("Training super_unet_resnet18")
    assert "7 train, 1 validation, 0 test" in text
    assert "These are the validation cases" in text
    assert "over the validation cases" in Path("run/docs/README.md").read_text()


def test_a_download_with_another_checksum_is_refused(hub):
    with pytest.raises(InputError, match="checksum"):
        pretrained.DINOV2.download()


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--no-pretrained",), ("--width", 8)])
def test_with_no_network_or_no_wish_it_trains_from_scratch(discs, options):
    text = superunet("train", discs, "-o", "run", *QUICK, *options)
    assert "Training super_unet (" in text
    assert ("can cost 0.1 of Dice" in text) == ("huggingface.co" in text) == (not options)


@pytest.mark.parametrize(
    ("cases", "minutes", "name"),
    [(20, 4, "dinov2"), (20, None, "dinov2"), (20, 0.5, "resnet18"), (800, 15, "resnet18")],
)
def test_the_encoder_suits_the_cases_and_the_time(cases, minutes, name, monkeypatch):
    monkeypatch.setattr(pretrained.Published, "download", lambda _: None)
    means = encoders.Means(minutes=minutes, networks=tuple(encoders.PUBLISHED))
    assert encoders.choose_pretrained(cases, means) == f"super_unet_{name}"


@pytest.fixture
def eyes():
    """Labelled by `chase_db1`, which nothing can then beat."""
    segmenter = Segmenter("chase_db1")
    for number in range(4):
        image = np.ascontiguousarray(np.rot90(retina(), number))
        save(Path(f"eyes/images/case{number}.png"), image)
        save(Path(f"eyes/masks/case{number}.png"), segmenter(image) * 255)
    return "eyes"


@pytest.mark.slow
def test_a_shipped_bundle_that_is_good_is_offered_with_its_terms(eyes):
    text = superunet("train", eyes, "-o", "run", *QUICK)
    assert "chase_db1 already scores Dice 1.00" in text
    assert "--bundle chase_db1 --finetune" in text
    assert "CC BY 4.0" in text


@pytest.mark.slow
def test_finetuning_never_ends_worse_than_it_began(eyes):
    ruinous = (*QUICK, *settings(learning_rate=1))
    text = superunet("train", eyes, "-o", "run", "--bundle", "chase_db1", "--finetune", *ruinous)
    assert text.index("starting weights have validation Dice 1.0") < text.index("Epoch")
    assert "The starting weights are kept" in Bundle(Path("run")).record["finetuning"]
    assert np.array_equal(Segmenter("run")(retina()), Segmenter("chase_db1")(retina()))
    trained, start = (torch.load("run/checkpoint.pt")[key] for key in ("network", "start"))
    moved = {name.rpartition(".")[2] for name in start if not start[name].equal(trained[name])}
    assert moved == {"weight", "bias"}
    # A resumed run still knows where it began.
    superunet("train", eyes, "-o", "run", "--resume", "--epochs", 2)
    assert np.array_equal(Segmenter("run")(retina()), Segmenter("chase_db1")(retina()))
