"""The three building blocks of Super U-Net (Beeche et al. 2022)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import nn

from monai_superunet.networks.layers import Factor, conv, conv_norm_relu, norm_relu, up_conv

# Small rather than zero, so that every parameter has a gradient from the first step.
_QUIET_START = 0.01


class ResidualConvBlock(nn.Module):
    """Two 3x3 convolutions added to a convolutional shortcut, then batch norm and ReLU."""

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        shortcut_kernel: int = 3,
        thick_axes: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_norm_relu(spatial_dims, in_channels, out_channels, thick_axes=thick_axes),
            conv(spatial_dims, out_channels, out_channels, bias=False, thick_axes=thick_axes),
        )
        self.shortcut = conv(
            spatial_dims,
            in_channels,
            out_channels,
            shortcut_kernel,
            bias=False,
            thick_axes=thick_axes,
        )
        self.finish = norm_relu(spatial_dims, out_channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.finish(self.body(features) + self.shortcut(features))


class SqueezeExcitation(nn.Module):
    """Scales each channel by a gate computed from the means of all channels.

    MONAI's `ChannelSELayer` can only narrow its hidden layer; Super U-Net widens it. The gates
    start almost constant, so a network trained on patches does not lean on its window's means
    and carries over to whole images.
    """

    def __init__(self, spatial_dims: int, channels: int, *, expansion: float = 32) -> None:
        super().__init__()
        hidden = max(1, round(channels * expansion))
        self.axes = list(range(2, 2 + spatial_dims))
        self.squeeze = conv(spatial_dims, channels, hidden, 1)
        self.excite = conv(spatial_dims, hidden, channels, 1)
        with torch.no_grad():
            self.excite.weight.mul_(_QUIET_START)
        # Positive, so that the ReLU of a narrow hidden layer does not start dead.
        nn.init.constant_(self.squeeze.get_parameter("bias"), 0.5)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        means = features.mean(self.axes, keepdim=True)
        return features * self.excite(self.squeeze(means).relu()).sigmoid()


class FusionUpsampling(nn.Module):
    """Recalibrates a coarse map, doubles its size and joins it to a skip connection.

    The skip arrives already recalibrated, because the encoder passes the same map down.

    Args:
        spatial_dims: 2 or 3.
        in_channels: channels of the coarse map.
        skip_channels: channels of the skip.
        expansion: hidden width of the excitation over its input's; None leaves it out.
        upsample: a transposed convolution to `skip_channels`, or linear interpolation.
        factor: on the size, or one for each axis.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        skip_channels: int,
        *,
        expansion: float | None = 32,
        upsample: Literal["transposed", "linear"] = "transposed",
        factor: Factor = 2,
    ) -> None:
        super().__init__()
        self.recalibrate = excitation(spatial_dims, in_channels, expansion)
        if upsample == "transposed":
            self.upsample = up_conv(spatial_dims, in_channels, skip_channels, factor)
            self.out_channels = 2 * skip_channels
        elif upsample == "linear":
            mode = "bilinear" if spatial_dims == 2 else "trilinear"
            self.upsample = nn.Upsample(scale_factor=factor, mode=mode)
            self.out_channels = in_channels + skip_channels
        else:
            raise ValueError(f"upsample must be 'transposed' or 'linear', got {upsample!r}.")

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.upsample(self.recalibrate(coarse)), skip], dim=1)


class DynamicReceptiveField(nn.Module):
    """Branches of kernel 1, 3 and 5, merged and joined to the input: twice its channels come out.

    Each branch ends in a convolution dilated by its kernel size. Its outer taps start near zero,
    since on small patches they mostly see padding and would keep their random values.

    Args:
        spatial_dims: 2 or 3.
        channels: channels of the input.
        branch_depth: convolutions in a branch; the paper's text has 3 and its figure 2.
        branch_channels: filters in a branch, by default `channels`.
        thick_axes: those along which the kernels are flat, such as the axis of thick slices.
    """

    def __init__(
        self,
        spatial_dims: int,
        channels: int,
        *,
        branch_depth: int = 3,
        branch_channels: int | None = None,
        thick_axes: Sequence[int] = (),
    ) -> None:
        super().__init__()
        if branch_depth < 1:
            raise ValueError(f"branch_depth must be at least 1, got {branch_depth}.")
        inner = branch_channels or channels
        self.branches = nn.ModuleList(
            _branch(spatial_dims, [channels] + [inner] * branch_depth, kernel, thick_axes)
            for kernel in (1, 3, 5)
        )
        self.merge = conv_norm_relu(spatial_dims, 3 * inner, channels, thick_axes=thick_axes)
        self.out_channels = 2 * channels

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scales = torch.cat([branch(features) for branch in self.branches], dim=1)
        return torch.cat([self.merge(scales), features], dim=1)


def excitation(spatial_dims: int, channels: int, expansion: float | None) -> nn.Module:
    """Squeeze-excitation, or nothing where `expansion` is None."""
    if expansion is None:
        return nn.Identity()
    return SqueezeExcitation(spatial_dims, channels, expansion=expansion)


def _branch(
    spatial_dims: int, channels: list[int], kernel: int, thick_axes: Sequence[int]
) -> nn.Sequential:
    *plain, last = pairwise(channels)
    dilated = conv_norm_relu(spatial_dims, *last, kernel, dilation=kernel, thick_axes=thick_axes)
    weight = dilated.get_parameter("0.weight")
    taps = torch.full(weight.shape[2:], _QUIET_START)
    taps[tuple(side // 2 for side in taps.shape)] = 1
    with torch.no_grad():
        weight.mul_(taps)
    first = (conv_norm_relu(spatial_dims, *pair, kernel, thick_axes=thick_axes) for pair in plain)
    return nn.Sequential(*first, dilated)
