"""Masks as OHIF holds them: on a DICOM series' own slices, in order along their normal.

OHIF ignores a mask's geometry, and a tilted or unevenly spaced series has another grid than ours.
"""

from pathlib import Path

import nrrd
import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.grid import whole
from monai_superunet.io.dicom.layers import Layers
from monai_superunet.io.dicom.tags import read_dataset
from monai_superunet.io.scan import Scan, describe_size


def write_slices(path: Path, mask: np.ndarray, scan: Scan) -> None:
    """Write an uncompressed NRRD file."""
    layers, size = Layers.of(scan), _slice_size(scan)
    stack = np.stack([layers.cut(mask, index, size) for index in _order(scan)], axis=-1)
    nrrd.write(str(path), stack, {"encoding": "raw"})


def read_slices(path: Path, scan: Scan) -> np.ndarray:
    """The mask in a file of bare voxels, of one or two bytes each."""
    if not scan.frames:
        raise InputError("A label with no header fits only a DICOM series. Send NIfTI or NRRD.")
    layers, (width, height), order = Layers.of(scan), _slice_size(scan), _order(scan)
    kind = {1: "u1", 2: "<u2"}.get(path.stat().st_size / (width * height * len(order)))  # type: ignore[call-overload]
    if kind is None:
        size = describe_size((width, height, len(order)))
        raise InputError(f"The label does not have the {size} voxels of its series.")
    stack = np.fromfile(path, kind).reshape(len(order), height, width).T
    padded = np.zeros((*layers.size[:2], len(order)), stack.dtype)
    for place, index in enumerate(order):
        x, y, _ = whole(layers.corners[index])
        padded[x : x + width, y : y + height, index] = stack[..., place]
    nearest = np.abs(np.arange(layers.size[2])[:, None] - layers.corners[:, 2]).argmin(axis=1)
    return padded[..., nearest].reshape(scan.size)


def _slice_size(scan: Scan) -> tuple[int, int]:
    header = read_dataset(scan.frames[0].path, brief=True)
    return header.Columns, header.Rows


def _order(scan: Scan) -> range:
    against_normal = scan.affine is not None and np.linalg.det(scan.affine) < 0
    return range(len(scan.frames))[:: -1 if against_normal else 1]
