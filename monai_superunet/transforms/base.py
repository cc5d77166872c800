"""The two kinds of fixed transform. Each has a `forward` on plain tensors that exports to ONNX."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from monai_superunet.transforms.grids import Grid, background_of, inverse_mode, regrid
from monai_superunet.transforms.tensors import (
    Item,
    affine_of,
    like,
    naming_the_file,
    plain,
    set_affine,
    with_meta,
)


class IntensityTransform(MapTransform):
    """Changes values, and leaves every pixel in its place."""

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        for key in self.key_iterator(item):
            with naming_the_file(item[key]):
                item[key] = like(self.forward(plain(item[key])[None])[0], item[key])
        return item


class GridTransform(MapTransform, InvertibleTransform):
    """Brings an image to another grid, and records that so that it can be inverted."""

    def moved(self, values: torch.Tensor, source: Any, to_source: np.ndarray) -> MetaTensor:
        """`values` with `source`'s metadata, where `to_source` maps their indices to its."""
        result = with_meta(values, source)
        set_affine(result, affine_of(result) @ to_source)
        # `Invertd` puts the interpolation that it wants under "mode".
        record = {"mode": "linear", "to_source": to_source.tolist()}
        self.push_transform(result, orig_size=tuple(source.shape[1:]), extra_info=record)
        return result

    def inverse(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        for key in self.key_iterator(item):
            item[key] = self._inverted(with_meta(plain(item[key]), item[key]))
        return item

    def _inverted(self, image: MetaTensor) -> MetaTensor:
        step = self.pop_transform(image)
        record, values = step[TraceKeys.EXTRA_INFO], plain(image)
        to_source = np.array(record["to_source"])
        source = Grid(np.eye(len(to_source)), tuple(step[TraceKeys.ORIG_SIZE]))
        mode = inverse_mode(values, record["mode"])
        result = with_meta(regrid(values, to_source, source, mode, background_of(values)), image)
        set_affine(result, affine_of(image) @ np.linalg.inv(to_source))
        return result


class BoxTransform(GridTransform):
    """Stretches a box of the image over a new grid."""

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The result, and the box of `batch` that it shows."""
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        for key in self.key_iterator(item):
            with naming_the_file(item[key]):
                batch, box = self._apply(item[key])
            starts, ends = box.cpu().numpy().reshape(2, -1)
            steps = (ends - starts) / batch.shape[2:]
            to_source = np.diag([*steps, 1])
            to_source[:-1, -1] = starts + (steps - 1) / 2
            item[key] = self.moved(batch[0], item[key], to_source)
        return item

    def _apply(self, image: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return self.forward(plain(image)[None])
