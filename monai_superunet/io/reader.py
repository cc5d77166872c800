"""The one reader: every image and label comes in through `read_scan`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.channels import ChannelFiles, stack_channels
from monai_superunet.io.dicom.series import is_series
from monai_superunet.io.dicom.tags import is_dicom
from monai_superunet.io.metaimage import read_metaimage
from monai_superunet.io.nrrd import read_nrrd
from monai_superunet.io.pictures import picture_from_array, read_picture
from monai_superunet.io.scan import Scan
from monai_superunet.io.tiff import read_tiff

Source = str | Path | np.ndarray | ChannelFiles

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_scan(path: str | Path) -> Scan:
    """Read a picture, a volume or a DICOM series. A picture's ending is not trusted.

    Raises:
        InputError: naming the file and what is wrong with it.
    """
    path = Path(path)
    try:
        return _checked(_read(path))
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
    except MemoryError:
        raise
    except Exception as error:  # each library fails on a damaged file in its own way
        cause = getattr(error, "strerror", None) or (str(error).strip() or "damaged")
        if (file := getattr(error, "filename", None)) and Path(file) != path:
            cause = f"{Path(file).name}: {cause}"  # a header's data, or a series' slice
        raise InputError(f"{path}: cannot be read ({cause.splitlines()[-1]}).") from None


def read_image(source: Source, spatial_dims: int | None = None) -> Scan:
    """A file, a case's files or an array as an image, with transparent parts black.

    An array is (height, width[, channels]) in 2-D and (x, y, z[, channels]) in 3-D.
    """
    if isinstance(source, ChannelFiles):
        return stack_channels(source, [read_image(file, spatial_dims) for file in source.files])
    if isinstance(source, np.ndarray):
        scan = _from_array(source, spatial_dims)
    else:
        scan = read_scan(source)
    if spatial_dims == 3:
        scan = scan.as_volume()
    if spatial_dims not in (None, scan.spatial_dims):
        fitting = "hippocampus" if scan.spatial_dims == 3 else "fundus_vessels"
        raise InputError(
            f"{source}: it is {scan.spatial_dims}-D, and this bundle is {spatial_dims}-D. "
            f"A {scan.spatial_dims}-D bundle such as {fitting} fits; `superunet list` shows all."
        )
    if scan.alpha is None:
        return scan
    # Some programs leave the opacity of a whole photograph at 0, and mean nothing by it.
    values = scan.values * scan.alpha if scan.alpha.any() else scan.values
    return replace(scan, values=values, alpha=None)


def _read(path: Path) -> Scan:
    if is_series(path) or is_dicom(path):
        from monai_superunet.io.dicom.images import read_dicom_file, read_dicom_series

        return read_dicom_series(path) if is_series(path) else read_dicom_file(path)
    with path.open("rb") as file:
        start = file.read(4)
    name = path.name.lower()
    if not start:
        raise InputError("the file is empty")
    if start in _TIFF_MARKS:
        return read_tiff(path)
    if start == b"NRRD":
        return read_nrrd(path)
    if name.endswith((".mha", ".mhd")):
        return read_metaimage(path)
    if name.endswith((".nii", ".nii.gz")):
        from monai_superunet.io.nifti import read_nifti  # NiBabel imports pydicom

        return read_nifti(path)
    return read_picture(path)


def _from_array(array: np.ndarray, spatial_dims: int | None) -> Scan:
    try:
        if spatial_dims != 3:
            return _checked(picture_from_array(np.ascontiguousarray(array)))
        if array.ndim not in (3, 4) or not array.size:
            raise InputError(f"a volume is (x, y, z) or (x, y, z, channels), not {array.shape}")
        return _checked(Scan(np.moveaxis(array.reshape(*array.shape[:3], -1), -1, 0)))
    except InputError as error:
        raise InputError(f"The array: {error}.") from None


def _checked(scan: Scan) -> Scan:
    values = scan.values
    if values.dtype.kind not in "biuf":
        raise InputError(f"its values are {values.dtype}, not real numbers")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError(f"{np.count_nonzero(~np.isfinite(values))} values are NaN or infinite")
    if values.dtype.kind == "b":
        return replace(scan, values=values.astype(np.uint8))
    return scan
