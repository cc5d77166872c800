"""Cuts random patches, in a fraction of a millisecond each.

It resamples once. MONAI's own crop, flip and affine transforms resample and track metadata at every
step, which on two cores takes a large share of a small network's step.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import RandomizableTransform
from monai.utils import ensure_tuple_rep
from nibabel.affines import from_matvec
from torch.nn import functional

from monai_superunet.transforms.base import GridTransform
from monai_superunet.transforms.tensors import Item, plain

# An item may hold `foreground_points` under this key, which saves finding them for each patch.
FOREGROUND = "foreground_points"
_KNOTS = 4
_POINTS_PER_CLASS = 2000


class RandPatchd(RandomizableTransform, GridTransform):
    """Cuts one randomly placed, mirrored, turned, zoomed and bent patch from each of `keys`.

    A patch as large as the image is the whole image, moved by `shift`. A MetaTensor's affine and
    the inverse cover all of that but the bending.

    Args:
        keys: of the image, and then its label.
        size: of the patch.
        prob: chance of turning, zooming and bending. Otherwise pixels are copied exactly.
        degrees: the largest turn.
        zoom: the largest factor, either way.
        bend: the standard deviation of a smooth random displacement, as a share of the patch.
        shift: the largest extra move, as a share of the patch.
        mirror_axes: axes that may be reversed. A picture with both may also be transposed.
        foreground_share: share of patches centred on a labelled pixel.
        padding: what lies outside the image: zeros, border or reflection.
        mode: "linear" or "nearest", for all keys or for each. Class numbers need "nearest".
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        size: Sequence[int],
        *,
        prob: float = 0.5,
        degrees: float = 180,
        zoom: float = 1.2,
        bend: float = 0.0,
        shift: float = 0.0,
        mirror_axes: Sequence[int] = (0, 1),
        foreground_share: float = 0.0,
        padding: str = "zeros",
        mode: str | Sequence[str] = "linear",
        allow_missing_keys: bool = False,
    ) -> None:
        GridTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)
        modes = ensure_tuple_rep(mode, len(self.keys))
        self.modes = ["bilinear" if name == "linear" else name for name in modes]
        self.size = np.array(size)
        self.degrees = degrees
        self.zoom = zoom
        self.bend = bend
        self.shift = shift
        self.mirror_axes = list(mirror_axes)
        self.foreground_share = foreground_share
        self.padding = padding
        steps = [torch.arange(side) - (side - 1) / 2 for side in size]
        self.offsets = torch.stack(torch.meshgrid(*steps, indexing="ij"), dim=-1)

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        sides = np.array(item[self.first_key(item)].shape[1:])
        matrix, offsets = self._mirroring(), self.offsets
        if self.R.rand() < self.prob:
            matrix = self._turned_and_zoomed(matrix)
            offsets = self._bent(offsets) if self.bend else offsets
        centre = self._centre(item, sides)
        # grid_sample wants -1 to 1 across the image, and the axes in reverse.
        scaled = torch.tensor((matrix * 2 / sides)[:, ::-1].copy(), dtype=torch.float32)
        origin = torch.tensor((centre * 2 / sides - 1)[::-1].copy(), dtype=torch.float32)
        grid = torch.addmm(origin, offsets.flatten(0, -2), scaled).view(1, *offsets.shape)
        item.pop(FOREGROUND, None)
        for key, mode in self.key_iterator(item, self.modes):
            batch = plain(item[key]).float()[None]
            item[key] = functional.grid_sample(batch, grid.to(batch), mode, self.padding, False)[0]
            if isinstance(data[key], MetaTensor):
                to_source = from_matvec(matrix.T, centre - 0.5 - (self.size - 1) / 2 @ matrix)
                item[key] = self.moved(item[key], data[key], to_source)
        return item

    def _mirroring(self) -> np.ndarray:
        axes = len(self.size)
        matrix = np.eye(axes)
        matrix[self.mirror_axes] *= self.R.choice([-1, 1], (len(self.mirror_axes), 1))
        if axes == len(self.mirror_axes) == 2 and self.R.rand() < 0.5:
            matrix = matrix[::-1]
        return matrix

    def _turned_and_zoomed(self, matrix: np.ndarray) -> np.ndarray:
        for plane in combinations(range(len(matrix)), 2):
            angle = math.radians(self.R.uniform(-self.degrees, self.degrees))
            cos, sin = math.cos(angle), math.sin(angle)
            matrix[:, plane] = matrix[:, plane] @ [[cos, -sin], [sin, cos]]
        return matrix * self.zoom ** self.R.uniform(-1, 1)

    def _bent(self, offsets: torch.Tensor) -> torch.Tensor:
        axes = len(self.size)
        knots = self.R.normal(0, self.bend, (*[_KNOTS] * axes, axes)) * self.size
        moves = functional.interpolate(
            offsets.new_tensor(knots).movedim(-1, 0)[None],
            self.size.tolist(),
            mode="bilinear" if axes == 2 else "trilinear",
            align_corners=True,
        )
        return offsets + moves[0].movedim(0, -1)

    def _centre(self, item: Item, sides: np.ndarray) -> np.ndarray:
        points = item.get(FOREGROUND, ())
        if self.foreground_share and FOREGROUND not in item and self.keys[-1] in item:
            points = foreground_points(plain(item[self.keys[-1]]))
        if len(points) and self.R.rand() < self.foreground_share:
            point = points[self.R.randint(len(points))].numpy()
        else:
            image = plain(item[self.first_key(item)])
            for _ in range(10):  # blank surrounds teach nothing
                point = self.R.randint(sides)
                if image[(0, *point)] != 0:
                    break
        spare = sides - self.size
        start = np.where(spare > 0, np.clip(point - self.size // 2, 0, spare), spare // 2)
        start = start + np.rint(self.R.uniform(-self.shift, self.shift, len(sides)) * self.size)
        return start + self.size / 2


def foreground_points(label: torch.Tensor, classes: int = 256) -> torch.Tensor:
    """A few thousand coordinates of each class, so that patches show small classes as often.

    `label` is one-hot with the background first, or one channel of class numbers or of one class's
    share. Numbers and channels from `classes` up are ignored pixels.
    """
    if len(label) > 1:
        places = [(share > 0.25).nonzero() for share in label[1:classes]]
    else:
        marked = ((label[0] > 0.25) & (label[0] <= classes - 0.5)).nonzero()
        numbers, order = label[0][tuple(marked.T)].float().sub(1e-3).ceil().sort(stable=True)
        places = marked[order].split(numbers.unique_consecutive(return_counts=True)[1].tolist())
    some = [found[:: len(found) // _POINTS_PER_CLASS + 1] for found in places]
    return torch.cat([torch.empty(0, label.dim() - 1, dtype=torch.long), *some]).cpu()
