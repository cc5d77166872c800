from copy import deepcopy

import pytest
import torch

from monai_superunet.networks import create_network
from monai_superunet.networks.outputs import all_outputs
from monai_superunet.training import SegmentationLoss, ShardedInferer, precision


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: False)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", ["super_unet", "unet_plus_plus"])
def test_the_gradients_are_those_of_the_halves_in_turn(name):
    torch.manual_seed(0)
    network, inferer = create_network(name, 2, 1, 1, width=2), ShardedInferer()
    plain, loss = deepcopy(network), SegmentationLoss(1)
    for _ in range(2):  # the second step shows that every shard has the new weights
        image = torch.randn(7, 1, 48, 48)
        halves = (all_outputs(plain(half), 4) for half in image.tensor_split(2))
        in_turn = list(map(torch.cat, zip(*halves, strict=True)))
        for outputs in (in_turn, inferer(image, network)):
            loss(outputs, (image > 0).float()).backward()
        for ours, right in zip(network.parameters(), plain.parameters(), strict=True):
            assert torch.allclose(ours.grad, right.grad, atol=1e-3, rtol=1e-2)
            ours.data -= 0.1 * right.grad
            right.data -= 0.1 * right.grad
    assert len(inferer.workers) == 2
