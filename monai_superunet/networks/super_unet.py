"""Super U-Net: Beeche et al., Pattern Recognition 128, 108669 (2022).

The paper leaves the excitation's width, the kind of upsampling and the depth of a branch open.
The defaults are a reading that gives its 4.2 M parameters, not the authors' code. The head
returns logits, where the paper's ends in a sigmoid.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from monai.networks.layers import Conv
from torch import nn

from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import (
    DynamicReceptiveField,
    FusionUpsampling,
    ResidualConvBlock,
    excitation,
)
from monai_superunet.networks.layers import CellAverage, conv, level_widths, max_pool, up_conv
from monai_superunet.networks.levels import Level, plan_levels, total_strides


class DecoderStage(nn.Module):
    """Fusion upsampling, a residual block, then the dynamic receptive field module."""

    def __init__(self, fuse: FusionUpsampling, refine: Sequence[nn.Module]) -> None:
        super().__init__()
        self.fuse = fuse
        self.refine = nn.Sequential(*refine)

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.refine(self.fuse(coarse, skip))


class SuperDecoder(nn.Module):
    """Super U-Net's decoder and head, for encoder maps of `channels`, finest first.

    `widths` are the filters of its stages, and `levels` those of the maps. The head undoes the
    first level's stride. See `SuperUNet` for the rest.
    """

    def __init__(
        self,
        spatial_dims: int,
        channels: Sequence[int],
        widths: Sequence[int],
        out_channels: int,
        *,
        expansion: float | None,
        receptive_field: bool,
        branch_depth: int,
        branch_width: int | None,
        upsample: Literal["transposed", "linear"],
        shortcut_kernel: int,
        levels: Sequence[Level],
        smooth: bool = False,
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        coarse = channels[-1]
        for index in reversed(range(len(widths))):
            width, thick = widths[index], levels[index].thick_axes
            fuse = FusionUpsampling(
                spatial_dims,
                coarse,
                channels[index],
                expansion=expansion,
                upsample=upsample,
                factor=levels[index + 1].stride,
            )
            refine: list[nn.Module] = [
                ResidualConvBlock(
                    spatial_dims,
                    fuse.out_channels,
                    width,
                    shortcut_kernel=shortcut_kernel,
                    thick_axes=thick,
                )
            ]
            if receptive_field:
                inner = min(width, branch_width or width)
                refine.append(
                    DynamicReceptiveField(
                        spatial_dims,
                        width,
                        branch_depth=branch_depth,
                        branch_channels=inner,
                        thick_axes=thick,
                    )
                )
            self.stages.append(DecoderStage(fuse, refine))
            coarse = 2 * width if receptive_field else width
        self.recalibrate = excitation(spatial_dims, coarse, expansion)
        cell = levels[0].stride
        self.head = (
            up_conv(spatial_dims, coarse, out_channels, cell)
            if max(cell) > 1
            else conv(spatial_dims, coarse, out_channels, 1)
        )
        self.smooth = CellAverage(cell) if smooth and max(cell) > 1 else nn.Identity()
        # Foreground is usually rare. A softmax ignores the shared offset.
        nn.init.constant_(self.head.get_parameter("bias"), -2.0)

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        features = maps[-1]
        for index, stage in enumerate(self.stages):
            features = stage(features, maps[-2 - index])
        return self.smooth(self.head(self.recalibrate(features)))


class SuperUNet(SegmentationNetwork):
    """A residual U-Net with fusion upsampling and dynamic receptive fields.

    Args:
        spatial_dims: 2 or 3.
        in_channels: channels of the image.
        out_channels: channels of the logits.
        width: filters of the first level; each further level doubles them.
        levels: resolution levels.
        fusion: whether squeeze-excitation ends each stage.
        receptive_field: whether decoder stages have the dynamic receptive field module.
        expansion: hidden width of an excitation over its input's.
        branch_depth: convolutions in each branch of that module.
        branch_width: the most filters in a branch; by default it is as wide as its stage.
        upsample: transposed convolutions or linear interpolation.
        shortcut_kernel: kernel size of the residual blocks' shortcuts.
        stem_stride: above 1, the first level works on cells of this many pixels a side, and the
            head gives every pixel of a cell its own logit. Few wide maps run much faster on a
            CPU than many narrow ones.
        smooth: whether the logits are averaged over one such cell, which keeps a checkerboard
            off the masks' edges.
        spacing: of the voxels. Along an axis of thick slices, the first levels neither pool nor
            convolve, as in nnU-Net.

    Example:
        >>> SuperUNet(2, 3, 1)(torch.zeros(2, 3, 50, 70)).shape
        torch.Size([2, 1, 50, 70])
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        width: int = 8,
        levels: int = 5,
        fusion: bool = True,
        receptive_field: bool = True,
        expansion: float = 32,
        branch_depth: int = 3,
        branch_width: int | None = None,
        upsample: Literal["transposed", "linear"] = "transposed",
        shortcut_kernel: int = 3,
        stem_stride: int = 1,
        smooth: bool = False,
        spacing: Sequence[float] | None = None,
    ) -> None:
        plan = plan_levels(spatial_dims, [stem_stride] + [2] * (levels - 1), spacing)
        super().__init__(spatial_dims, in_channels, out_channels, width, total_strides(plan))
        widths = level_widths(width, levels)
        gates = expansion if fusion else None
        self.stem: nn.Module = nn.Identity()
        if stem_stride > 1:
            cell = plan[0].stride
            self.stem = Conv[Conv.CONV, spatial_dims](in_channels, width, cell, cell)
            in_channels = width
        self.encoder = nn.ModuleList()
        for level, (fed, made) in enumerate(zip([in_channels, *widths], widths, strict=False)):
            self.encoder.append(
                nn.Sequential(
                    max_pool(spatial_dims, plan[level].stride) if level else nn.Identity(),
                    ResidualConvBlock(
                        spatial_dims,
                        fed,
                        made,
                        shortcut_kernel=shortcut_kernel,
                        thick_axes=plan[level].thick_axes,
                    ),
                    # The coarsest map is recalibrated by the fusion upsampling that reads it.
                    excitation(spatial_dims, made, gates if level < levels - 1 else None),
                )
            )
        self.decoder = SuperDecoder(
            spatial_dims,
            widths,
            widths[:-1],
            out_channels,
            expansion=gates,
            receptive_field=receptive_field,
            branch_depth=branch_depth,
            branch_width=branch_width,
            upsample=upsample,
            shortcut_kernel=shortcut_kernel,
            levels=plan,
            smooth=smooth,
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features = self.stem(self.pad(image))
        maps: list[torch.Tensor] = []
        for stage in self.encoder:
            features = stage(features)
            maps.append(features)
        return self.crop(self.decoder(maps), image)


class _Ablation(SuperUNet):
    modules_kept: tuple[bool, bool]

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, **options: Any
    ) -> None:
        fusion, field = self.modules_kept
        super().__init__(
            spatial_dims, in_channels, out_channels, fusion=fusion, receptive_field=field, **options
        )


class UNetDRF(_Ablation):
    """Super U-Net with only the dynamic receptive field module."""

    modules_kept = (False, True)


class UNetFusion(_Ablation):
    """Super U-Net with only fusion upsampling."""

    modules_kept = (True, False)


class SuperUNetPlain(_Ablation):
    """Super U-Net with neither module."""

    modules_kept = (False, False)
