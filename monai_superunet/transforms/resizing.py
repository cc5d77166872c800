"""Brings an image to the resolution that a network works at."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor

from monai_superunet.errors import InputError
from monai_superunet.io.scan import MAX_VOXELS, describe_size
from monai_superunet.transforms.base import BoxTransform
from monai_superunet.transforms.sampling import resize, rounded, size_of, whole_box
from monai_superunet.transforms.tensors import UNIT, affine_of, plain


class ResizeImaged(BoxTransform):
    """Resizes an image to a size, by a factor, or to a spacing.

    Shrinking a picture averages its pixels, so thin lines survive. It is several times faster than
    MONAI's `Resized` with anti-aliasing or its `Spacingd`, and exports to ONNX.

    Args:
        keys: of the images.
        spatial_size: the new size.
        scale: the factor on the size, where there is no `spatial_size`.
        pixdim: the new spacing in millimetres, in place of both. An image whose spacing is
            unknown keeps its size.
        mode: "linear" or "nearest".
        allow_missing_keys: pass over a key that an item lacks.

    Example:
        >>> ResizeImaged("image", scale=0.5)({"image": torch.zeros(3, 40, 60)})["image"].shape
        torch.Size([3, 20, 30])
    """

    def __init__(
        self,
        keys: KeysCollection,
        spatial_size: Sequence[int] | None = None,
        *,
        scale: float = 1.0,
        pixdim: Sequence[float] | None = None,
        mode: str = "linear",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if isinstance(spatial_size, int):
            example = [spatial_size, spatial_size]
            raise InputError(f"The working size must be a list, such as {example}.")
        self.spatial_size = spatial_size
        self.scale = scale
        self.pixdim = pixdim
        self.mode = mode

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        size = self.spatial_size or rounded(size_of(batch) * self.scale)
        return resize(batch, size, self.mode), whole_box(batch)

    def _apply(self, image: Any) -> tuple[torch.Tensor, torch.Tensor]:
        batch = plain(image)[None]
        unit = float(image.meta.get(UNIT, 1)) if isinstance(image, MetaTensor) else 0
        if not (self.pixdim and unit):
            return self.forward(batch)
        spacing = np.linalg.norm(affine_of(image)[:-1, :-1], axis=0) * unit
        sides = spacing * batch.shape[2:] / self.pixdim
        size = np.rint(sides).clip(min=1).astype(int).tolist()
        if sides.prod() > MAX_VOXELS:
            raise InputError(
                f"at this bundle's spacing it would be {describe_size(size)}, past the limit of "
                "2 billion voxels. Check the spacing in its header"
            )
        return resize(batch, size, self.mode), whole_box(batch)
