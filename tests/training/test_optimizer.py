import pytest
import torch

from monai_superunet.networks import create_network
from monai_superunet.training.layout import fastest_layout
from monai_superunet.training.optimizer import orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (64, 12), (128, 1152)])
def test_orthogonalising_evens_the_singular_values_and_keeps_the_directions(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = orthogonalised(left * torch.logspace(0, -1, min(shape)) @ right)
    values = left.T @ result @ right.T
    assert torch.allclose(values, values.diagonal().diag(), atol=1e-2)
    assert 0.6 < values.diagonal().min() < values.diagonal().max() < 1.3


def test_channels_last_is_avoided_where_it_would_crash_torch():
    narrow, wide = (create_network("res_unet", 2, 3, 1, width=width) for width in (4, 16))
    assert (fastest_layout(narrow), fastest_layout(wide)) == (
        torch.contiguous_format,
        torch.channels_last,
    )
