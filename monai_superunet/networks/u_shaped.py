"""U-Nets that differ in their block, and in whether their skips are gated.

Inception U-Net: after Punn and Agarwal (2020), with max pooling where they mix in spectral pooling.
R2U-Net: Alom et al. (2018), with a batch norm for each recurrent step.
Attention residual U-Net: no paper defines it; residual blocks with Oktay et al.'s gates.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from monai.networks.layers import Pool
from monai.networks.nets.attentionunet import AttentionBlock
from torch import nn

from monai_superunet.networks import layers
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import ResidualConvBlock

Block = Callable[[int, int, int], nn.Module]


class InceptionBlock(nn.Sequential):
    """Parallel 1, 3 and 5 convolutions and, optionally, pooling; merged by a 1x1 convolution."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, pooling: bool = True
    ) -> None:
        inner = max(1, out_channels // 2)
        branch = partial(layers.conv_norm_relu, spatial_dims, in_channels, inner)
        branches = [branch(kernel) for kernel in (1, 3, 5)]
        if pooling:
            branches.append(nn.Sequential(Pool[Pool.MAX, spatial_dims](3, 1, 1), branch(1)))
        merge = layers.conv_norm_relu(spatial_dims, inner * len(branches), out_channels, 1)
        super().__init__(layers.Parallel(*branches), merge)


class RecurrentConv(nn.Module):
    """One convolution applied to the input, then `steps` times to the input plus its last result.

    Each step has its own batch norm: a shared one would mix their statistics, and fail in
    evaluation mode.
    """

    def __init__(self, spatial_dims: int, channels: int, steps: int = 2) -> None:
        super().__init__()
        self.conv = layers.conv(spatial_dims, channels, channels, bias=False)
        self.norms = nn.ModuleList(
            layers.norm_relu(spatial_dims, channels) for _ in range(steps + 1)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        first, *later = self.norms
        state = first(self.conv(features))
        for norm in later:
            state = norm(self.conv(features + state))
        return state


class RecurrentResidualBlock(nn.Module):
    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.project = layers.conv(spatial_dims, in_channels, out_channels, 1)
        self.body = nn.Sequential(*(RecurrentConv(spatial_dims, out_channels) for _ in range(2)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.project(features)
        return features + self.body(features)


class _UpStage(nn.Module):
    def __init__(self, spatial_dims: int, channels: int, block: Block, gated: bool) -> None:
        super().__init__()
        self.reduce = layers.conv_norm_relu(spatial_dims, 2 * channels, channels)
        inner = max(1, channels // 2)
        self.gate = AttentionBlock(spatial_dims, inner, channels, channels) if gated else None
        self.block = block(spatial_dims, 2 * channels, channels)

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        features = self.reduce(layers.enlarge(coarse, 2))
        skip = skip if self.gate is None else self.gate(features, skip)
        return self.block(torch.cat([skip, features], dim=1))


class _UShaped(SegmentationNetwork):
    block: Block
    gated = False

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        widths, block = layers.level_widths(width, 5), type(self).block
        blocks = [block(spatial_dims, *pair) for pair in pairwise([in_channels, *widths])]
        self.encoder = layers.pooled_encoder(spatial_dims, blocks)
        self.decoder = nn.ModuleList(
            _UpStage(spatial_dims, channels, block, self.gated) for channels in widths[-2::-1]
        )
        self.head = layers.conv(spatial_dims, width, out_channels, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.pad(image))
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            features = stage(features, skip)
        return self.crop(self.head(features), image)


class InceptionUNet(_UShaped):
    """Inception U-Net: parallel 1, 3, 5 and pooling branches at every level."""

    block = InceptionBlock


class R2UNet(_UShaped):
    """R2U-Net: recurrent convolutions with shared weights, in residual units."""

    block = RecurrentResidualBlock


class AttentionResUNet(_UShaped):
    """Attention residual U-Net: residual blocks, and attention gates on the skips."""

    block = staticmethod(partial(ResidualConvBlock, shortcut_kernel=1))
    gated = True
