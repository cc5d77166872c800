"""Turns planar contours into pixels and back. Points are (x, y) in pixels, centres at integers."""

from collections.abc import Iterable

import numpy as np


def fill(contours: Iterable[np.ndarray], size: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie inside an odd number of contours, so holes stay open."""
    crossings = np.zeros((size[0] + 1, size[1]), np.uint8)
    for start in contours:
        end = np.roll(start, -1, axis=0)
        # An edge crosses the rows from its lower end up to, but not at, its upper end.
        rows = np.sort(np.ceil([start[:, 1], end[:, 1]]).clip(0, size[1]).astype(int), axis=0)
        counts = rows[1] - rows[0]
        edges = np.repeat(np.arange(len(start)), counts)
        y = rows[0, edges] + np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]
        (x0, y0), (x1, y1) = start[edges].T, end[edges].T
        x = np.ceil(x0 + (y - y0) / (y1 - y0) * (x1 - x0)).clip(0, size[0]).astype(int)
        np.bitwise_xor.at(crossings, (x, y), 1)
    return np.bitwise_xor.accumulate(crossings[:-1], axis=0).astype(bool)


def trace(region: np.ndarray) -> list[np.ndarray]:
    """One closed contour for each connected part, running between its pixels and the background.

    A hole is joined to the outline by a channel of no width: DICOM's keyhole technique. Viewers
    disagree on whether a separate contour inside another is a hole.
    """
    from skimage.measure import find_contours

    padded = np.pad(region, 1)
    loops = [list(map(tuple, loop[:-1].tolist())) for loop in find_contours(padded, 0.5)]
    owners = {point: index for index, loop in enumerate(loops) for point in loop}
    # From the right, so that a hole has taken in its neighbours before it joins the next.
    for index in sorted(range(len(loops)), key=lambda index: min(loops[index]), reverse=True):
        loop = loops[index]
        x, y = first = min(loop)
        column = padded[: int(x) + 1, int(y)]
        if column[-1]:  # the region lies to the left of this loop, so it is a hole
            exit_ = (float(np.flatnonzero(~column)[-1]) + 0.5, y)
            parent, start = loops[owners[exit_]], loop.index(first)
            at = parent.index(exit_)
            parent[at:at] = [exit_, *loop[start:], *loop[:start], first]
            loops[index] = []
    return [_corners(np.array(loop)) - 1 for loop in loops if loop]


def _corners(points: np.ndarray) -> np.ndarray:
    before, after = points - np.roll(points, 1, axis=0), np.roll(points, -1, axis=0) - points
    return points[(before != after).any(axis=1)]
