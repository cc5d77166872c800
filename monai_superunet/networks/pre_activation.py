"""U-Nets of pre-activation residual units that downsample by stride.

ResUNet: Zhang et al. (2018), with linear upsampling and 1x1 shortcuts.
ResUNet++: Jha et al. (2019), with linear upsampling.
"""

from itertools import pairwise

import torch
from torch import nn

from monai_superunet.networks import layers
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import SqueezeExcitation


def _activated_conv(
    spatial_dims: int, in_channels: int, out_channels: int, stride: int = 1
) -> nn.Sequential:
    layer = layers.conv(spatial_dims, in_channels, out_channels, stride=stride, bias=False)
    return nn.Sequential(*layers.norm_relu(spatial_dims, in_channels), layer)


class PreActivationUnit(nn.Module):
    """Twice batch norm, ReLU and convolution, plus a shortcut. The image is not activated."""

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        stride: int = 1,
        first: bool = False,
    ) -> None:
        super().__init__()
        opening = _activated_conv(spatial_dims, in_channels, out_channels, stride)
        self.body = nn.Sequential(
            opening[-1] if first else opening,
            _activated_conv(spatial_dims, out_channels, out_channels),
        )
        self.shortcut = nn.Sequential(
            layers.conv(spatial_dims, in_channels, out_channels, 1, stride=stride, bias=False),
            layers.batch_norm(spatial_dims, out_channels),
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.body(features) + self.shortcut(features)


def _strided_units(spatial_dims: int, channels: list[int]) -> list[nn.Module]:
    return [
        PreActivationUnit(spatial_dims, *pair, stride=2 if level else 1, first=not level)
        for level, pair in enumerate(pairwise(channels))
    ]


class ResUNet(SegmentationNetwork):
    """ResUNet: pre-activation residual units, with strides in place of pooling."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 8)
        widths = layers.level_widths(width, 4)
        self.encoder = layers.StageEncoder(_strided_units(spatial_dims, [in_channels, *widths]))
        self.decoder = nn.ModuleList(
            PreActivationUnit(spatial_dims, 3 * channels, channels) for channels in widths[-2::-1]
        )
        self.head = layers.conv(spatial_dims, width, out_channels, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.pad(image))
        for unit, skip in zip(self.decoder, reversed(skips), strict=True):
            features = unit(torch.cat([layers.enlarge(features, 2), skip], dim=1))
        return self.crop(self.head(features), image)


class SummedPyramid(nn.Module):
    """Atrous spatial pyramid pooling whose branches are added, where MONAI's are joined."""

    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                layers.conv(spatial_dims, in_channels, out_channels, dilation=rate, bias=False),
                layers.batch_norm(spatial_dims, out_channels),
            )
            for rate in (1, 6, 12, 18)
        )
        self.merge = layers.conv(spatial_dims, out_channels, out_channels, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.merge(sum(branch(features) for branch in self.branches))


class _AttendingStage(nn.Module):
    """Weights the coarse map by what it and the skip show, then upsamples and joins them."""

    def __init__(self, spatial_dims: int, coarse: int, skip: int) -> None:
        super().__init__()
        self.from_skip = nn.Sequential(
            _activated_conv(spatial_dims, skip, coarse), layers.max_pool(spatial_dims)
        )
        self.from_coarse = _activated_conv(spatial_dims, coarse, coarse)
        self.attention = _activated_conv(spatial_dims, coarse, coarse)
        self.unit = nn.Sequential(
            PreActivationUnit(spatial_dims, coarse + skip, coarse // 2),
            SqueezeExcitation(spatial_dims, coarse // 2, expansion=1 / 8),
        )

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        attended = coarse * self.attention(self.from_skip(skip) + self.from_coarse(coarse))
        return self.unit(torch.cat([layers.enlarge(attended, 2), skip], dim=1))


class ResUNetPlusPlus(SegmentationNetwork):
    """ResUNet++: ResUNet with squeeze-excitation, atrous pyramids and attention."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 16
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 8)
        *widths, widest = layers.level_widths(width, 5)
        units = _strided_units(spatial_dims, [in_channels, *widths])
        self.encoder = layers.StageEncoder(
            nn.Sequential(unit, SqueezeExcitation(spatial_dims, channels, expansion=1 / 8))
            for unit, channels in zip(units, widths, strict=True)
        )
        self.bridge = SummedPyramid(spatial_dims, widths[-1], widest)
        self.decoder = nn.ModuleList(
            _AttendingStage(spatial_dims, 4 * skip, skip) for skip in widths[-2::-1]
        )
        self.head = nn.Sequential(
            SummedPyramid(spatial_dims, 2 * width, width),
            layers.conv(spatial_dims, width, out_channels, 1),
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.pad(image))
        features = self.bridge(features)
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            features = stage(features, skip)
        return self.crop(self.head(features), image)
