"""The measures of a thin structure in a picture, such as a tree of vessels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from monai_superunet.analysis.centrelines import trace_centrelines
from monai_superunet.analysis.skeleton import find_skeleton, mean_radius

# Boxes across the structure. Sizes in pixels would make the result depend on the camera.
_BOXES = np.array([64, 32, 16, 8, 4])
_GRIDS = 8
_ENOUGH_PIXELS = 1_000_000
# The area, in square radii, under which a hole is a flaw in the mask.
_PINHOLE = 2
# Arc over chord from which a branch is a loop: one that lies alone, and one that meets another.
_OPEN_LOOP, _JOINED_LOOP = 20, 3


def measure_vessels(structure: np.ndarray, spacing: Sequence[float]) -> dict[str, Any]:
    """Length, calibre, tortuosity, fractal dimension and branch points; None where undefined."""
    measures: dict[str, Any] = dict.fromkeys(["calibre", "tortuosity", "fractal_dimension"])
    measures |= {"length": 0.0, "branch_points": 0}
    if not structure.any():
        return measures
    area = np.count_nonzero(structure) * math.prod(spacing)
    structure, steps = _reduced(*_standard_pose(structure, np.array(spacing, float)))
    structure = _without_pinholes(np.ascontiguousarray(np.pad(structure, 1)))
    skeleton = find_skeleton(structure, steps)
    if not skeleton.branches:
        return measures
    lines = trace_centrelines(skeleton, structure, steps)
    length = float(lines.arcs.sum())
    if length < steps.min():  # a dot has no centreline
        return measures
    measures |= {
        "length": length,
        "calibre": float(area - min(lines.caps, area / 2)) / length,
        "fractal_dimension": _box_dimension(lines.segments),
        "branch_points": skeleton.branch_points,
    }
    # A loop that all but closes has a ratio without bound, which would swamp the mean.
    most = np.where(skeleton.free.all(axis=1), _OPEN_LOOP, _JOINED_LOOP) * lines.chords
    if (spanning := ~skeleton.closed & (lines.arcs < most)).any():
        arcs, chords = lines.arcs[spanning], lines.chords[spanning]
        measures["tortuosity"] = max(1.0, float(np.average(arcs / chords, weights=arcs)))
    return measures


def _standard_pose(structure: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cropped, and turned and mirrored by its own shape.

    Thinning favours some directions, so a quarter turn would otherwise alter the results.
    """
    profiles = [structure.view(np.uint8).sum(axis=axis, dtype=np.int32) for axis in (1, 0)]
    poses = []
    for axis, profile in enumerate(profiles):
        used = np.flatnonzero(profile)
        counts = profile[used[0] : used[-1] + 1].tolist()
        structure = structure[(slice(None),) * axis + (slice(used[0], used[-1] + 1),)]
        structure = np.flip(structure, axis) if counts < counts[::-1] else structure
        poses.append(max(counts, counts[::-1]))
    if poses[0] < poses[1]:
        structure, spacing = structure.T, spacing[::-1]
    return structure, spacing


def _reduced(structure: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A large picture of wide vessels on a coarser grid, where no line is lost or broken."""
    factor = round(math.sqrt(structure.size / _ENOUGH_PIXELS))
    if factor < 2 or (factor := min(factor, int(mean_radius(structure) / 1.5))) < 2:
        return structure, spacing
    for _ in range(2):
        coarse = structure[::factor].copy(order="K")
        for offset in range(1, factor):
            rows = structure[offset::factor]
            coarse[: len(rows)] |= rows
        structure = coarse.T
    return structure, spacing * factor


def _without_pinholes(structure: np.ndarray) -> np.ndarray:
    """A hole far narrower than the structure would split its centreline in two."""
    gaps, _ = ndimage.label(~structure)
    tiny = np.bincount(gaps.ravel()) < _PINHOLE * mean_radius(structure) ** 2
    tiny[:2] = True, False  # the structure itself, and what surrounds it
    return tiny.take(gaps) if tiny[2:].any() else structure


def _box_dimension(segments: np.ndarray) -> float:
    """The slope of log(boxes that hold some centreline) against log(boxes across)."""
    starts, ends = segments.T
    turns = np.exp(0.5j * np.pi * np.arange(_GRIDS) / _GRIDS)
    turned = segments.ravel() * turns[:, None]
    span = max(np.ptp(part, axis=1).max() for part in (turned.real, turned.imag))
    side = 1.001 * span / _BOXES[0]
    # Points a quarter of the smallest box apart, so that few boxes are crossed unseen.
    travelled = np.concatenate([[0], np.abs(ends - starts).cumsum()])
    places = np.interp(np.arange(0, travelled[-1], side / 4), travelled, np.arange(len(travelled)))
    index = places.astype(int).clip(max=len(starts) - 1)
    points = starts[index] + (places - index) * (ends - starts)[index]

    grids = np.zeros((_GRIDS, _BOXES[0], _BOXES[0]), bool)
    for grid, seen in zip(grids, points * turns[:, None], strict=True):
        grid[tuple(((part - part.min()) / side).astype(int) for part in (seen.real, seen.imag))] = 1
    counts = []
    for _ in _BOXES:
        counts.append(np.count_nonzero(grids))
        grids = grids[:, ::2] | grids[:, 1::2]
        grids = grids[..., ::2] | grids[..., 1::2]
    return float(np.polyfit(np.log(_BOXES), np.log(counts), 1)[0])
