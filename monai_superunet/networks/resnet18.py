"""The networks on a ResNet-18 encoder, which can start from ImageNet weights.

LinkNet: Chaurasia and Culurciello (2017).
Super U-Net's decoder on that encoder is not from either paper.
"""

import torch
from monai.networks.layers import Conv
from monai.networks.nets import ResNet
from torch import nn

from monai_superunet.networks import layers
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import SqueezeExcitation
from monai_superunet.networks.levels import plan_levels
from monai_superunet.networks.super_unet import SuperDecoder


class ResNet18Encoder(ResNet):
    """MONAI's ResNet-18, returning its maps at 1/2, 1/4, 1/8, 1/16 and 1/32 of the size."""

    def __init__(self, spatial_dims: int, in_channels: int, width: int) -> None:
        widths = layers.level_widths(width, 4)
        super().__init__(
            "basic",
            [2, 2, 2, 2],
            widths,
            spatial_dims,
            in_channels,
            conv1_t_stride=2,
            feed_forward=False,
            bias_downsample=False,
        )
        self.channels = [width, *widths]

    def forward(self, image: torch.Tensor) -> list[torch.Tensor]:  # type: ignore[override]
        maps = [self.act(self.bn1(self.conv1(image)))]
        features = self.maxpool(maps[0])
        for stage in (self.layer1, self.layer2, self.layer3, self.layer4):
            features = stage(features)
            maps.append(features)
        return maps


def _full_conv(spatial_dims: int, in_channels: int, out_channels: int, stride: int) -> nn.Module:
    layer = Conv[Conv.CONVTRANS, spatial_dims](
        in_channels, out_channels, 3, stride, padding=1, output_padding=stride - 1, bias=False
    )
    return nn.Sequential(layer, layers.norm_relu(spatial_dims, out_channels))


def _bottleneck(spatial_dims: int, in_channels: int, out_channels: int, stride: int) -> nn.Module:
    inner = max(in_channels // 4, min(in_channels, 4))
    return nn.Sequential(
        layers.conv_norm_relu(spatial_dims, in_channels, inner, 1),
        _full_conv(spatial_dims, inner, inner, stride),
        layers.conv_norm_relu(spatial_dims, inner, out_channels, 1),
    )


class LinkNet(SegmentationNetwork):
    """LinkNet: a ResNet-18 encoder, and bottleneck decoder blocks to which the skips are added."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 32)
        self.encoder = ResNet18Encoder(spatial_dims, in_channels, width)
        self.decoder = nn.ModuleList(
            _bottleneck(spatial_dims, 2 * skip, skip, 2) for skip in self.encoder.channels[3:0:-1]
        )
        last = max(width // 2, min(width, 8))
        self.head = nn.Sequential(
            _bottleneck(spatial_dims, width, width, 1),
            _full_conv(spatial_dims, width, last, 2),
            layers.conv_norm_relu(spatial_dims, last, last),
            layers.up_conv(spatial_dims, last, out_channels),
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        _, *skips, features = self.encoder(self.pad(image))
        for block, skip in zip(self.decoder, reversed(skips), strict=True):
            features = block(features) + skip
        return self.crop(self.head(features), image)


class SuperUNetResNet18(SegmentationNetwork):
    """Super U-Net's decoder on a ResNet-18 encoder."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 32)
        self.encoder = ResNet18Encoder(spatial_dims, in_channels, width)
        self.recalibrate = nn.ModuleList(
            SqueezeExcitation(spatial_dims, channels, expansion=2)
            for channels in self.encoder.channels[:-1]
        )
        narrowest = max(width // 4, min(width, 8))
        self.decoder = SuperDecoder(
            spatial_dims,
            self.encoder.channels,
            layers.level_widths(narrowest, 4),
            out_channels,
            expansion=2,
            receptive_field=True,
            branch_depth=2,
            branch_width=narrowest,
            upsample="transposed",
            shortcut_kernel=1,
            levels=plan_levels(spatial_dims, [2] * 5),
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        *skips, coarsest = self.encoder(self.pad(image))
        skips = [gate(skip) for gate, skip in zip(self.recalibrate, skips, strict=True)]
        return self.crop(self.decoder([*skips, coarsest]), image)
