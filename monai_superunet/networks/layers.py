"""Small layers that several networks share, in 2-D and 3-D."""

import torch
from monai.networks.layers import Conv, Norm, Pool
from torch import nn
from torch.nn import functional


def conv(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    kernel_size: int = 3,
    *,
    stride: int = 1,
    dilation: int = 1,
    bias: bool = True,
) -> nn.Conv2d | nn.Conv3d:
    """A convolution that keeps the size, apart from its stride."""
    padding = dilation * (kernel_size // 2)
    return Conv[Conv.CONV, spatial_dims](
        in_channels, out_channels, kernel_size, stride, padding, dilation, bias=bias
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
) -> nn.Sequential:
    layer = conv(
        spatial_dims,
        in_channels,
        out_channels,
        kernel_size,
        stride=stride,
        dilation=dilation,
        bias=False,
    )
    return nn.Sequential(layer, *norm_relu(spatial_dims, out_channels))


def max_pool(spatial_dims: int, factor: int = 2) -> nn.Module:
    return Pool[Pool.MAX, spatial_dims](factor)


def up_conv(spatial_dims: int, in_channels: int, out_channels: int, factor: int = 2) -> nn.Module:
    """A transposed convolution that multiplies the size by `factor`."""
    return Conv[Conv.CONVTRANS, spatial_dims](in_channels, out_channels, factor, stride=factor)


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
