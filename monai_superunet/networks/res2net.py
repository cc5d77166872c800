"""Res2Net-101 (Gao et al. 2021) with the deep stem and pooled shortcuts, as CaraNet's encoder."""

import torch
from monai.networks.layers import Pool
from torch import nn

from monai_superunet.networks import layers

_SCALES = 4


class Res2Block(nn.Module):
    """A bottleneck whose middle is four groups, each also taking the result of the one before."""

    def __init__(self, spatial_dims: int, in_channels: int, planes: int, stride: int) -> None:
        super().__init__()
        group, out_channels = max(1, planes * 26 // 64), 4 * planes
        average = Pool[Pool.AVG, spatial_dims]
        # A stage's first block changes size or width, so its groups cannot be chained.
        self.chained = stride == 1 and in_channels == out_channels
        self.split = layers.conv_norm_relu(spatial_dims, in_channels, _SCALES * group, 1)
        self.groups = nn.ModuleList(
            layers.conv_norm_relu(spatial_dims, group, group, stride=stride)
            for _ in range(_SCALES - 1)
        )
        self.last_group = nn.Identity() if self.chained else average(stride)
        self.merge = _projection(spatial_dims, _SCALES * group, out_channels)
        # Thirty-three blocks train from fresh weights only if each starts near the identity.
        nn.init.constant_(self.merge.get_parameter("1.weight"), 0.1)
        self.shortcut: nn.Module = nn.Identity()
        if not self.chained:
            self.shortcut = nn.Sequential(
                average(stride), _projection(spatial_dims, in_channels, out_channels)
            )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        *parts, last = self.split(features).chunk(_SCALES, dim=1)
        results: list[torch.Tensor] = []
        for group, part in zip(self.groups, parts, strict=True):
            results.append(group(part + results[-1] if results and self.chained else part))
        merged = self.merge(torch.cat([*results, self.last_group(last)], dim=1))
        return (merged + self.shortcut(features)).relu()


def res2net101(spatial_dims: int, in_channels: int, width: int) -> layers.StageEncoder:
    """Its stem, then stages of 4 to 32 times `width` channels, at 1/4 to 1/32 of the size."""
    half = max(width // 2, min(width, 8))
    stages = [
        nn.Sequential(
            layers.conv_norm_relu(spatial_dims, in_channels, half, stride=2),
            layers.conv_norm_relu(spatial_dims, half, half),
            layers.conv_norm_relu(spatial_dims, half, width),
            Pool[Pool.MAX, spatial_dims](3, 2, 1),
        )
    ]
    fed = width
    for planes, depth in zip(layers.level_widths(width, 4), (3, 4, 23, 3), strict=True):
        first = Res2Block(spatial_dims, fed, planes, 1 if planes == width else 2)
        fed = 4 * planes
        rest = (Res2Block(spatial_dims, fed, planes, 1) for _ in range(depth - 1))
        stages.append(nn.Sequential(first, *rest))
    return layers.StageEncoder(stages)


def _projection(spatial_dims: int, in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        layers.conv(spatial_dims, in_channels, out_channels, 1, bias=False),
        layers.batch_norm(spatial_dims, out_channels),
    )
