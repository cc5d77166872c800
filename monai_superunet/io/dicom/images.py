"""Reads a DICOM picture, a multi-frame file or a series of slices as a scan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom import geometry, pixels
from monai_superunet.io.dicom.grid import SAME_POSITION, Grid, check_complete, grid_around
from monai_superunet.io.dicom.instances import Instance, Role, describe, role_of, variants_of
from monai_superunet.io.dicom.series import slices_of
from monai_superunet.io.dicom.tags import Dataset, frame_count, read_dataset, text
from monai_superunet.io.scan import (
    LPS_TO_RAS,
    Plane,
    Scan,
    SourceFrame,
    check_grid,
    describe_size,
    placed,
)

_CONVERT = "Convert it to NIfTI first, for example with dcm2niix"


@dataclass(frozen=True)
class _Slice:
    name: str
    source: SourceFrame
    placement: geometry.Placement
    variants: dict[str, str]
    number: float | None = None


def read_dicom_file(path: Path) -> Scan:
    header = _image_header(path)
    count, spacing = frame_count(header), geometry.pixel_spacing(header)
    check_grid((header.Columns, header.Rows, count))
    if count == 1:
        dataset = read_dataset(path)
        values = pixels.meaning_of(dataset, 0, pixels.stored_frames(dataset)(0)).T
        plane = None
        if placement := geometry.placement_of(header):
            affine = placement.affine(spacing, geometry.slice_thickness(header) or 1)
            plane = Plane(LPS_TO_RAS @ affine, flat=True)
        picture = Scan(values, spacing=spacing, plane=plane, frames=(SourceFrame(path),))
        return _described(picture, header)
    stored_order = list(_frames(path, header))
    slices = _sorted(stored_order)
    if [s.source for s in slices[::-1]] == [s.source for s in stored_order]:
        slices = stored_order  # as other programs read it
    if any(not _is_same(spacing, geometry.pixel_spacing(header, n)) for n in range(count)):
        raise InputError("its frames have different pixel spacings")
    grid = grid_around([s.placement for s in slices], (header.Columns, header.Rows), spacing)
    dataset = read_dataset(path)
    stored = pixels.stored_frames(dataset)
    frames = (pixels.meaning_of(dataset, n, stored(n)) for n in (s.source.number for s in slices))
    if len({pixels.rescaling_of(header, n) for n in range(count)}) > 1:
        frames = (frame.astype(np.float32) for frame in frames)
    return _volume(grid.fill(frames), grid, slices, header)


def read_dicom_series(path: Path) -> Scan:
    instances = slices_of(path)
    if len(instances) == 1:
        return read_dicom_file(instances[0].path)
    slices = _sorted([_slice(instance) for instance in instances])
    header = _image_header(slices[0].source.path)
    size = header.Columns, header.Rows
    grid = grid_around([s.placement for s in slices], size, geometry.pixel_spacing(header))
    values = grid.fill(_read_slice(s.source.path, header) for s in slices)
    return _volume(values, grid, slices, header)


def _image_header(path: Path) -> Dataset:
    header = read_dataset(path, brief=True)
    role = role_of(header)
    if role == Role.DAMAGED:
        raise InputError("its DICOM header is damaged or cut short, and describes no image")
    if role in (Role.STRUCTURES, Role.OTHER):
        use = ". It can be the label of the series that it was drawn on"
        use = use if role == Role.STRUCTURES else ""
        raise InputError(f"it is a DICOM {describe(header)}, not an image{use}")
    if "MOSAIC" in text(header, "ImageType"):
        raise InputError(f"it is a Siemens mosaic, with many slices in one picture. {_CONVERT}")
    return header


def _slice(instance: Instance) -> _Slice:
    name = instance.path.name
    if instance.placement is None:
        fault = "is damaged" if instance.role == Role.DAMAGED else "has no position"
        raise InputError(f"its slice {name} {fault}. Replace it, or remove it if it is no slice")
    source = SourceFrame(instance.path)
    return _Slice(name, source, instance.placement, instance.variants, instance.number)


def _frames(path: Path, header: Dataset) -> Iterator[_Slice]:
    count = frame_count(header)
    timed = any(text(header, keyword) for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))
    step = geometry.slice_step(header)
    declared = step or text(header, "VolumetricProperties") == "VOLUME"
    unplaced_volume = declared and not timed and geometry.placement_of(header) is None
    for frame in range(count):
        placement = geometry.placement_of(header, frame)
        if unplaced_volume:
            placement = geometry.Placement(np.array([0, 0, frame * (step or 1)]), np.eye(3)[:2])
        if placement is None:
            kind = "a cine loop" if timed else "pictures with no positions"
            raise InputError(
                f"its {count} frames are {kind}, not a volume. Save each as its own picture"
            )
        source = SourceFrame(path, frame)
        yield _Slice(f"frame {frame + 1}", source, placement, variants_of(header, frame))


def _sorted(slices: list[_Slice]) -> list[_Slice]:
    """The slices along their normal, if they make one whole volume."""
    first = slices[0].placement
    if not all(first.is_parallel_to(s.placement) for s in slices):
        raise InputError(f"its frames are not parallel, so they are not one volume. {_CONVERT}")
    normal = first.normal
    slices = sorted(slices, key=lambda s: s.placement.position @ normal)
    heights = np.array([s.placement.position @ normal for s in slices])
    if (repeats := np.diff(heights) <= SAME_POSITION).any():
        one, other = slices[repeats.argmax() :][:2]
        changes = {key for key, value in one.variants.items() if other.variants[key] != value}
        kind = "echoes" if changes & {"echo", "te"} else "time points or repeated images"
        alone = "Give each as its own picture" if repeats.all() else _CONVERT
        raise InputError(
            f"{one.name} and {other.name} lie at the same position, so it holds several {kind}, "
            f"not one volume. {alone}"
        )
    check_complete(heights, [s.number for s in slices], [s.name for s in slices])
    return slices


def _read_slice(path: Path, first: Dataset) -> np.ndarray:
    try:
        dataset = read_dataset(path)
        sizes = [describe_size((one.Columns, one.Rows)) for one in (dataset, first)]
        if sizes[0] != sizes[1]:
            raise InputError("it is {}, and the first is {}".format(*sizes))
        if not _is_same(geometry.pixel_spacing(dataset), geometry.pixel_spacing(first)):
            raise InputError("its pixel spacing differs from the first's")
        # Each slice has its own rescaling, so the first one's type may not hold the others.
        return pixels.meaning_of(dataset, 0, pixels.stored_frames(dataset)(0)).astype(np.float32)
    except MemoryError:
        raise
    except Exception as error:  # each decoder fails in its own way
        cause = error if isinstance(error, InputError) else "it is damaged"
        raise InputError(f"its slice {path.name} cannot be used: {cause}") from None


def _is_same(one: Sequence[float] | None, other: Sequence[float] | None) -> bool:
    return np.allclose(one or 0, other or 0, rtol=1e-3)


def _volume(values: np.ndarray, grid: Grid, slices: list[_Slice], header: Dataset) -> Scan:
    apart = geometry.slice_step(header) or geometry.placement_of(header)
    scan = placed(values, grid.affine, "mm" if apart and geometry.pixel_spacing(header) else None)
    corners = map(tuple, grid.corners.tolist())
    frames = (replace(s.source, corner=at) for s, at in zip(slices, corners, strict=True))
    return _described(replace(scan.as_volume(), frames=tuple(frames)), header)


def _described(scan: Scan, header: Dataset) -> Scan:
    return replace(scan, modality=text(header, "Modality") or None, lossy=pixels.is_lossy(header))
