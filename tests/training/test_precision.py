import pytest
import torch

from monai_superunet.networks import NETWORKS, create_network
from monai_superunet.networks.outputs import all_outputs
from monai_superunet.training import MixedPrecisionInferer, SegmentationLoss, precision
from monai_superunet.training.layout import fastest_layout


@pytest.fixture(autouse=True)
def _with_bfloat16(monkeypatch):
    """Where the CPU has no instructions for it, torch emulates them."""
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: True)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_gets_the_loss_of_full_precision(name):
    torch.manual_seed(0)
    network = create_network(name, 2, 1, 1, width=4)
    network.to(memory_format=fastest_layout(network))
    side = 224 if name == "caranet" else 96  # so that every kernel fits its input
    image, loss = torch.randn(2, 1, side, side), SegmentationLoss(1)
    label, outputs = (image > 0).float(), MixedPrecisionInferer()(image, network)
    assert all_outputs(outputs, 4)[0].dtype == torch.bfloat16
    mixed = loss(outputs, label)
    mixed.backward()
    assert mixed.item() == pytest.approx(loss(network(image), label).item(), rel=0.05)
    gradients = [p.grad for p in network.parameters() if p.grad is not None]
    assert all(g.dtype == torch.float32 and g.isfinite().all() for g in gradients)


@pytest.mark.parametrize("side", [2, 8])
def test_gradients_are_right_even_where_a_kernel_outgrows_its_input(side):
    torch.manual_seed(0)
    conv, image = torch.nn.Conv3d(32, 8, 3, padding=1), torch.randn(2, 32, side, side, side)
    mixed, full = MixedPrecisionInferer()(image, conv), conv(image)
    assert (mixed.dtype == torch.bfloat16) == (side == 8)
    ours, right = (torch.autograd.grad(y.square().sum(), conv.weight)[0] for y in (mixed, full))
    assert (ours - right).norm() < 0.03 * right.norm()
