"""What a file holds once it is read, and the limits on its size."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from monai_superunet.errors import InputError

MAX_PIXELS = 200_000_000
MAX_VOXELS = 2_000_000_000
# In one of each unit that an affine can have. NIfTI files that name no unit mean millimetres.
MILLIMETRES = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}
# Turns an affine from the LPS coordinates of DICOM and ITK to RAS, and back.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Plane:
    """Where a picture lies in space, as a volume of one slice.

    Attributes:
        affine: of that volume.
        axis: the volume's axis that is one voxel long.
        flat: whether the file has only two axes, so that the third is no more than a direction.
    """

    affine: np.ndarray
    axis: int = 2
    flat: bool = False


@dataclass(frozen=True)
class SourceFrame:
    """One slice of a DICOM source, and where it is in the scan's grid.

    Attributes:
        path: its file.
        number: its index among that file's frames.
        corner: the (x, y, z) index of its first pixel, which need not be whole.
    """

    path: Path
    number: int = 0
    corner: tuple[float, ...] = (0, 0, 0)


@dataclass(frozen=True)
class ChannelSource:
    """The file that one channel of a scan came from, and DICOM's code for its modality."""

    path: Path
    modality: str | None


@dataclass(frozen=True)
class Scan:
    """A picture or a volume.

    Attributes:
        values: (channels, x, y[, z]) as in MONAI, so a picture is (channels, width, height).
        affine: voxel indices to RAS coordinates, for a volume.
        unit: of `affine`, as NIfTI names it.
        spacing: millimetres along each axis, where the file gives them. Without it, `affine`
            gives only the orientation.
        alpha: a picture's opacity from 0 to 1, unless it is opaque all over.
        indices: a palette picture's indices; `values` has its colours.
        lossy: whether the format's compression alters values.
        modality: DICOM's code, such as CT, MR or PT, where the header gives one.
        plane: where a single slice lies.
        nifti_header: of a NIfTI source.
        frames: the slices of a DICOM source, in order.
        channels: where each channel came from, if they are separate files.
    """

    values: np.ndarray
    affine: np.ndarray | None = None
    unit: str = "mm"
    spacing: tuple[float, ...] | None = None
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None
    lossy: bool = False
    modality: str | None = None
    plane: Plane | None = None
    nifti_header: Any = None
    frames: tuple[SourceFrame, ...] = ()
    channels: tuple[ChannelSource, ...] = ()

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def spatial_dims(self) -> int:
        return self.values.ndim - 1

    @property
    def affine_in_millimetres(self) -> np.ndarray:
        return np.diag([*[MILLIMETRES[self.unit]] * 3, 1]) @ np.asarray(self.affine)

    def as_volume(self) -> "Scan":
        """A volume of one slice with its third axis back. Any other scan is returned as it is."""
        if self.plane is None or self.plane.flat:
            return self
        affine, axis = self.plane.affine, self.plane.axis
        spacing = self.spacing and spacing_of(affine, self.unit)
        values = np.expand_dims(self.values, axis + 1)
        return replace(self, values=values, affine=affine, spacing=spacing, plane=None)

    def fingerprint(self) -> str:
        """The same for the same pixels, whatever the file's name or format."""
        digest = hashlib.sha256(repr(self.size).encode())
        digest.update(np.ascontiguousarray(self.values.T).data)
        return digest.hexdigest()[:16]


def placed(
    values: np.ndarray, affine: np.ndarray, unit: str | None = "mm", *, flat: bool = False
) -> Scan:
    """A scan of (channels, x, y, z) values: a volume, or a picture where there is one slice.

    `unit` is None where the file does not give the size of a voxel.
    """
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError("its header has no valid spacing and orientation")
    spacing = spacing_of(affine, unit) if unit else None
    axis = next((axis for axis in (2, 1, 0) if values.shape[axis + 1] == 1), None)
    if axis is None:
        return Scan(values, affine, unit or "unknown", spacing)
    return Scan(
        values.squeeze(axis + 1),
        unit=unit or "unknown",
        spacing=spacing and spacing[:axis] + spacing[axis + 1 :],
        plane=Plane(affine, axis, flat),
    )


def spacing_of(affine: np.ndarray, unit: str) -> tuple[float, ...]:
    return tuple(map(float, np.linalg.norm(affine[:3, :3], axis=0) * MILLIMETRES[unit]))


def describe_size(size: Sequence[float]) -> str:
    return "×".join(map(str, size))


def check_size(size: Sequence[int], *, volume: bool = False) -> None:
    """Refuse a file from the size in its header."""
    limit, words = (MAX_VOXELS, "2 billion voxels") if volume else (MAX_PIXELS, "200 megapixels")
    if math.prod(map(int, size)) > limit:
        raise InputError(f"its size, {describe_size(size)}, is past the limit of {words}")


def check_grid(size: Sequence[int], channels: int = 1) -> None:
    """Refuse an (x, y[, z]) grid by the limit for its kind: one slice is a picture."""
    if sum(side > 1 for side in size) < 3:
        check_size(size)
    check_size([*size, channels] if channels > 1 else size, volume=True)
