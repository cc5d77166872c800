"""Plans a volume's spacing, patch and mirroring from its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_MOST_VOXELS = 160**3
# Large structures gain more from context and from steps than from detail.
_VOXELS_ACROSS = 6
_COARSEST_MM = 4.0


@dataclass(frozen=True)
class VolumeLabel:
    """What one label shows.

    Attributes:
        widths: roughly each foreground class's mean width in millimetres; NaN where it is absent.
        offset: of the foreground's middle from the volume's, along each axis in RAS, as a share of
            the foreground's own extent.
    """

    widths: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, classes: int, spacing: np.ndarray) -> "VolumeLabel":
        """`label` has its axes in RAS. Numbers from `classes` up are ignored pixels."""

        def counted(numbers: np.ndarray) -> np.ndarray:
            return np.bincount(numbers, minlength=classes)[1:classes]

        marked = (label > 0) & (label < classes)
        outline, offset = np.zeros(classes - 1), []
        for axis, step in enumerate(spacing):
            rows = np.moveaxis(label, axis, 0)
            changes = rows[1:] != rows[:-1]
            outline += (counted(rows[1:][changes]) + counted(rows[:-1][changes])) / step
            places = np.flatnonzero(np.moveaxis(marked, axis, 0).any(axis=(1, 2)))
            first, last = places[[0, -1]] if len(places) else (np.nan, np.nan)
            offset.append((first + last + 1 - len(rows)) / 2 / (last - first + 1))
        widths = 2.5 * counted(label[marked]) / np.where(outline, outline, np.nan)
        return cls(widths, np.array(offset))


def plan_spacing(
    spacings: Sequence[np.ndarray], extent: np.ndarray, labels: Sequence[VolumeLabel]
) -> np.ndarray:
    """The usual spacing, made coarser where the thinnest class allows or the size demands."""
    spacing = np.median(spacings, axis=0)
    widths = np.ma.median(np.ma.masked_invalid([label.widths for label in labels]), axis=0)
    if widths.count():
        spacing = np.maximum(spacing, min(widths.min() / _VOXELS_ACROSS, _COARSEST_MM))
    while (extent / spacing).prod() > _MOST_VOXELS:  # the finest axes first
        spacing = np.maximum(spacing, spacing.min() * 1.05)
    return spacing


def plan_patch(extent: np.ndarray, spacing: np.ndarray, most_voxels: int) -> list[int]:
    """As near a cube in millimetres as the volume allows."""
    patch = np.maximum(np.rint(extent / spacing / 8), 2).astype(int) * 8
    while patch.prod() > most_voxels:
        patch[np.argmax(patch * spacing * (patch > 16))] -= 8
    return patch.tolist()


def has_no_side(labels: Sequence[VolumeLabel]) -> bool:
    """Whether one class keeps to no side of any axis, as a lesion or a centred crop does.

    Then mirroring is safe. It would turn an organ such as the left kidney into another.
    """
    offsets = np.array([label.offset for label in labels if np.isfinite(label.offset).all()])
    leaning = [(side * offsets > 0.1).mean(axis=0) for side in (1, -1)]
    return len(labels[0].widths) == 1 and bool(np.max(leaning) < 0.8)
