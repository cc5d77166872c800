"""Small layers that several networks share, in 2-D and 3-D."""

from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Norm, Pool
from torch import nn
from torch.nn import functional

from monai_superunet.networks.levels import kernel_sizes

Factor = int | tuple[int, ...]


def conv(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    bias: bool = True,
    thick_axes: Sequence[int] = (),
) -> nn.Conv2d | nn.Conv3d:
    """A convolution that keeps the size, apart from its stride. It is flat on `thick_axes`."""
    sizes = kernel_sizes(spatial_dims, kernel_size, thick_axes)
    padding = tuple(dilation * (size // 2) for size in sizes)
    return Conv[Conv.CONV, spatial_dims](
        in_channels, out_channels, sizes, stride, padding, dilation, bias=bias
    )


def batch_norm(spatial_dims: int, channels: int) -> nn.Module:
    return Norm[Norm.BATCH, spatial_dims](channels)


def norm_relu(spatial_dims: int, channels: int) -> nn.Sequential:
    return nn.Sequential(batch_norm(spatial_dims, channels), nn.ReLU(inplace=True))


def conv_norm_relu(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    thick_axes: Sequence[int] = (),
) -> nn.Sequential:
    layer = conv(
        spatial_dims,
        in_channels,
        out_channels,
        kernel_size,
        stride=stride,
        dilation=dilation,
        bias=False,
        thick_axes=thick_axes,
    )
    return nn.Sequential(layer, *norm_relu(spatial_dims, out_channels))


def max_pool(spatial_dims: int, factor: Factor = 2) -> nn.Module:
    return Pool[Pool.MAX, spatial_dims](factor)


def up_conv(
    spatial_dims: int, in_channels: int, out_channels: int, factor: Factor = 2
) -> nn.Module:
    """A transposed convolution that multiplies the size by `factor`."""
    return Conv[Conv.CONVTRANS, spatial_dims](in_channels, out_channels, factor, stride=factor)


class CellAverage(nn.Module):
    """A moving average over one cell, which cancels any pattern that repeats from cell to cell.

    After a transposed convolution of that stride, it removes the checkerboard.
    """

    def __init__(self, cell: Sequence[int]) -> None:
        super().__init__()
        self.padding = [end for side in reversed(cell) for end in ((side - 1) // 2, side // 2)]
        self.average = Pool[Pool.AVG, len(cell)](tuple(cell), 1)

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        # On a CPU, torch has no 3-D average in bfloat16.
        return self.average(functional.pad(logits.float(), self.padding, mode="replicate"))


def enlarge(features: torch.Tensor, factor: float) -> torch.Tensor:
    """Linear interpolation by `factor` along every spatial axis."""
    mode = "bilinear" if features.dim() == 4 else "trilinear"
    return functional.interpolate(features, scale_factor=factor, mode=mode)


def level_widths(width: int, levels: int) -> list[int]:
    """Filters at each level, doubling from `width`."""
    if levels < 2:
        raise ValueError(f"levels must be at least 2, got {levels}.")
    return [width * 2**level for level in range(levels)]


def double_conv(spatial_dims: int, in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        conv_norm_relu(spatial_dims, in_channels, out_channels),
        conv_norm_relu(spatial_dims, out_channels, out_channels),
    )


class Parallel(nn.Module):
    """Runs its branches on the same input, and joins their channels."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(features) for branch in self.branches], dim=1)


class StageEncoder(nn.ModuleList):
    """Runs its stages in turn, and returns every stage's map, finest first."""

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        maps = []
        for stage in self:
            features = stage(features)
            maps.append(features)
        return maps


def pooled_encoder(spatial_dims: int, blocks: list[nn.Module]) -> StageEncoder:
    """`blocks` with max pooling between them."""
    first, *rest = blocks
    return StageEncoder([first, *(nn.Sequential(max_pool(spatial_dims), block) for block in rest)])
