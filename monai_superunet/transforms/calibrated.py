"""Normalises channels whose values have units: CT's Hounsfield units and PET's uptake."""

from collections.abc import Sequence

import torch
from monai.config import KeysCollection

from monai_superunet.data.modalities import CT_OFFSET
from monai_superunet.errors import InputError, unknown
from monai_superunet.transforms.base import IntensityTransform
from monai_superunet.transforms.intensity import standardized

# A body's mean SUV is 1 by definition, and its mean in Bq/ml is in the thousands.
MOST_MEAN_SUV = 40.0


class RestoreHounsfieldd(IntensityTransform):
    """Subtracts 1024 from CT that is stored without a sign, and leaves other CT as it is.

    Such an image has no fat or air below 0, and most of its body lies near 1024.

    Args:
        keys: of the images.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return hounsfield_units(batch.float())


class NormalizeChannelsd(IntensityTransform):
    """Normalises each channel by a method of its own.

    Args:
        keys: of the images.
        methods: one for each channel. `[low, high]` clips CT to those Hounsfield units, after
            `RestoreHounsfieldd`, and maps them to -2 and 2. "suv" gives log(1 + SUV). "uptake"
            does so for PET in other units, with the body's mean uptake as 1. "standardize" is as
            `StandardizeIntensityd`.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        methods: Sequence[str | Sequence[float]],
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        for method in methods:
            if isinstance(method, str) and method not in _METHODS:
                raise unknown("normalisation", method, _METHODS)
        self.methods = methods

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        channels = zip(batch.float().split(1, dim=1), self.methods, strict=True)
        results = [
            _METHODS[method](channel) if isinstance(method, str) else _windowed(channel, *method)
            for channel, method in channels
        ]
        return torch.cat(results, dim=1)


def hounsfield_units(batch: torch.Tensor) -> torch.Tensor:
    """A batch of CT in Hounsfield units, whether or not it was stored with their offset."""
    # Far lower values pad the corners outside the scanned circle.
    negative = _mean((batch < -50) & (batch > -1500))
    # Soft tissue makes a peak here, where the values of bone only tail off.
    tissue = _mean((batch >= CT_OFFSET - 150) & (batch < CT_OFFSET + 250))
    below = _mean((batch > CT_OFFSET - 500) & (batch < CT_OFFSET - 150))
    # Dense bone can make one too, in signed CT that was clipped at 0, but muscle outweighs it.
    muscle = _mean((batch > 45) & (batch < 90))
    unsigned = (negative < 0.001) & (tissue > 0.005) & (tissue > 1.5 * below) & (tissue > muscle)
    return batch - CT_OFFSET * unsigned.float()


def _windowed(channel: torch.Tensor, low: float, high: float) -> torch.Tensor:
    return (hounsfield_units(channel).clamp(low, high) - (low + high) / 2) / ((high - low) / 4)


def _suv(channel: torch.Tensor) -> torch.Tensor:
    if (mean := float(channel.mean())) > MOST_MEAN_SUV:
        raise InputError(f"its PET has a mean of {mean:.0f}, and this bundle takes SUV")
    return (1 + channel.clamp(min=0)).log()


def _uptake(channel: torch.Tensor) -> torch.Tensor:
    channel = channel.clamp(min=0)
    body = channel > _mean(channel) / 2
    mean = _mean(channel * body) / _mean(body).clamp(min=1e-12)
    return (1 + channel / mean.clamp(min=1e-12)).log()


def _mean(values: torch.Tensor) -> torch.Tensor:
    return values.float().mean(list(range(2, values.dim())), keepdim=True)


_METHODS = {"standardize": standardized, "suv": _suv, "uptake": _uptake}
