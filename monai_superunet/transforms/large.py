"""Masks and probabilities of many classes over a large volume, never all at full size at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.transforms.grids import Grid, axis_map, regrid

_TILE = 32


@dataclass(frozen=True)
class DeferredProbabilities:
    """The foreground classes' probabilities, which come to full size one class at a time.

    It can be indexed and iterated like an array of them, and `np.asarray` makes it one.

    Attributes:
        coarse: the probabilities on the network's grid, in half precision.
        affine: of that grid, whose axes lie along the target's.
        target: the image's own grid.
    """

    coarse: torch.Tensor
    affine: np.ndarray
    target: Grid

    @classmethod
    def of(cls, logits: torch.Tensor, affine: np.ndarray, target: Grid) -> "DeferredProbabilities":
        coarse = logits.new_empty(max(len(logits) - 1, 1), *logits.shape[1:], dtype=torch.float16)
        for row in range(logits.shape[1]):  # all at once would take as much again as the logits
            coarse[:, row] = LabelScheme.probabilities(logits[None, :, row].float())[0]
        return cls(coarse, affine, target)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.target.size

    def __len__(self) -> int:
        return len(self.coarse)

    def __getitem__(self, index: int) -> np.ndarray:
        return regrid(self.coarse[index][None], self.affine, self.target)[0].numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return (
            regrid(self.coarse, self.affine, self.target).numpy().astype(dtype or "f", copy=False)
        )

    def mask(self, threshold: float) -> torch.Tensor:
        """The class numbers on the target grid. Each tile needs only the classes that are near."""
        order, steps, firsts = axis_map(self.affine, self.target)  # type: ignore[misc]
        coarse = self.coarse.permute(*(order + 1).tolist(), 0)
        axes = zip(self.target.size, coarse.shape, steps, firsts, strict=False)
        mask = torch.zeros(self.target.size, dtype=torch.uint8)
        for tile in product(*(_stretches(*axis) for axis in axes)):
            place, box, weights = zip(*tile, strict=True)
            mask[place] = _decided(coarse[box].float(), weights, threshold)
        return mask


def _stretches(
    length: int, coarse_length: int, step: float, first: float
) -> list[tuple[slice, slice, torch.Tensor]]:
    """Stretches of a target's axis, the coarse voxels under each, and their linear weights."""
    places = first + step * np.arange(length)
    seen = np.flatnonzero((places > -0.5) & (places < coarse_length - 0.5))
    stretches = []
    for start in range(0, len(seen), _TILE):
        some = seen[start : start + _TILE]
        at = places[some].clip(0, coarse_length - 1)
        under = np.arange(math.floor(at.min()), math.ceil(at.max()) + 1)
        weights = torch.tensor((1 - np.abs(at[:, None] - under)).clip(min=0), dtype=torch.float32)
        stretches.append((slice(some[0], some[-1] + 1), slice(under[0], under[-1] + 1), weights))
    return stretches


def _decided(near: torch.Tensor, weights: Sequence[torch.Tensor], threshold: float) -> Any:
    """A tile's class numbers, from the coarse probabilities under it, with the classes last."""
    background = 1 - near.sum(dim=-1, keepdim=True)
    bar = background * threshold / (1 - threshold)
    best = torch.maximum(near.amax(-1, keepdim=True), bar)
    # What wins at every coarse voxel also wins between them.
    if (near < bar).all():
        return 0
    if (everywhere := (near == best).flatten(0, -2).all(dim=0)).any():
        return everywhere.nonzero()[0, 0] + 1
    # A point mixes 2^d voxels, so its winner has at least 1/2^d of the best at one of them.
    rivals = (near >= best / 2 ** len(weights)).flatten(0, -2).any(dim=0).nonzero()[:, 0]
    chances, background = (_stretched(part, weights) for part in (near[..., rivals], background))
    index = torch.from_numpy(chances.numpy().argmax(axis=-1))  # far faster than torch's
    best = chances.gather(-1, index[..., None])
    wins = LabelScheme.decide((best / (best + background)).movedim(-1, 0)[None], threshold)[0]
    return (rivals[index] + 1) * wins


def _stretched(values: torch.Tensor, weights: Sequence[torch.Tensor]) -> torch.Tensor:
    for axis, matrix in reversed(list(enumerate(weights))):
        rest = values.shape[axis + 1 :]
        values = (matrix @ values.flatten(axis + 1)).unflatten(-1, rest)
    return values
