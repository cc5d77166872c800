"""Lays slices that may be tilted or unevenly spaced on one regular, orthogonal grid.

Networks need such a grid, and ITK cannot read a NIfTI mask on any other.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.geometry import Placement
from monai_superunet.io.scan import LPS_TO_RAS, check_size

SAME_POSITION = 1e-3  # mm
# Positions are rounded as they are written. This share of a step still counts as even.
_JITTER = 0.15
_MOST_LAYERS_PER_SLICE = 4


@dataclass(frozen=True)
class Grid:
    """A regular grid around a stack of slices.

    Attributes:
        affine: from its indices to RAS.
        size: along x, y and z.
        corners: the index of each slice's first pixel, which need not be whole.
    """

    affine: np.ndarray
    size: tuple[int, int, int]
    corners: np.ndarray

    def fill(self, slices: Iterable[np.ndarray]) -> np.ndarray:
        """(channels, x, y, z) values from (height, width, channels) slices in order.

        A tilted slice moves by whole pixels, so that its values and its mask stay exact.
        """
        stack = _stacked(slices, len(self.corners))
        width, height, depth = self.size
        if stack.shape[1:3] != (height, width):
            padded = np.full((len(stack), height, width, stack.shape[3]), stack.min(), stack.dtype)
            for layer, pixels, (x, y, _) in zip(padded, stack, whole(self.corners), strict=True):
                layer[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
            stack = padded
        if not np.array_equal(self.corners[:, 2], np.arange(depth)):
            between = np.interp(np.arange(depth), self.corners[:, 2], np.arange(len(stack)))
            stack = _stacked((_blend(stack, place) for place in between), depth)
        return stack.T


def grid_around(
    placements: Sequence[Placement], size: tuple[int, int], spacing: tuple[float, float] | None
) -> Grid:
    """The slices must be parallel, at distinct positions, and in order along their normal."""
    positions = np.array([placement.position for placement in placements])
    heights = (positions - positions[0]) @ placements[0].normal
    direction, heights = np.sign(heights[-1]), np.abs(heights)
    count, extent = len(heights), heights[-1]
    if np.abs(heights * (count - 1) / extent - np.arange(count)).max() <= _JITTER:
        layers = np.arange(count, dtype=float)
    else:
        finest = math.ceil(extent / np.diff(heights).min() - 1e-6)
        layers = heights / extent * min(finest, _MOST_LAYERS_PER_SLICE * count)
    affine = placements[0].affine(spacing, direction * extent / layers[-1])
    shifts = np.linalg.solve(affine[:3, :3], (positions - positions[0]).T).T[:, :2]
    if spacing is None:
        shifts[:] = 0  # millimetres cannot be turned into pixels
    first = whole(shifts).min(axis=0)
    affine[:3, 3] += affine[:3, :2] @ first
    corners = np.column_stack([shifts - first, layers])
    width, height, depth = (whole(corners).max(axis=0) + np.array([*size, 1])).tolist()
    check_size((width, height, depth), volume=True)
    return Grid(LPS_TO_RAS @ affine, (width, height, depth), corners)


def check_complete(heights: np.ndarray, numbers: Sequence[float | None], names: list[str]) -> None:
    """Tell a missing slice from a change of spacing, which goes on for more than one gap."""
    gaps = np.diff(heights)
    if len(gaps) < 2:
        return
    around = np.pad(gaps, 1)
    missing = gaps > 1.5 * np.maximum(around[:-2], around[2:])
    steps = np.diff(np.array(numbers, float))
    if (steps > 0).all() or (steps < 0).all():
        missing |= (gaps > 1.5 * gaps.min()) & (np.abs(steps) > np.abs(steps[gaps.argmin()]))
    if missing.any():
        at = int(missing.argmax())
        raise InputError(
            f"slices are missing between {names[at]} and {names[at + 1]}, which are "
            f"{gaps[at]:.3g} mm apart where others are {gaps[~missing].min():.3g} mm"
        )


def whole(indices: np.ndarray | Sequence[float]) -> np.ndarray:
    return np.floor(np.asarray(indices) + 0.5).astype(int)


def _blend(stack: np.ndarray, place: float) -> np.ndarray:
    below, share = int(place), np.float32(place % 1)
    lower, upper = stack[[below, min(below + 1, len(stack) - 1)]].astype(np.float32)
    return lower + share * (upper - lower)


def _stacked(slices: Iterable[np.ndarray], count: int) -> np.ndarray:
    """`np.stack` would hold every slice twice."""
    remaining = iter(slices)
    first = next(remaining)
    stack = np.empty((count, *first.shape), first.dtype)
    stack[0] = first
    for layer, pixels in zip(stack[1:], remaining, strict=True):
        layer[:] = pixels
    return stack
