"""Reads and writes NIfTI with NiBabel."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from monai_superunet.errors import InputError
from monai_superunet.io.scan import LPS_TO_RAS, MILLIMETRES, Scan, check_grid, placed

# NIfTI has no field for this, and every reader takes a missing unit as millimetres.
_NO_SPACING = b"spacing unknown"
_GEOMETRY = (
    *("dim_info", "pixdim", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_nifti(path: Path) -> Scan:
    image: Any = nibabel.load(path, mmap=False)
    if isinstance(image, nibabel.Cifti2Image):
        raise InputError("it is a CIFTI file of values on a surface, not an image")
    check_grid(image.shape[:3], math.prod(image.shape[3:]))
    # ISA-L inflates a large CT in about half of zlib's time.
    with (igzip.open if path.name.lower().endswith(".gz") else open)(path, "rb") as file:
        files = image.make_file_map({"image": file})
        values = np.asanyarray(image.from_file_map(files, mmap=False).dataobj)
    if values.dtype.names:
        values = np.stack([values[name] for name in values.dtype.names[:3]], axis=-1)
    values = values.reshape(*(*values.shape, 1, 1)[:3], -1)
    values = np.moveaxis(values, -1, 0)
    scan = placed(values, image.affine, _unit(path, image.header), flat=image.ndim < 3)
    return replace(scan, nifti_header=image.header)


def write_nifti(path: Path, values: np.ndarray, scan: Scan) -> None:
    """Write (x, y, z[, channels]) values on the grid of `scan`, compressed."""
    source = scan.nifti_header
    kind = nibabel.Nifti2Image if isinstance(source, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image: Any = kind(values, None)
    if source is not None:
        # The qform and the sform may differ, and viewers disagree on which to follow.
        for field in _GEOMETRY:
            image.header[field] = source[field]
        image.header["pixdim"][4:] = 1
    elif scan.affine is not None:
        image.set_qform(scan.affine, "scanner")
        image.set_sform(scan.affine, "scanner")
    image.header.set_xyzt_units(scan.unit if source is None else _stated_unit(source))
    if scan.spacing is None:
        image.header["descrip"] = _NO_SPACING
    path.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def affine_in_itk(header: Any) -> np.ndarray:
    """Where ITK and Slicer put a file, in RAS millimetres. NiBabel always prefers the sform."""
    if header["qform_code"] and header["sform_code"] != 1:
        affine = header.get_qform()
    elif header["sform_code"]:
        affine = header.get_sform()
    else:
        affine = LPS_TO_RAS @ np.diag([*header["pixdim"][1:4], 1])
    affine[:3] *= MILLIMETRES[_stated_unit(header)]
    return affine


def _stated_unit(header: Any) -> str:
    return {1: "meter", 2: "mm", 3: "micron"}.get(int(header["xyzt_units"]) % 8, "unknown")


def _unit(path: Path, header: Any) -> str | None:
    """The affine's unit, or None where the header holds only placeholders."""
    unit = _stated_unit(header)
    if header["descrip"] == _NO_SPACING:
        return None
    if header["sform_code"]:
        return unit
    # NiBabel replaces a spacing of 0 with 1 as it loads.
    with nibabel.openers.ImageOpener(str(path)) as file:
        stated = type(header)(file.read(header.sizeof_hdr), check=False)["pixdim"][1:4]
    stated = stated[: len(header.get_data_shape())]
    untouched = unit == "unknown" and not header["qform_code"] and (stated == 1).all()
    long = np.array(header.get_data_shape()[:3]) > 1
    return None if untouched or not stated[long].all() else unit
