"""Cuts random patches, in a fraction of a millisecond each.

It works on plain tensors and resamples once. MONAI's own crop, flip and affine transforms track
metadata at every step, which on two cores takes a large share of a small network's step.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch
from monai.transforms import RandomizableTransform
from torch.nn import functional

_KNOTS = 4


class RandPatchd(RandomizableTransform):
    """Cuts one randomly placed, mirrored, turned, zoomed and bent patch from `image` and `label`.

    A patch as large as the image is the whole image, moved by `shift`.

    Args:
        size: of the patch.
        prob: chance of turning, zooming and bending. Otherwise pixels are copied exactly.
        degrees: the largest turn.
        zoom: the largest factor, either way.
        bend: the standard deviation of a smooth random displacement, as a share of the patch.
        shift: the largest extra move, as a share of the patch.
        mirror_axes: axes that may be reversed. A picture with both may also be transposed.
        foreground_share: share of patches centred on a labelled pixel.
        padding: what lies outside the image: zeros, border or reflection.
    """

    def __init__(
        self,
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
    ) -> None:
        super().__init__(prob)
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

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, label = data["image"], data["label"]
        sides = np.array(image.shape[1:])
        matrix, offsets = self._mirroring(), self.offsets
        if self.R.rand() < self.prob:
            matrix = self._turned_and_zoomed(matrix)
            offsets = self._bent(offsets) if self.bend else offsets
        centre = self._centre(data, sides)
        # grid_sample wants -1 to 1 across the image, and the axes in reverse.
        scaled = torch.tensor((matrix * 2 / sides)[:, ::-1].copy(), dtype=torch.float32)
        origin = torch.tensor((centre * 2 / sides - 1)[::-1].copy(), dtype=torch.float32)
        grid = torch.addmm(origin, offsets.flatten(0, -2), scaled).view(1, *offsets.shape)
        return {
            key: functional.grid_sample(values[None], grid, "bilinear", self.padding, False)[0]
            for key, values in (("image", image), ("label", label))
        }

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

    def _centre(self, data: Mapping[str, Any], sides: np.ndarray) -> np.ndarray:
        if len(data["foreground"]) and self.R.rand() < self.foreground_share:
            point = data["foreground"][self.R.randint(len(data["foreground"]))].numpy()
        else:
            for _ in range(10):  # blank surrounds teach nothing
                point = self.R.randint(sides)
                if data["image"][(0, *point)] != 0:
                    break
        spare = sides - self.size
        start = np.where(spare > 0, np.clip(point - self.size // 2, 0, spare), spare // 2)
        start = start + np.rint(self.R.uniform(-self.shift, self.shift, len(sides)) * self.size)
        return start + self.size / 2
