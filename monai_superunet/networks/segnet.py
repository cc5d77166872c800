"""SegNet: Badrinarayanan et al. (2017), from fresh weights rather than VGG-16's."""

from itertools import pairwise

import torch
from monai.networks.layers import Pool
from torch import nn

from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.layers import conv, conv_norm_relu

# VGG-16's stages: filters over the first stage's, and convolutions
_STAGES = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))


class SegNet(SegmentationNetwork):
    """SegNet: VGG-16 mirrored, unpooling by stored indices, with no skips."""

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, *, width: int = 64
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, width, 32)
        self.pool = Pool[Pool.MAX, spatial_dims](2, return_indices=True)
        self.unpool = nn.MaxUnpool2d(2) if spatial_dims == 2 else nn.MaxUnpool3d(2)
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        fed = in_channels
        for level, (factor, depth) in enumerate(_STAGES):
            channels = [fed] + [width * factor] * depth
            # The head is the mirror of the very first convolution.
            mirrored = channels[::-1] if level else channels[:0:-1]
            self.encoder.append(_stack(spatial_dims, channels))
            self.decoder.insert(0, _stack(spatial_dims, mirrored))
            fed = channels[-1]
        self.head = conv(spatial_dims, width, out_channels)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        features, places = self.pad(image), []
        for stage in self.encoder:
            features, indices = self.pool(stage(features))
            places.append(indices)
        for stage in self.decoder:
            features = stage(self.unpool(features, places.pop()))
        return self.crop(self.head(features), image)


def _stack(spatial_dims: int, channels: list[int]) -> nn.Module:
    return nn.Sequential(*(conv_norm_relu(spatial_dims, *pair) for pair in pairwise(channels)))
