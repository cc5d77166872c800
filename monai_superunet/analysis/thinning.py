"""Thins a picture's structure to a skeleton one pixel wide.

The rules are those of Guo and Hall (1989), as in scikit-image's `thin`, which gives the same
pixels. That function passes over the whole picture for every layer that it peels, where this one
visits only the layer. `skeletonize` is quicker than `thin`, but eats diagonal lines from the end.
"""

from functools import cache

import numpy as np


def neighbour_steps(width: int) -> np.ndarray:
    """Steps to the eight neighbours in a flattened picture, anticlockwise from the east."""
    return np.array([1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1])


def thin(structure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices of the skeleton, and of the structure's outermost pixels.

    `structure` is boolean, and its border must be empty.
    """
    left = structure.astype(np.uint8, order="C").ravel()
    steps = neighbour_steps(structure.shape[1])
    pixels = np.flatnonzero(left.view(bool))
    inner = np.logical_and.reduce([left[pixels + step] for step in steps[::2]])
    outline = layer = pixels[~inner]
    # A pixel is looked at in the two passes after its neighbourhood changes.
    passes_due = np.zeros_like(left)
    passes_due[layer] = 2
    turn = 0
    while len(layer):
        codes = np.zeros(len(layer), np.uint8)
        for bit, step in enumerate(steps):
            codes |= left[layer + step] << bit
        goes = _removable()[turn][codes]
        gone, layer = layer[goes], layer[~goes]
        left[gone] = 0
        passes_due[layer] -= 1
        layers = [layer[passes_due[layer] > 0]]
        for step in steps:
            near = gone + step
            near = near[left[near].view(bool)]
            layers.append(near[passes_due[near] == 0])
            passes_due[near] = 2
        layer, turn = np.concatenate(layers), 1 - turn
    return pixels[left[pixels].view(bool)], outline


@cache
def _removable() -> np.ndarray:
    """For each of the two alternating passes, whether a pixel with these neighbours goes."""
    near = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = near[::2], near[1::2], np.roll(near[::2], -1, axis=0)
    one_piece = (~sides & (corners | next_sides)).sum(axis=0) == 1
    spread = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    spare = one_piece & (spread >= 2) & (spread <= 3)
    facing = [~((near[i + 1] | near[i + 2] | ~near[i - 1]) & near[i]) for i in (0, 4)]
    return spare & np.array(facing)
