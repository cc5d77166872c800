"""Reads the named structures of an RTSTRUCT or a DICOM-SEG as masks on an image's grid."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom import contours
from monai_superunet.io.dicom.geometry import pixel_spacing, placement_of
from monai_superunet.io.dicom.headers import references_of
from monai_superunet.io.dicom.instances import RT_STRUCTURE_SET, read_instance, sop_class
from monai_superunet.io.dicom.layers import ELSEWHERE, Layers, in_slice, locate, resampled
from monai_superunet.io.dicom.tags import (
    Dataset,
    frame_count,
    frame_group,
    number,
    numbers,
    read_dataset,
    text,
)
from monai_superunet.io.scan import Scan, check_size, describe_size

Structures = Iterator[tuple[str, np.ndarray]]


def structure_names(path: Path) -> list[str]:
    """In the file's order. Points and open lines are left out, as they enclose nothing."""
    with _naming(path):
        return list(_numbers_by_name(read_dataset(path)))


def read_structures(path: Path, image: Scan) -> Structures:
    """Each structure's name and Boolean mask. Structures that share a name are merged."""
    with _naming(path):
        dataset = read_dataset(path)
        references = references_of(dataset)
        sources = [read_instance(file) for file in {frame.path for frame in image.frames}]
        own = any(source.uid in references.instances for source in sources)
        spaces = {source.frame_of_reference for source in sources} - {""}
        stated = references.frames_of_reference
        if not own and spaces and stated and not spaces & stated:
            raise InputError(f"it has another frame of reference than its image. {ELSEWHERE}")
        read = _contoured if sop_class(dataset) == RT_STRUCTURE_SET else _segmented
        for name, mask in read(dataset, image, own):
            yield name, mask.reshape(image.size)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
    except (MemoryError, FileNotFoundError):
        raise
    except Exception as error:  # pydicom fails on a damaged file in many ways
        raise InputError(f"{path}: it is damaged or cut short.") from error


def _numbers_by_name(dataset: Dataset) -> dict[str, list[int]]:
    found = defaultdict(list)
    if sop_class(dataset) != RT_STRUCTURE_SET:
        background = dataset.get("PixelPaddingValue", 0)  # a label map describes that too
        for segment in dataset.SegmentSequence:
            if (key := segment.SegmentNumber) != background:
                found[text(segment, "SegmentLabel", dataset) or f"segment {key}"].append(key)
        return found
    drawn = _contours_by_number(dataset)
    for region in dataset.StructureSetROISequence:
        key = int(number(region, "ROINumber"))
        if not drawn[key] or any(map(_is_closed, drawn[key])):
            found[text(region, "ROIName", dataset) or f"region {key}"].append(key)
    return found


def _contours_by_number(dataset: Dataset) -> dict[int, list[Dataset]]:
    # This sequence follows the contours, and pydicom reads a file that ends early in silence.
    if "RTROIObservationsSequence" not in dataset and _is_cut_short(dataset):
        raise InputError("it is cut short")
    found: dict[int, list[Dataset]] = defaultdict(list)
    for region in dataset.ROIContourSequence:
        found[int(number(region, "ReferencedROINumber"))] += region.get("ContourSequence") or []
    return found


def _is_cut_short(dataset: Dataset) -> bool:
    element = dataset.get_item("ROIContourSequence")
    return element is None or (element.is_raw and len(element.value or b"") < element.length)


def _is_closed(contour: Dataset) -> bool:
    return text(contour, "ContourGeometricType").startswith("CLOSED")


def _contoured(dataset: Dataset, image: Scan, own: bool) -> Structures:
    def points(contour: Dataset) -> np.ndarray:
        if (values := numbers(contour, "ContourData")) is None:
            raise InputError("one of its contours has no valid points")
        return values.reshape(-1, 3)

    outlines = {
        key: [points(contour) for contour in items if _is_closed(contour)]
        for key, items in _contours_by_number(dataset).items()
    }
    planes = [outline for items in outlines.values() for outline in items]
    layers, axis, slices = locate(planes, image, own)
    places = iter(slices)
    placed = {key: [(next(places), one) for one in items] for key, items in outlines.items()}
    for name, keys in _numbers_by_name(dataset).items():
        drawn: dict[int, np.ndarray] = {}
        for key in keys:
            by_slice = defaultdict(list)
            for index, outline in placed.get(key, []):
                if index is not None:
                    by_slice[index].append(in_slice(layers, index, outline))
            for index, flat in by_slice.items():
                drawn[index] = drawn.get(index, False) | contours.fill(flat, layers.size)
        yield name, np.moveaxis(layers.spread(drawn), 2, axis)


def _segmented(dataset: Dataset, image: Scan, own: bool) -> Structures:
    from monai_superunet.io.dicom.pixels import stored_frames

    count, size = frame_count(dataset), (dataset.Columns, dataset.Rows)
    check_size(size)
    stored, layers, axis = stored_frames(dataset), Layers.of(image), 2
    corners = [_corners(dataset, frame) for frame in range(count)]
    planes = [plane for plane in corners if plane is not None]
    if by_position := layers.to_patient is not None and len(planes) == count:
        layers, axis, slices = locate(planes, image, own)
    else:
        slices = [_referenced_slice(dataset, frame, image, size) for frame in range(count)]
    kind = text(dataset, "SegmentationType")
    half = dataset.MaximumFractionalValue / 2 if kind == "FRACTIONAL" else 0
    groups = (frame_group(dataset, n, "SegmentIdentificationSequence") for n in range(count))
    owners = [group.get("ReferencedSegmentNumber") for group in groups]
    if kind != "LABELMAP" and None in owners:
        raise InputError("one of its frames belongs to no segment")
    for name, keys in _numbers_by_name(dataset).items():
        drawn: dict[int, np.ndarray] = {}
        for frame, index in enumerate(slices):
            if index is not None and (kind == "LABELMAP" or owners[frame] in keys):
                values = stored(frame)[..., 0].T
                region = np.isin(values, keys) if kind == "LABELMAP" else values > half
                if by_position:
                    region = resampled(region, in_slice(layers, index, planes[frame]), layers)
                drawn[index] = drawn.get(index, False) | region
        yield name, np.moveaxis(layers.spread(drawn), 2, axis)


def _corners(dataset: Dataset, frame: int) -> np.ndarray | None:
    """A frame's first pixel, and the points one width and one height from it."""
    placement, spacing = placement_of(dataset, frame), pixel_spacing(dataset, frame)
    if placement is None or spacing is None:
        return None
    sides = placement.orientation * np.multiply(spacing, (dataset.Columns, dataset.Rows))[:, None]
    return placement.position + np.vstack([np.zeros(3), sides])


def _referenced_slice(dataset: Dataset, frame: int, image: Scan, size: tuple[int, int]) -> int:
    """Where there are no positions, as in a photograph, a frame names its source."""
    if size != image.size[:2]:
        raise InputError(
            f"it is {describe_size(size)}, and its image is {describe_size(image.size)}"
        )
    for source in frame_group(dataset, frame, "DerivationImageSequence").get(
        "SourceImageSequence", []
    ):
        wanted = (
            text(source, "ReferencedSOPInstanceUID"),
            number(source, "ReferencedFrameNumber", 1),
        )
        for index, own in enumerate(image.frames):
            if (read_instance(own.path).uid, own.number + 1) == wanted:
                return index
    if image.spatial_dims == 2 and not image.frames:
        return 0
    raise InputError(f"it does not refer to its image. {ELSEWHERE}")
