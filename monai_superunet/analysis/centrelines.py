"""Smooth centrelines from a skeleton, whose staircase of pixels is up to 8% too long."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from monai_superunet.analysis.skeleton import Skeleton

# Half the smoothing window, in points: this many, and this many more for each pixel of radius.
_WINDOW = (1.5, 0.3)
# Thinning may hook an end towards a corner, so this many radii of it are drawn afresh.
_HOOK = 0.2
# From the centre of an end, a corner is 1.41 radii away if it is square, and 1 if it is round.
_ROUND, _SQUARE = 1.15, 1.25
_FAN = np.exp(1j * np.radians([[30, 37, 45, 53, 60], [-30, -37, -45, -53, -60]]))


@dataclass(frozen=True)
class Centrelines:
    """Lengths are in the unit of the pixel's size, and a point is the complex number x + iy.

    Attributes:
        segments: (n, 2), the two ends of each short straight piece.
        arcs: the length of each branch.
        chords: the distance between each branch's ends.
        caps: the area of the rounded ends, which lies beyond the centrelines.
    """

    segments: np.ndarray
    arcs: np.ndarray
    chords: np.ndarray
    caps: float


def trace_centrelines(
    skeleton: Skeleton, structure: np.ndarray, spacing: np.ndarray
) -> Centrelines:
    """`skeleton` is that of `structure`, and has at least one branch."""
    walls, pixel = _Walls(structure, spacing), np.sqrt(spacing.prod())
    order, counts = _unhooked(skeleton, pixel)
    owner, place = _places(counts)
    radii = skeleton.radii[order]
    in_pixels = np.bincount(owner, radii) / counts / pixel
    ends = np.stack([counts.cumsum() - counts, counts.cumsum() - 1], axis=1)
    # The window narrows towards a branch's ends, which therefore stay where they are.
    room = np.minimum(place, counts[owner] - 1 - place)
    window = np.minimum((_WINDOW[0] + _WINDOW[1] * in_pixels)[owner], room)
    points = _smooth(skeleton.points[order] @ (1, 1j), window)

    # Thinning cuts corners, so each point moves to the middle between the two walls.
    index, span = np.arange(len(points)), np.rint(2 + in_pixels / 2).astype(int)[owner]
    behind, ahead = (np.clip(index + sign * span, *ends[owner].T) for sign in (-1, 1))
    normals = 1j * _unit(points[ahead] - points[behind])
    limit = 1.5 * radii + pixel
    left, right = (walls.distance(points, sign * normals, limit, 12) for sign in (1, -1))
    walled = np.maximum(left, right) < limit  # not so at the mouth of another branch
    walled[ends[~skeleton.free]] = False
    points = _smooth(points + walled * normals * (left - right) / 2, window)
    radii = np.where(walled, (left + right) / 2, radii)

    branch, side = np.nonzero(skeleton.free)
    last, inward = ends[branch, side], 1 - 2 * side
    back = last + inward * np.minimum(np.rint(2 + in_pixels), counts - 1).astype(int)[branch]
    radius = np.mean([radii[at] for at in np.linspace(last, back, 6).round().astype(int)], axis=0)
    heading = _unit(points[last] - points[back])
    reach, rounding = _end(walls, points[last], heading, radius, pixel)
    tips = points[ends]
    tips[branch, side] += reach * heading

    within = np.flatnonzero(np.diff(owner) == 0)
    starts = points[np.concatenate([within, last])]
    stops = np.concatenate([points[within + 1], tips[branch, side]])
    arcs = np.bincount(np.concatenate([owner[within], branch]), np.abs(stops - starts))
    caps = float(np.pi / 2 * rounding @ radius)
    return Centrelines(np.stack([starts, stops], 1), arcs, np.abs(tips[:, 1] - tips[:, 0]), caps)


@dataclass(frozen=True)
class _Walls:
    structure: np.ndarray
    spacing: np.ndarray

    def distance(
        self, starts: np.ndarray, heading: np.ndarray, limit: np.ndarray, samples: int = 32
    ) -> np.ndarray:
        """How far each ray goes before it leaves the structure; `limit` where it does not."""
        step = heading * limit / samples
        inside, taken = np.ones(step.shape, bool), np.zeros(step.shape, np.uint8)
        height, flat = self.structure.shape[1], self.structure.ravel()
        x, y = starts.real / self.spacing[0] + 0.5, starts.imag / self.spacing[1] + 0.5
        dx, dy = step.real / self.spacing[0], step.imag / self.spacing[1]
        for along in np.arange(samples) + 0.5:
            at = (x + along * dx).astype(int) * height + (y + along * dy).astype(int)
            inside &= flat.take(at, mode="clip")
            taken += inside
        return limit * (taken / samples)


def _unhooked(skeleton: Skeleton, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """The branches' points laid end to end, without their free tips, and how many each has."""
    counts = np.array([len(branch) for branch in skeleton.branches])
    order = np.fromiter(chain.from_iterable(skeleton.branches), int)
    owner, place = _places(counts)
    in_pixels = np.bincount(owner, skeleton.radii[order]) / counts / pixel
    narrow = skeleton.radii[order] < 0.8 * pixel * in_pixels[owner]
    kept = np.ones(len(order), bool)
    for free, depth in zip(skeleton.free.T, (place, counts[owner] - 1 - place), strict=True):
        hook = np.bincount(owner, narrow & (depth < 2 * in_pixels[owner]))
        cut = np.minimum(np.rint(hook + _HOOK * in_pixels), (counts - 2) // 3) * free
        kept &= depth >= cut[owner]
    return order[kept], np.bincount(owner[kept])


def _end(
    walls: _Walls, starts: np.ndarray, heading: np.ndarray, radius: np.ndarray, pixel: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far each centreline goes on, and how far its rounded end bulges beyond that.

    It goes up to a square end, and to the centre of a round one.
    """
    tip = walls.distance(starts, heading, 6 * radius + 2 * pixel, 64)
    centres = starts + (tip - radius).clip(min=0) * heading
    corners = (
        walls.distance(centres, _FAN[..., None] * heading, 2 * radius).max(axis=1).mean(axis=0)
    )
    rounding = np.minimum(radius, tip) * np.interp(corners / radius, (_ROUND, _SQUARE), (1, 0))
    return tip - rounding, rounding


def _places(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For branches laid end to end, each point's branch and its place along it."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (counts.cumsum() - counts)[owner]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(vectors))


def _smooth(points: np.ndarray, half: np.ndarray) -> np.ndarray:
    index, edges = np.arange(len(points)), np.arange(len(points) + 1)

    def average(values: np.ndarray) -> np.ndarray:
        total = np.concatenate([[0], values.cumsum()])
        upper, lower = (np.interp(at, edges, total) for at in (index + half + 1, index - half))
        return (upper - lower) / (2 * half + 1)

    blurred = average(average(points))
    # Averaging pulls a bend inwards. Adding back the smoothed residue undoes that.
    return blurred + average(average(points - blurred))
