"""Reads NIfTI with NiBabel, and NRRD, MetaImage and DICOM with ITK."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from monai.data.utils import orientation_ras_lps

from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan, check_size

_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
# ITK loads its modules on first use, which is not safe in two threads at once.
_ITK_LOCK = threading.Lock()


def read_nifti(path: Path) -> Scan:
    image: Any = nibabel.load(path, mmap=False)
    check_size(image.shape, volume=True)
    values = np.asanyarray(image.dataobj)
    if values.dtype.names:
        values = np.stack([values[name] for name in values.dtype.names[:3]], axis=-1)
    values = values.reshape(*(*values.shape, 1, 1)[:3], -1)
    return _volume(np.moveaxis(values, -1, 0), image.affine, image.header.get_xyzt_units()[0])


def read_with_itk(path: Path, format_name: str) -> Scan:
    """Read one file with ITK's `format_name` reader: Nrrd, Meta or GDCM."""
    with _itk() as itk:
        reader = _header(itk, path, format_name)
        size = _size(reader)
        check_size(size, volume=len(size) > 2 and size[2] > 1)
        scan = _from_itk(itk, itk.imread(str(path), imageio=reader))
        if format_name == "GDCM" and scan.spatial_dims == 2 and not _gives_spacing(reader):
            return Scan(scan.values)
        return scan


def read_dicom_series(folder: Path) -> Scan:
    with _itk() as itk:
        finder = itk.GDCMSeriesFileNames.New()
        finder.SetUseSeriesDetails(False)
        finder.SetDirectory(str(folder))
        series = finder.GetSeriesUIDs()
        if not series:
            raise InputError("it is a folder with no DICOM series")
        if len(series) > 1:
            raise InputError(f"it holds {len(series)} DICOM series. Give each its own folder")
        files = finder.GetFileNames(series[0])
        headers = [_header(itk, Path(file), "GDCM") for file in files]
        check_size((*_size(headers[0])[:2], len(files)), volume=True)
        _check_even_slices(np.array([[h.GetOrigin(axis) for axis in range(3)] for h in headers]))
        # Each slice has its own rescaling, so the first one's type may not hold the others.
        reader = itk.ImageSeriesReader[itk.Image[itk.F, 3]].New(FileNames=files)
        reader.SetImageIO(itk.GDCMImageIO.New())
        reader.ForceOrthogonalDirectionOff()
        reader.Update()
        return _from_itk(itk, reader.GetOutput())


def is_dicom_slice(path: Path) -> bool:
    """Whether a DICOM file has a position in space, as a slice does and a photograph does not."""
    with _itk() as itk:
        try:
            return _header(itk, path, "GDCM").GetMetaDataDictionary().HasKey("0020|0032")
        except RuntimeError:
            return False  # reading it will report the fault


@contextmanager
def _itk() -> Iterator[Any]:
    with _ITK_LOCK:
        import itk

        itk.Object.GlobalWarningDisplayOff()
        yield itk


def _header(itk: Any, path: Path, format_name: str) -> Any:
    reader = getattr(itk, f"{format_name}ImageIO").New()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _size(header: Any) -> list[int]:
    return [header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions())]


def _gives_spacing(header: Any) -> bool:
    return any(map(header.GetMetaDataDictionary().HasKey, ("0028|0030", "0018|1164")))


def _check_even_slices(positions: np.ndarray) -> None:
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    if len(gaps) and (gaps.min() == 0 or np.ptp(gaps) > 0.2 * np.median(gaps)):
        raise InputError(
            f"its slices are {gaps.min():g} to {gaps.max():g} mm apart, so some are missing or "
            "repeated"
        )


def _from_itk(itk: Any, image: Any) -> Scan:
    axes = image.GetImageDimension()
    values = itk.array_from_image(image).T
    if values.ndim == axes:
        values = values[None]
    if axes == 4:
        values = np.concatenate(np.moveaxis(values, -1, 0))
    spatial = min(axes, 3)
    affine = np.eye(4)
    matrix = itk.array_from_matrix(image.GetDirection()) * np.array(image.GetSpacing())
    affine[:spatial, :spatial] = matrix[:spatial, :spatial]
    affine[:spatial, 3] = np.array(image.GetOrigin())[:spatial]
    return _volume(values[..., None] if axes == 2 else values, orientation_ras_lps(affine))


def _volume(values: np.ndarray, affine: Any, unit: str = "mm") -> Scan:
    """A volume, or a picture where there is only one slice."""
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError("its header has no valid spacing and orientation")
    spacing = tuple(map(float, nibabel.affines.voxel_sizes(affine) * _MILLIMETRES.get(unit, 1)))
    if values.shape[3] == 1:
        return Scan(values[..., 0], spacing=spacing[:2])
    return Scan(values, affine=affine, unit=unit, spacing=spacing)
