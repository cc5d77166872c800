"""Fits a recipe to a GPU's memory. The recipes themselves are sized for a CPU."""

import math
from dataclasses import replace

import torch

from monai_superunet.authoring.spec import Recipe

# Factors on the batch and on the width, from the most wanted down.
_SIZES = ((4, 2), (2, 2), (2, 1), (1, 1))
# The floats that a step keeps for each filter in a cell of the stem, and each class in a pixel.
_PER_FILTER, _PER_CLASS = 80, 12


def device_memory(device: torch.device) -> int:
    """A CUDA device's memory in bytes, and 0 for any other."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0


def for_memory(recipe: Recipe, classes: int, memory: int) -> Recipe:
    """`recipe` with the largest batch and width whose step takes a third of `memory` at most."""
    size = recipe.settings["working_size"] if recipe.whole_images else recipe.patch_size
    if recipe.pretrained:  # its width is fixed, and any GPU holds its step
        return replace(recipe, batch_size=2 * recipe.batch_size)
    width, cell = recipe.network["width"], recipe.network["stem_stride"] ** len(size)
    for batches, widths in _SIZES:
        floats = _PER_FILTER * width * widths / cell + _PER_CLASS * classes
        if 4 * floats * math.prod(size) * recipe.batch_size * batches <= memory / 3:
            break
    network = recipe.network | {"width": width * widths}
    return replace(recipe, network=network, batch_size=recipe.batch_size * batches)
