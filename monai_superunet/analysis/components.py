"""Each class's size, connected components and longest diameter, in one pass over a mask.

It works on runs of equal pixels, so a hundred classes cost no more time or memory than one.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist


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
    first, last, values = _runs(mask.transpose(order))
    component = _join(first, last, values, np.array(mask.shape)[order])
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


def _runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first pixel, last pixel and value of each run of foreground along the last axis."""
    flat = mask.ravel()
    opens = np.ones(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=opens[1:-1])
    opens[:: mask.shape[-1]] = True
    edges = np.flatnonzero(opens)
    kept = np.flatnonzero(flat[edges[:-1]])
    first = np.stack(np.unravel_index(edges[kept], mask.shape), axis=1)
    last = first.copy()
    last[:, -1] += edges[kept + 1] - edges[kept] - 1
    return first, last, flat[edges[kept]]


def _join(first: np.ndarray, last: np.ndarray, values: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Each run's component. Runs of one class join where they touch, even at a corner."""
    # A spare place on each axis keeps the end of one row from touching the start of the next.
    strides = np.cumprod([1, *(shape[:0:-1] + 1)])[::-1]
    starts, ends = first @ strides, last @ strides
    pairs = []
    for step in product((-1, 0, 1), repeat=len(shape) - 1):
        if (shift := np.dot(step, strides[:-1])) > 0:
            low = np.searchsorted(ends, starts + shift - 1)
            counts = np.searchsorted(starts, ends + shift + 1, side="right") - low
            one = np.repeat(np.arange(len(starts)), counts)
            other = np.arange(len(one)) + (low - np.cumsum(counts) + counts)[one]
            pairs.append(np.stack([one, other])[:, values[one] == values[other]])
    one, other = np.concatenate(pairs, axis=1)
    graph = coo_matrix((np.ones(len(one), bool), (one, other)), shape=(len(starts),) * 2)
    return connected_components(graph, directed=False)[1]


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
