"""Masks and probabilities of many classes over a large volume, never all at full size at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from nibabel.affines import apply_affine, from_matvec

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.transforms.grids import Grid, regrid, resampled

_TILE_VOXELS = 64**3


@dataclass(frozen=True)
class DeferredProbabilities:
    """The foreground classes' probabilities, which come to full size one class at a time.

    It can be indexed and iterated like an array of them, and `np.asarray` makes it one.

    Attributes:
        coarse: the probabilities on the network's grid, in half precision.
        affine: of that grid.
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
        mask = torch.zeros(self.target.size, dtype=torch.uint8)
        for place, box, to_box in self._tiles():
            near = self.coarse[(slice(None), *box)].float()
            if not near.numel():
                continue
            near = torch.cat([1 - near.sum(dim=0, keepdim=True), near])
            rivals = _possible_winners(near, threshold)
            if rivals.any():
                numbers = torch.cat([rivals.new_zeros(1), rivals[rivals > 0]])
                chances = resampled(near[numbers], to_box, mask[place].shape)
                chances = chances[1:] / chances.sum(dim=0).clamp_min(1e-12)
                mask[place] = numbers[LabelScheme.decide(chances[None], threshold)[0].long()]
        return mask

    def _tiles(self) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...], np.ndarray]]:
        """Each tile of the target, the box of `coarse` around it, and the map between them."""
        size, to_coarse = (
            np.array(self.target.size),
            np.linalg.solve(self.affine, self.target.affine),
        )
        side, identity = round(_TILE_VOXELS ** (1 / len(size))), np.eye(len(size))
        for corner in product(*(range(0, length, side) for length in size)):
            start, end = np.array(corner), np.minimum(np.array(corner) + side, size)
            corners = apply_affine(to_coarse, list(product(*zip(start, end - 1, strict=True))))
            low = np.floor(corners.min(axis=0)).astype(int).clip(min=0)
            high = (np.ceil(corners.max(axis=0)).astype(int) + 1).clip(min=0)
            to_box = from_matvec(identity, -low) @ to_coarse @ from_matvec(identity, start)
            yield tuple(map(slice, start, end)), tuple(map(slice, low, high)), to_box


def _possible_winners(chances: torch.Tensor, threshold: float) -> torch.Tensor:
    """The classes that can be the likeliest anywhere between these voxels, background included.

    A point mixes 2^d voxels, so its winner has at least 1/2^d of the best at one of them.
    """
    weighted = torch.cat([chances[:1] * threshold / (1 - threshold), chances[1:]])
    close = weighted >= weighted.amax(dim=0) / 2 ** (chances.dim() - 1)
    return close.flatten(1).any(dim=1).nonzero()[:, 0]
