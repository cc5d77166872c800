"""Kernels and strides that follow the voxels' shape, by the rule of nnU-Net (Isensee et al. 2021).

An axis is left out of both while its spacing is at least twice the finest, so thick slices are
pooled only once the other axes have caught up with them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple


class Level(NamedTuple):
    """A resolution level: its `stride` from the one before, and the axes that kernels skip."""

    stride: tuple[int, ...]
    thick_axes: tuple[int, ...]


def plan_levels(
    spatial_dims: int, factors: Sequence[int], spacing: Sequence[float] | None = None
) -> list[Level]:
    """A level for each of `factors`. Without a `spacing`, every axis is treated alike."""
    steps = list(spacing or [1.0] * spatial_dims)
    if len(steps) != spatial_dims or min(steps) <= 0:
        raise ValueError(f"spacing must be {spatial_dims} numbers above 0, got {spacing}.")
    levels = []
    for factor in factors:
        stride = tuple(1 if axis in _thick(steps) else factor for axis in range(spatial_dims))
        steps = [step * own for step, own in zip(steps, stride, strict=True)]
        levels.append(Level(stride, _thick(steps)))
    return levels


def total_strides(levels: Sequence[Level]) -> list[int]:
    return list(map(math.prod, zip(*(level.stride for level in levels), strict=True)))


def kernel_sizes(spatial_dims: int, size: int, thick_axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 if axis in thick_axes else size for axis in range(spatial_dims))


def _thick(steps: Sequence[float]) -> tuple[int, ...]:
    return tuple(axis for axis, step in enumerate(steps) if step >= 2 * min(steps))
