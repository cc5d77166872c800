import pytest
import torch
from safetensors.torch import save_file

from monai_superunet import Segmenter
from monai_superunet.errors import InputError
from monai_superunet.networks import create_network
from monai_superunet.networks.pretrained import load_pretrained
from tests.helpers import SMALL, case, refused, superunet


@pytest.fixture
def resnet(tmp_path):
    weights = create_network("linknet", 2, 3, 1).encoder.state_dict() | {"fc.bias": torch.ones(9)}
    save_file(weights, tmp_path / "resnet.safetensors")
    return tmp_path / "resnet.safetensors", weights


def test_a_grey_encoder_answers_as_the_colour_one_does_to_grey(resnet):
    network = create_network("super_unet_resnet18", 2, 1, 1)
    load_pretrained(network, resnet[0])
    assert torch.allclose(network.encoder.conv1.weight[:, 0], resnet[1]["conv1.weight"].sum(1))


@pytest.mark.slow
def test_a_bundle_trained_from_a_file_does_not_need_it_again(resnet, pairs):
    path, weights = resnet
    options = ("--network", "linknet", "--set", f"pretrained={path}", *SMALL)
    superunet("train", pairs, "-o", "run", "--bundle", "drive", *options)
    path.unlink()
    segmenter = Segmenter("run")
    assert torch.allclose(
        segmenter.network.encoder.conv1.weight, weights["conv1.weight"], atol=0.01
    )
    assert segmenter(case()[0]).shape == (72, 88)


def test_other_networks_and_files_are_refused(pairs, tmp_path):
    assert "super_unet_resnet18" in refused("train", pairs, "--bundle", "drive", "--pretrained")
    (tmp_path / "x.safetensors").write_text("no")
    with pytest.raises(InputError, match=r"x\.safetensors"):
        load_pretrained(create_network("linknet", 2, 3, 1), tmp_path / "x.safetensors")
