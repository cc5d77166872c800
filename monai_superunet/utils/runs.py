"""A mask as runs of equal pixels, and its connected components.

On runs, a hundred classes cost no more time or memory than one.
"""

from itertools import product

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components


def runs_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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


def join_runs(
    first: np.ndarray, last: np.ndarray, values: np.ndarray, shape: np.ndarray
) -> np.ndarray:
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
