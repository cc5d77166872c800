"""U-Nets whose decoder nodes see several scales at once.

The residual U-Net with full-scale skips: Huang et al. (2023). The paper gives no widths.
UNet 3+: Huang H. et al. (2020), without its classification-guided module.
"""

from itertools import pairwise

import torch
from torch import nn

from monai_superunet.networks import layers
from monai_superunet.networks.base import Logits, SegmentationNetwork
from monai_superunet.networks.blocks import ResidualConvBlock
from monai_superunet.networks.u_shaped import InceptionBlock


class FullScaleResUNet(SegmentationNetwork):
    """A residual U-Net with full-scale skips and an inception bottleneck.

    Args:
        spatial_dims: 2 or 3.
        in_channels: channels of the image.
        out_channels: channels of the logits.
        width: filters of the first of five levels.
        residual: residual blocks, or else two plain convolutions.
        full_scale: a decoder node also takes every finer encoder map, pooled.
        inception: the bottleneck is parallel 1, 3 and 5 convolutions, or else an ordinary block.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        width: int = 32,
        residual: bool = True,
        full_scale: bool = True,
        inception: bool = True,
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)

        def block(fed: int, made: int) -> nn.Module:
            if residual:
                return ResidualConvBlock(spatial_dims, fed, made, shortcut_kernel=1)
            return layers.double_conv(spatial_dims, fed, made)

        *widths, widest = layers.level_widths(width, 5)
        bottleneck = (
            InceptionBlock(spatial_dims, widths[-1], widest, pooling=False)
            if inception
            else block(widths[-1], widest)
        )
        blocks = [block(*pair) for pair in pairwise([in_channels, *widths])]
        self.encoder = layers.pooled_encoder(spatial_dims, [*blocks, bottleneck])
        self.full_scale = full_scale
        self.pool = layers.max_pool(spatial_dims)
        self.decoder = nn.ModuleList(
            block(2 * own + (sum(widths[: level + 1]) if full_scale else own), own)
            for level, own in reversed(list(enumerate(widths)))
        )
        self.head = layers.conv(spatial_dims, width, out_channels, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, features = self.encoder(self.pad(image))
        for level in range(1, len(skips)) if self.full_scale else ():
            # Pooling the level above, which holds the finer ones, pools those by 4 and 8.
            skips[level] = torch.cat([self.pool(skips[level - 1]), skips[level]], dim=1)
        for node, skip in zip(self.decoder, reversed(skips), strict=True):
            features = node(torch.cat([skip, layers.enlarge(features, 2)], dim=1))
        return self.crop(self.head(features), image)


class _FiveScaleNode(nn.Module):
    """Brings a map from each level to its own, narrows each to `width`, and fuses them."""

    def __init__(self, spatial_dims: int, level: int, channels: list[int], width: int) -> None:
        super().__init__()
        mode = "bilinear" if spatial_dims == 2 else "trilinear"
        self.branches = nn.ModuleList()
        for source, fed in enumerate(channels):
            rescale = (
                nn.Upsample(scale_factor=2.0 ** (source - level), mode=mode)
                if source > level
                else layers.max_pool(spatial_dims, 2 ** (level - source))
            )
            self.branches.append(
                nn.Sequential(rescale, layers.conv_norm_relu(spatial_dims, fed, width))
            )
        self.fuse = layers.conv_norm_relu(spatial_dims, 5 * width, 5 * width)

    def forward(self, maps: list[torch.Tensor]) -> torch.Tensor:
        scales = [branch(features) for branch, features in zip(self.branches, maps, strict=True)]
        return self.fuse(torch.cat(scales, dim=1))


class UNet3Plus(SegmentationNetwork):
    """UNet 3+: every decoder node fuses all five scales.

    With `deep_supervision`, the coarser nodes and the bottleneck have outputs too.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        width: int = 64,
        deep_supervision: bool = False,
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 16)
        channels = layers.level_widths(width, 5)
        pairs = pairwise([in_channels, *channels])
        self.encoder = layers.pooled_encoder(
            spatial_dims, [layers.double_conv(spatial_dims, *pair) for pair in pairs]
        )
        self.decoder = nn.ModuleList()
        for level in (3, 2, 1, 0):
            self.decoder.append(_FiveScaleNode(spatial_dims, level, channels, width))
            channels[level] = 5 * width
        self.heads = nn.ModuleList(
            layers.conv(spatial_dims, fed, out_channels)
            for fed in (channels if deep_supervision else channels[:1])
        )

    def forward(self, image: torch.Tensor) -> Logits:
        maps = self.encoder(self.pad(image))
        for level, node in zip((3, 2, 1, 0), self.decoder, strict=True):
            maps[level] = node(maps)  # coarser levels are now decoded, and finer ones still encoded
        main, *sides = (head(features) for head, features in zip(self.heads, maps, strict=False))
        sides = [layers.enlarge(side, 2**level) for level, side in enumerate(sides, start=1)]
        return self.supervised([main, *sides], image)
