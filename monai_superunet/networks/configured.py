"""The baselines that MONAI ships, configured as their papers have them.

U-Net: Ronneberger et al. (2015), with padded convolutions and batch norm.
U-Net++: Zhou et al. (2018), with transposed convolutions and its four outputs supervised.
Attention U-Net: Oktay et al. (2018). MONAI's strides where the paper pools, and has one
convolution after each join where the paper has two.
nnU-Net: Isensee et al. (2021), the topology alone, without deep supervision.
"""

from collections.abc import Sequence
from typing import Any

import torch
from monai.networks import nets

from monai_superunet.networks.base import Logits, SegmentationNetwork
from monai_superunet.networks.layers import level_widths
from monai_superunet.networks.levels import kernel_sizes, plan_levels, total_strides

_AS_PUBLISHED: dict[str, Any] = {"act": "relu", "norm": "batch", "bias": False}


class _Wrapped(SegmentationNetwork):
    body: torch.nn.Module

    def forward(self, image: torch.Tensor) -> Logits:
        return self.crop(self.body(self.pad(image)), image)


class PlainUNet(_Wrapped):
    """U-Net: two convolutions a level, max pooling and up-convolutions."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        widths = [*level_widths(width, 5), width]
        self.body = nets.BasicUNet(spatial_dims, in_channels, out_channels, widths, **_AS_PUBLISHED)


class UNetPlusPlus(SegmentationNetwork):
    """U-Net++: nested, dense skips, with four supervised outputs."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 32
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        widths = [*level_widths(width, 5), width]
        self.body = nets.BasicUNetPlusPlus(
            spatial_dims, in_channels, out_channels, widths, deep_supervision=True, **_AS_PUBLISHED
        )

    def forward(self, image: torch.Tensor) -> Logits:
        return self.supervised(self.body(self.pad(image))[::-1], image)


class AttentionUNet(_Wrapped):
    """Attention U-Net: additive attention gates on the skips."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        if width < 2:
            raise ValueError("width must be at least 2, since the gates halve it.")
        self.body = nets.AttentionUnet(
            spatial_dims, in_channels, out_channels, level_widths(width, 5), strides=[2] * 4
        )


class NnUNet(_Wrapped):
    """nnU-Net's topology (MONAI's DynUNet): the strong control.

    nnU-Net chooses `levels` from the patch size: 5 for 96 pixels, and 8 for 640. Its kernels and
    strides follow the voxels' `spacing`.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        width: int = 32,
        levels: int = 5,
        spacing: Sequence[float] | None = None,
    ) -> None:
        plan = plan_levels(spatial_dims, [1] + [2] * (levels - 1), spacing)
        super().__init__(spatial_dims, in_channels, out_channels, width, total_strides(plan))
        widest = width * (16 if spatial_dims == 2 else 10)
        self.body = nets.DynUNet(
            spatial_dims,
            in_channels,
            out_channels,
            kernel_size=[kernel_sizes(spatial_dims, 3, level.thick_axes) for level in plan],
            strides=[level.stride for level in plan],
            upsample_kernel_size=[level.stride for level in plan[1:]],
            filters=[min(filters, widest) for filters in level_widths(width, levels)],
        )
