"""Brings an image to the channels and the brightness that a network takes."""

import torch
from monai.config import KeysCollection

from monai_superunet.errors import InputError
from monai_superunet.transforms.base import IntensityTransform

_LUMA = (0.299, 0.587, 0.114)


class MatchChannelsd(IntensityTransform):
    """Turns a grey picture into colour or a colour one into grey, and refuses other mismatches.

    Args:
        keys: of the images.
        channels: that the network takes.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self, keys: KeysCollection, channels: int, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.channels = channels

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return match_channels(batch.float(), self.channels)


class StandardizeIntensityd(IntensityTransform):
    """Subtracts an image's mean and divides by its standard deviation.

    A picture's channels are taken together, which keeps its colour, and a volume's one by one.
    Unlike MONAI's `NormalizeIntensityd` it exports to ONNX, and it does not amplify the noise of a
    blank image: the deviation is at least a thousandth of the largest value.

    Args:
        keys: of the images.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return standardized(batch.float())


def standardized(batch: torch.Tensor) -> torch.Tensor:
    axes = [1, 2, 3] if batch.dim() == 4 else [2, 3, 4]
    centred = batch - batch.mean(axes, keepdim=True)
    floor = 1e-3 * batch.abs().amax(axes, keepdim=True) + 1e-12
    return centred / torch.maximum(centred.square().mean(axes, keepdim=True).sqrt(), floor)


def match_channels(batch: torch.Tensor, channels: int) -> torch.Tensor:
    found = batch.shape[1]
    if found == channels:
        return batch
    if found == 1 and batch.dim() == 4:
        return batch.repeat(1, channels, 1, 1)
    if (found, channels) == (3, 1) and batch.dim() == 4:
        return (batch * batch.new_tensor(_LUMA).view(1, 3, 1, 1)).sum(dim=1, keepdim=True)
    raise InputError(f"it has {found} channels, and the network takes {channels}")
