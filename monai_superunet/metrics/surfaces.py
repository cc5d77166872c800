"""Distances between the surfaces of two masks.

The surfaces and the scores are those of MONAI's `compute_hausdorff_distance` and
`compute_surface_dice`. Those take each class in a pass of its own over the image, and here one pass
finds every class's surface.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, spatial

# With more of their box on the surfaces than this, a distance transform is faster than a tree.
_DENSE = 0.1


def surfaces(classes: np.ndarray) -> dict[int, np.ndarray]:
    """For each foreground class, the coordinates of its pixels that lie on its surface.

    Those share a face with another class, the background or the edge of the image.
    """
    if classes.flags.f_contiguous and not classes.flags.c_contiguous:
        return {value: points[:, ::-1] for value, points in surfaces(classes.T).items()}
    edge = np.zeros(classes.shape, bool)
    for axis in range(classes.ndim):
        along, marked = np.moveaxis(classes, axis, 0), np.moveaxis(edge, axis, 0)
        change = along[1:] != along[:-1]
        marked[1:] |= change
        marked[:-1] |= change
        marked[[0, -1]] = True
    places = np.flatnonzero(np.logical_and(edge, classes, out=edge))
    owners = classes.ravel()[places]
    values, counts = np.unique(owners, return_counts=True)
    groups = np.split(places[np.argsort(owners, kind="stable")], counts.cumsum())
    return {
        int(value): np.stack(np.unravel_index(group, classes.shape), axis=1).astype(np.int32)
        for value, group in zip(values, groups, strict=False)
    }


def surface_scores(
    found: np.ndarray, true: np.ndarray, spacing: Sequence[float], tolerance: float
) -> dict[str, float]:
    """HD95, and surface Dice (Nikolov et al. 2021), from two of `surfaces`' results."""
    both_ways = [_distances(found, true, spacing), _distances(true, found, spacing)]
    # The margin keeps a step of exactly one tolerance inside it, despite rounding.
    near = np.concatenate(both_ways) <= tolerance * (1 + 1e-6)
    return {
        "hd95": float(max(np.percentile(distances, 95) for distances in both_ways)),
        "surface_dice": float(near.mean()),
    }


def _distances(points: np.ndarray, targets: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    start = np.minimum(points.min(axis=0), targets.min(axis=0))
    points, targets = points - start, targets - start
    size = (np.maximum(points.max(axis=0), targets.max(axis=0)) + 1).tolist()
    if len(points) + len(targets) < _DENSE * math.prod(size):
        # Cells that are not shrunk to their points are far faster to search from a distance.
        tree = spatial.KDTree(targets * spacing, 32, compact_nodes=False, balanced_tree=False)
        return tree.query(points * spacing)[0]
    elsewhere = np.ones(size, bool)
    elsewhere[tuple(targets.T)] = False
    nearest = ndimage.distance_transform_edt(
        elsewhere, spacing, return_distances=False, return_indices=True
    )
    return np.linalg.norm((nearest[(slice(None), *points.T)].T - points) * spacing, axis=1)
