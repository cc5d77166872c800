"""Moves values from one grid to another, by the two affines alone.

Labels reach the network's grid and masks the file's grid in this way, so they follow any spatial
transform that keeps the affine true, MONAI's included.
"""

from typing import NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import SpatialResample

from monai_superunet.transforms.sampling import crop, paste, resize
from monai_superunet.transforms.tensors import affine_of, plain, sized_affine

_TOLERANCE = 1e-3


class Grid(NamedTuple):
    affine: np.ndarray
    size: tuple[int, ...]


def own_grid(image: MetaTensor) -> Grid:
    return Grid(affine_of(image), tuple(image.shape[1:]))


def source_grid(image: MetaTensor) -> Grid:
    """The grid on which `image` was loaded, from the metadata that MONAI's readers leave."""
    axes = image.dim() - 1
    affine = sized_affine(image.meta.get("original_affine", np.eye(4)), axes)
    return Grid(affine, tuple(int(side) for side in image.meta["spatial_shape"][:axes]))


def regrid(
    values: torch.Tensor, affine: np.ndarray, target: Grid, mode: str = "linear", fill: float = 0.0
) -> torch.Tensor:
    """Plain channel-first `values` with `affine`, as floats on `target`. Beyond them is `fill`."""
    if aligned := axis_map(affine, target):
        order, steps, first = aligned
        batch = values.permute(0, *(order + 1).tolist())[None]
        sides = np.array(batch.shape[2:])
        if (steps < 0).any():
            batch = batch.flip((np.flatnonzero(steps < 0) + 2).tolist())
        # Where the target's first edge lies among the values, which span 0 to `sides`.
        edge = np.where(steps < 0, sides - 1 - first, first) + 0.5 - np.abs(steps) / 2
        steps = np.abs(steps)
        if (box := _box(edge, edge + steps * target.size, sides)) is not None:
            return resize(crop(batch, box), target.size, mode)[0]
        if (box := _box(-edge / steps, (sides - edge) / steps, np.array(target.size))) is not None:
            return paste(batch, box, torch.tensor(target.size), mode, fill)[0]
    return _resampled(values, np.linalg.solve(affine, target.affine), target.size, mode, fill)


def axis_map(affine: np.ndarray, target: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """For each axis of `target`: the axis of `affine`'s grid that it lies along, and its step and
    first place on that axis. None where the grids are turned against each other."""
    to_values = np.linalg.solve(affine, target.affine)
    turn, shift = to_values[:-1, :-1], to_values[:-1, -1]
    along = np.abs(turn) * target.size > _TOLERANCE
    if (along.sum(axis=0) != 1).any() or (along.sum(axis=1) != 1).any():
        return None
    order = along.argmax(axis=0)
    return order, turn[order, range(len(order))], shift[order]


def background_of(values: torch.Tensor) -> float:
    """A value that means background in logits, probabilities and masks alike."""
    return min(float(values.min()), 0.0)


def inverse_mode(values: torch.Tensor, asked: str) -> str:
    """`Invertd` asks for nearest neighbours by default, which suits masks and roughens logits."""
    is_mask = asked.startswith("nearest") and bool((values == values.round()).all())
    return "nearest-exact" if is_mask else "linear"


def _box(starts: np.ndarray, ends: np.ndarray, sides: np.ndarray) -> torch.Tensor | None:
    """The box from `starts` to `ends`, if it is of whole pixels and lies within `sides`."""
    exact = np.concatenate([starts, ends])
    box = np.rint(exact).astype(int)
    inside = (box >= 0).all() and (box <= np.tile(sides, 2)).all()
    return torch.from_numpy(box) if inside and np.abs(box - exact).max() < _TOLERANCE else None


def _resampled(
    values: torch.Tensor,
    to_values: np.ndarray,
    size: tuple[int, ...],
    mode: str,
    fill: float,
) -> torch.Tensor:
    """`values` at each point of a grid of `size`, whose indices `to_values` maps to theirs."""

    def moved(some: torch.Tensor, how: str, padding: str) -> torch.Tensor:
        resample = SpatialResample(how, padding, dtype=np.float32)
        return plain(resample(MetaTensor(some), torch.from_numpy(to_values), size))

    inside = moved(torch.ones(1, *values.shape[1:]), "nearest", "zeros") > 0
    how = "bilinear" if mode == "linear" else "nearest"
    return moved(values.float(), how, "border").where(inside, fill)
