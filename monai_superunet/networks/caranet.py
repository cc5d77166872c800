"""CaraNet: Lou et al. (2022), from fresh weights.

The feature pyramid uses square kernels with ReLU, where the paper factorises them and uses PReLU.
With several classes, reverse attention is the background's probability. The finest output is at
1/8 of the size, so thin structures are beyond it.
"""

from itertools import accumulate

import torch
from torch import nn

from monai_superunet.networks import layers
from monai_superunet.networks.base import Logits, SegmentationNetwork
from monai_superunet.networks.res2net import res2net101


class PartialDecoder(nn.Module):
    """A coarse map from the three deepest levels, each multiplied by those below it."""

    def __init__(self, spatial_dims: int, channels: int, out_channels: int) -> None:
        super().__init__()

        def block(factor: int) -> nn.Module:
            return layers.conv_norm_relu(spatial_dims, factor * channels, factor * channels)

        self.lifts = nn.ModuleList([block(1), block(1), block(1), block(1), block(2)])
        self.join = block(2)
        self.finish = nn.Sequential(
            block(3), block(3), layers.conv(spatial_dims, 3 * channels, out_channels, 1)
        )

    def forward(self, fine: torch.Tensor, middle: torch.Tensor, deep: torch.Tensor) -> torch.Tensor:
        def lifted(index: int, features: torch.Tensor, factor: int = 2) -> torch.Tensor:
            return self.lifts[index](layers.enlarge(features, factor))

        fine = fine * lifted(0, middle) * lifted(1, deep, 4)
        joined = self.join(torch.cat([middle * lifted(2, deep), lifted(3, deep)], dim=1))
        return self.finish(torch.cat([fine, lifted(4, joined)], dim=1))


class ChannelwisePyramid(nn.Module):
    """Four chains of dilated convolutions, summed from the narrowest up, added to the input."""

    def __init__(self, spatial_dims: int, channels: int) -> None:
        super().__init__()
        quarter, step = max(2, channels // 4), max(1, channels // 16)
        self.narrow = layers.conv_norm_relu(spatial_dims, channels, quarter)
        self.chains = nn.ModuleList(
            layers.StageEncoder(
                layers.conv_norm_relu(spatial_dims, fed, made, dilation=rate)
                for fed, made in ((quarter, step), (step, step), (step, 2 * step))
            )
            for rate in (1, 3, 5, 9)
        )
        self.merge = layers.conv(spatial_dims, 16 * step, channels, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        narrow = self.narrow(features)
        chains = (torch.cat(chain(narrow), dim=1) for chain in self.chains)
        return features + self.merge(torch.cat(list(accumulate(chains)), dim=1))


class AxialAttention(nn.Module):
    """Self-attention among the positions along one axis, with a sigmoid in place of softmax."""

    def __init__(self, spatial_dims: int, channels: int, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.query, self.key = (
            layers.conv(spatial_dims, channels, max(1, channels // 8), 1) for _ in range(2)
        )
        self.value = layers.conv(spatial_dims, channels, channels, 1)
        self.gain = nn.Parameter(torch.full((1,), 0.1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        along = features.transpose(1, self.axis)
        query, key, value = (
            layer(features).transpose(1, self.axis).flatten(2)
            for layer in (self.query, self.key, self.value)
        )
        # Means rather than sums, so that patches and whole images give the same scale.
        weights = (query @ key.transpose(1, 2) / query.shape[2]).sigmoid()
        mixed = (weights @ value / value.shape[1]).reshape(along.shape)
        return features + self.gain * mixed.transpose(1, self.axis)


class ReverseAttention(nn.Module):
    """Corrects the previous map from the features that lie where it sees background."""

    def __init__(self, spatial_dims: int, channels: int, out_channels: int) -> None:
        super().__init__()
        self.context = nn.Sequential(
            ChannelwisePyramid(spatial_dims, channels),
            layers.conv_norm_relu(spatial_dims, channels, channels),
            *(AxialAttention(spatial_dims, channels, 2 + axis) for axis in range(spatial_dims)),
        )
        self.correct = nn.Sequential(
            layers.double_conv(spatial_dims, channels, channels),
            layers.conv(spatial_dims, channels, out_channels),
        )

    def forward(self, features: torch.Tensor, previous: torch.Tensor) -> torch.Tensor:
        several = self.correct[-1].out_channels != 1
        background = previous.softmax(dim=1)[:, :1] if several else 1 - previous.sigmoid()
        return previous + self.correct(self.context(features) * background)


class CaraNet(SegmentationNetwork):
    """CaraNet: Res2Net-101, a partial decoder and axial reverse attention; four outputs."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 32)
        channels = max(width // 2, min(width, 8))
        self.encoder = res2net101(spatial_dims, in_channels, width)
        self.narrow = nn.ModuleList(
            layers.conv_norm_relu(spatial_dims, factor * width, channels) for factor in (8, 16, 32)
        )
        self.coarse = PartialDecoder(spatial_dims, channels, out_channels)
        self.refine = nn.ModuleList(
            ReverseAttention(spatial_dims, channels, out_channels) for _ in range(3)
        )

    def forward(self, image: torch.Tensor) -> Logits:
        deepest = self.encoder(self.pad(image))[2:]
        maps = [narrow(features) for narrow, features in zip(self.narrow, deepest, strict=True)]
        logits = self.coarse(*maps)
        outputs = [layers.enlarge(logits, 8)]
        steps = zip(self.refine, reversed(maps), (0.25, 2, 2), (32, 16, 8), strict=True)
        for refine, features, to_level, to_image in steps:
            logits = refine(features, layers.enlarge(logits, to_level))
            outputs.insert(0, layers.enlarge(logits, to_image))
        return self.supervised(outputs, image)
