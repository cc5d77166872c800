import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from monai_superunet.authoring.recipes import fundus
from monai_superunet.networks import NETWORKS, create_network
from monai_superunet.training import Muon, SegmentationLoss
from monai_superunet.training.layout import fastest_layout


def first_step(gradient, layout=torch.contiguous_format):
    """What a rate of 1 takes from a kernel, as a matrix, before the scaling to AdamW's size."""
    kernel = torch.nn.Parameter(torch.zeros_like(gradient, memory_format=layout))
    kernel.grad = gradient.contiguous(memory_format=layout)
    Muon([kernel], lr=1).step()
    step = -kernel.detach().flatten(1)
    return step / (0.2 * max(step.shape) ** 0.5)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(16, 16, 3, 3), (64, 3, 2, 2), (128, 128, 3, 3)])
def test_a_step_evens_the_singular_values_and_keeps_the_directions(shape, layout):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    gradient = (left * torch.logspace(0, -1, len(values)) @ right).view(shape)
    values = left.T @ first_step(gradient, layout) @ right.T
    assert torch.allclose(values, values.diagonal().diag(), atol=1e-2)
    assert 0.6 < values.diagonal().min() < values.diagonal().max() < 1.3


def test_a_wide_kernel_is_stepped_as_its_blocks_would_be():
    gradient = torch.randn(256, 64, 3, 3, generator=torch.Generator().manual_seed(0))
    halves = torch.cat([first_step(half) for half in gradient.chunk(2)])
    assert torch.allclose(first_step(gradient), halves, atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_kernel_of_every_published_network_gets_muon(name):
    with torch.device("meta"):
        network = create_network(name, 2, 3, 1)
    *adamw, muon = Muon(network.parameters(), 0.01).param_groups
    assert muon["params"]
    kernels = {
        layer.weight
        for layer in network.modules()
        if hasattr(layer, "kernel_size") and hasattr(layer, "weight")
    }
    assert all(p.shape[2:].numel() == 1 for group in adamw for p in kernels & {*group["params"]})


def test_a_default_step_has_under_a_thousand_operations():
    operations = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, _, arguments=(), options=None):
            operations.extend([operation] * (not operation.is_view))
            return operation(*arguments, **options or {})

    network = create_network("super_unet", 2, 3, 1, **fundus().network)
    network.to(memory_format=fastest_layout(network))
    optimizer, loss = Muon(network.parameters(), 0.004), SegmentationLoss(1)
    image = torch.randn(2, 3, 32, 32)
    for _ in range(2):  # the first step also makes the optimiser's state
        operations.clear()
        with Counting():
            optimizer.zero_grad()
            loss(network(image), image[:, :1].sigmoid()).backward()
            optimizer.step()
    assert len(operations) < 1000


def test_channels_last_is_avoided_where_it_would_crash_torch():
    narrow, wide = (create_network("res_unet", 2, 3, 1, width=width) for width in (4, 16))
    assert (fastest_layout(narrow), fastest_layout(wide)) == (
        torch.contiguous_format,
        torch.channels_last,
    )
