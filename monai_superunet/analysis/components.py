"""Each class's size, connected components and longest diameter, in one pass over a mask."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist

from monai_superunet.utils.runs import join_runs, runs_of


@dataclass(frozen=True)
class Extent:
    """A class's pixel count, its components, and the longest diameter of any one of them."""

    count: int = 0
    components: int = 0
    longest_diameter: float = 0.0


def class_extents(mask: np.ndarray, axes: np.ndarray) -> dict[int, Extent]:
    """By the value of each foreground class in `mask`. Row i of `axes` is a step along axis i."""
    if not mask.any():
        return {}
    order = np.argsort(np.abs(mask.strides))[::-1]
    first, last, values = runs_of(mask.transpose(order))
    component = join_runs(first, last, values, np.array(mask.shape)[order])
    grouped = np.argsort(component, kind="stable")
    first, last, values = first[grouped], last[grouped], values[grouped]
    bounds = np.concatenate([[0], np.cumsum(np.bincount(component))])
    starts, axes = bounds[:-1], axes[order]
    sizes = np.add.reduceat(last[:, -1] - first[:, -1] + 1, starts)
    boxes = np.maximum.reduceat(last, starts) - np.minimum.reduceat(first, starts)
    diagonals = [boxes * (1, *signs) @ axes for signs in product((1, -1), repeat=mask.ndim - 1)]
    limits = np.max([_across(diagonal, axes) for diagonal in diagonals], axis=0)

    extents, classes = {}, values[starts]
    for value in np.unique(classes):
        own, longest = np.flatnonzero(classes == value), 0.0
        for index in own[np.argsort(-limits[own])]:
            if limits[index] <= longest * (1 + 1e-9):
                break
            runs = slice(bounds[index], bounds[index + 1])
            longest = max(longest, _diameter(np.concatenate([first[runs], last[runs]]), axes))
        extents[int(value)] = Extent(int(sizes[own].sum()), len(own), longest)
    return extents


def _across(gaps: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """From the gaps between pixels' centres, the distances between their farthest faces."""
    return np.max([np.linalg.norm(gaps + step, axis=1) for step in (*axes, *-axes)], axis=0)


def _diameter(pixels: np.ndarray, axes: np.ndarray) -> float:
    if len(pixels) > 64:
        try:
            hull = ConvexHull(pixels)
        except QhullError:  # they lie on one line or plane
            hull = ConvexHull(pixels, qhull_options="QJ")
        pixels = pixels[hull.vertices]
    points = pixels @ axes
    blocks = np.array_split(points, len(points) // 512 + 1)
    return max(float(cdist(block + step, points).max()) for block in blocks for step in axes)
