"""What a file holds once it is read, and the limits on its size."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_superunet.errors import InputError

MAX_PIXELS = 200_000_000
MAX_VOXELS = 2_000_000_000


@dataclass(frozen=True)
class Scan:
    """A picture or a volume.

    Attributes:
        values: (channels, x, y[, z]) as in MONAI, so a picture is (channels, width, height).
        affine: voxel indices to RAS coordinates, for a volume.
        unit: of `affine`, as NIfTI names it.
        spacing: millimetres along each axis, where the file gives them.
        alpha: a picture's opacity from 0 to 1, where it varies.
        indices: a palette picture's indices; `values` has its colours.
        lossy: whether the format's compression alters values.
    """

    values: np.ndarray
    affine: np.ndarray | None = None
    unit: str = "mm"
    spacing: tuple[float, ...] | None = None
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None
    lossy: bool = False

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def spatial_dims(self) -> int:
        return self.values.ndim - 1

    def fingerprint(self) -> str:
        """The same for the same pixels, whatever the file's name or format."""
        digest = hashlib.sha256(repr(self.size).encode())
        digest.update(np.ascontiguousarray(self.values.T).data)
        return digest.hexdigest()[:16]


def describe_size(size: Sequence[float]) -> str:
    return "×".join(map(str, size))


def check_size(size: Sequence[int], *, volume: bool = False) -> None:
    """Refuse a file from the size in its header."""
    limit, words = (MAX_VOXELS, "2 billion voxels") if volume else (MAX_PIXELS, "200 megapixels")
    if math.prod(map(int, size)) > limit:
        raise InputError(f"its size, {describe_size(size)}, is past the limit of {words}")
