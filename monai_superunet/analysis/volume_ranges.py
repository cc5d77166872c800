"""The modality, size and intensities of the training volumes, and how another departs from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monai_superunet.io.scan import Scan

# Not the extremes, which padding and metal set.
_PERCENTILES = (25, 50, 75, 90)
_SIZE_FACTOR = 2
_SAMPLE = 100_000


@dataclass(frozen=True)
class VolumeFacts:
    """One volume's modality, its sides in millimetres, and each channel's percentiles and span."""

    modality: str | None
    sides: np.ndarray | None
    levels: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "VolumeFacts":
        step = math.ceil((math.prod(scan.size) / _SAMPLE) ** (1 / 3))
        sample = scan.values[:, ::step, ::step, ::step].reshape(len(scan.values), -1).astype(float)
        low, *levels, high = np.percentile(np.nan_to_num(sample), (1, *_PERCENTILES, 99), axis=1)
        sides = np.multiply(scan.size, scan.spacing) if scan.spacing else None
        return cls(scan.modality, sides, np.transpose(levels), high - low)


@dataclass(frozen=True)
class VolumeRanges:
    """What is usual. A list is empty where the training volumes say nothing.

    Attributes:
        modalities: DICOM's codes.
        sides: the least and the most millimetres of the shortest, middle and longest side.
        levels: for each channel, the least and the most that each percentile may be.
    """

    modalities: list[str]
    sides: list[list[float]]
    levels: list[list[list[float]]]

    @classmethod
    def fit(cls, volumes: Sequence[VolumeFacts], calibrated: Sequence[bool]) -> "VolumeRanges":
        """`calibrated` says of each channel whether its scale of values reaches the network."""
        known = [volume.modality for volume in volumes if volume.modality]
        sides = [np.sort(volume.sides) for volume in volumes if volume.sides is not None]
        levels = np.array([volume.levels for volume in volumes])
        span = np.median([volume.spans for volume in volumes], axis=0)
        # A few cases understate the range.
        margin = np.maximum(span[:, None] / 4, np.ptp(levels, axis=0) / 2) * (1 + 2 / len(volumes))
        limits = np.stack([levels.min(axis=0) - margin, levels.max(axis=0) + margin], axis=1)
        return cls(
            sorted(set(known)) if len(known) == len(volumes) else [],
            [np.min(sides, axis=0).tolist(), np.max(sides, axis=0).tolist()] if sides else [],
            [pair.tolist() if kept else [] for pair, kept in zip(limits, calibrated, strict=False)],
        )

    def departures(self, volume: VolumeFacts) -> Iterator[str]:
        """A sentence for each."""
        if volume.modality and self.modalities and volume.modality not in self.modalities:
            trained = " and ".join(self.modalities)
            yield f"The scan is {volume.modality}, and the training scans are {trained}."
        if volume.sides is not None and self.sides:
            sides, (least, most) = np.sort(volume.sides), np.array(self.sides)
            if (sides > most * _SIZE_FACTOR).any():
                yield f"The scan covers {_mm(sides)}, and the training scans at most {_mm(most)}."
            elif (sides < least / _SIZE_FACTOR).any():
                yield f"The scan covers {_mm(sides)}, and the training scans at least {_mm(least)}."
        for channel, (levels, limits) in enumerate(zip(volume.levels, self.levels, strict=False)):
            if limits and ((high := (levels > limits[1]).any()) or (levels < limits[0]).any()):
                whose = f"Channel {channel + 1}'s" if len(self.levels) > 1 else "The scan's"
                yield (
                    f"{whose} values are far {'higher' if high else 'lower'} than the training "
                    "scans'. Check their unit and offset."
                )


def _mm(sides: np.ndarray) -> str:
    return "×".join(f"{side:.2g}" if side < 10 else f"{side:.0f}" for side in sides) + " mm"
