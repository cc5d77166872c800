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
from monai_superunet.transforms.tensors import Item, plain, sent_to

# An item may hold `foreground_points` under this key, which saves finding them for each patch.
FOREGROUND = "foreground_points"
# And under this one, where its image is not blank. Both stay on the host, wherever the image is.
CONTENT = "content_mask"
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
        turn_axes: the axes that turn into each other; by default all. Leave out thick slices'.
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
        turn_axes: Sequence[int] | None = None,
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
        self.turn_axes = range(len(size)) if turn_axes is None else turn_axes
        self.zoom = zoom
        self.bend = bend
        self.shift = shift
        self.mirror_axes = list(mirror_axes)
        self.foreground_share = foreground_share
        self.padding = padding
        steps = [torch.arange(side) - (side - 1) / 2 for side in size]
        self.offsets = torch.stack(torch.meshgrid(*steps, indexing="ij"), dim=-1)

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        return self.on_batch([dict(data)])[0]

    def on_batch(self, items: Sequence[Item]) -> list[Item]:
        """A patch from each of `items`, on their device."""
        images = [item[self.first_key(item)] for item in items]
        sides = np.array([image.shape[1:] for image in images])
        turned = self.R.rand(len(items)) < self.prob
        matrices = np.array([self._mirroring() for _ in items])
        for index in np.flatnonzero(turned):
            self._turn_and_zoom(matrices[index])
        centres = np.array(list(map(self._centre, items, sides)))
        device = plain(images[0]).device
        self.offsets = self.offsets.to(device)
        offsets = self.offsets.expand(len(items), *self.offsets.shape)
        if self.bend:
            offsets = offsets + self._bends(turned, device)
        # grid_sample wants -1 to 1 across the image, and the axes in reverse.
        scaled = sent_to(device, (matrices * 2 / sides[:, None])[..., ::-1])
        origins = sent_to(device, (centres * 2 / sides - 1)[:, None, ::-1])
        grids = torch.baddbmm(origins, offsets.flatten(1, -2), scaled).view(offsets.shape)
        return list(map(self._cut, items, grids.split(1), matrices, centres))

    def _cut(self, data: Item, grid: torch.Tensor, matrix: np.ndarray, centre: np.ndarray) -> Item:
        item = {key: value for key, value in data.items() if key not in (FOREGROUND, CONTENT)}
        for key, mode in self.key_iterator(item, self.modes):
            batch = plain(item[key]).float()[None]
            item[key] = functional.grid_sample(batch, grid, mode, self.padding, False)[0]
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

    def _turn_and_zoom(self, matrix: np.ndarray) -> None:
        for plane in combinations(self.turn_axes, 2):
            angle = math.radians(self.R.uniform(-self.degrees, self.degrees))
            cos, sin = math.cos(angle), math.sin(angle)
            matrix[:, plane] = matrix[:, plane] @ [[cos, -sin], [sin, cos]]
        matrix *= self.zoom ** self.R.uniform(-1, 1)

    def _bends(self, turned: np.ndarray, device: torch.device) -> torch.Tensor:
        axes = len(self.size)
        knots = self.R.normal(0, self.bend, (len(turned), *[_KNOTS] * axes, axes)) * self.size
        knots[~turned] = 0
        moves = functional.interpolate(
            sent_to(device, knots).movedim(-1, 1),
            self.size.tolist(),
            mode="bilinear" if axes == 2 else "trilinear",
            align_corners=True,
        )
        return moves.movedim(1, -1)

    def _centre(self, item: Item, sides: np.ndarray) -> np.ndarray:
        points = item.get(FOREGROUND, ())
        if self.foreground_share and FOREGROUND not in item and self.keys[-1] in item:
            points = foreground_points(plain(item[self.keys[-1]]))
        if len(points) and self.R.rand() < self.foreground_share:
            point = points[self.R.randint(len(points))].numpy()
        else:
            image = plain(item[self.first_key(item)])
            content = item[CONTENT].numpy() if CONTENT in item else image[0]
            for _ in range(10):  # blank surrounds teach nothing
                point = self.R.randint(sides)
                if content[tuple(point)]:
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
