"""What every network promises, in 2-D and 3-D."""

import pytest
import torch

from monai_superunet.errors import InputError
from monai_superunet.networks import NETWORKS, create_network
from monai_superunet.training import Muon, SegmentationLoss
from monai_superunet.training.layout import fastest_layout
from monai_superunet.utils.weights import copied_weights, load_weights, save_tensors

every_network = pytest.mark.parametrize("name", NETWORKS)
both_dims = pytest.mark.parametrize("dims", [2, 3])


def narrow(name, dims, seed=0, out_channels=3):
    torch.manual_seed(seed)
    return create_network(
        name, spatial_dims=dims, in_channels=2, out_channels=out_channels, width=4
    )


@pytest.mark.slow
@every_network
@both_dims
def test_any_size_gives_logits_of_that_size_that_survive_saving(name, dims, tmp_path):
    network, reloaded = narrow(name, dims).eval(), narrow(name, dims, seed=1).eval()
    save_tensors(tmp_path / "model.pt", copied_weights(network))
    load_weights(reloaded, tmp_path / "model.pt")
    for size in [(1, 1, 1), (67, 21, 9)]:
        image = torch.randn(1, 2, *size[:dims])
        with torch.no_grad():
            logits = network(image)
            assert logits.shape == (1, 3, *size[:dims])
            assert torch.equal(reloaded(image), logits)


@pytest.mark.slow
@every_network
@both_dims
def test_every_parameter_gets_a_gradient(name, dims):
    network = narrow(name, dims)
    image = torch.randn(2, 2, *(33, 40, 19)[:dims])
    SegmentationLoss(3)(network(image), (image > 0.5) * 0.5).backward()
    idle = [key for key, p in network.named_parameters() if p.grad is None or not p.grad.any()]
    # A bias that feeds a normalisation has a gradient of exactly zero, up to rounding.
    assert [
        key for key in idle if network.get_parameter(key).grad is None or "bias" not in key
    ] == []


@pytest.mark.slow
@every_network
@both_dims
def test_overfits_one_batch_as_judged_in_evaluation_mode(name, dims):
    network = narrow(name, dims, out_channels=1)
    network.to(memory_format=fastest_layout(network))
    label = torch.zeros(2, 1, *[32] * dims)
    label[0, :, :16] = label[1, :, :, 8:] = 1
    image = label * 2 - 1 + 0.3 * torch.randn(2, 2, *label.shape[2:])
    optimizer, loss = Muon(network.parameters(), 0.02), SegmentationLoss(1)
    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.momentum = 0.5  # so that few steps settle the statistics
    for step in range(1, 121):
        optimizer.zero_grad()
        loss(network.train()(image), label).backward()
        optimizer.step()
        if step % 4 == 0:
            with torch.no_grad():
                mask = network.eval()(image) > 0
            if (dice := 2 * (mask * label).sum() / (mask.sum() + label.sum())) > 0.9:
                break
    assert dice > 0.9


@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "super_unet": 4.2,
        "unet": 31.03,
        "res_unet": 8.22,
        "r2_unet": 39.09,
        "unet_plus_plus": 9.04,
        "res_unet_plus_plus": 4.06,
        "segnet": 29.44,
        "linknet": 11.5,
        "unet3_plus": 26.97,
    }.items(),
)
def test_default_size_is_the_published_one(name, millions):
    with torch.device("meta"):
        count = sum(p.numel() for p in create_network(name, 2, 3, 1).parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.03)


def test_an_unknown_name_gets_the_nearest_and_the_list():
    with pytest.raises(InputError, match=r"Did you mean 'linknet'\?.*caranet"):
        create_network("link_net", 2, 3, 1)


@pytest.mark.parametrize("options", [{"width": 0}, {"widht": 8}, {"upsample": "cubic"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        create_network("super_unet", 2, 3, 1, **options)
