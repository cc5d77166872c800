"""Reads the segments of a 3D Slicer `.seg.nrrd` file.

The format is defined at
https://slicer.readthedocs.io/en/latest/developer_guide/modules/segmentations.html.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import nrrd
import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.nrrd import read_nrrd_header
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan

_SEGMENT = re.compile(r"Segment(\d+)_(?:Name|ID)")


@dataclass(frozen=True)
class Segment:
    """A segment is one value of one layer. In older files it is a whole layer."""

    name: str
    layer: int
    value: int | None

    def mask(self, layer: np.ndarray) -> np.ndarray:
        return layer != 0 if self.value is None else layer == self.value


@dataclass(frozen=True)
class Segmentation:
    """A file's voxels, and what they stand for.

    Attributes:
        scan: has a channel for each layer.
        offset: of its first voxel in the image that was segmented.
    """

    scan: Scan
    segments: tuple[Segment, ...]
    offset: tuple[int, ...]


def has_segments(path: Path) -> bool:
    """Whether a file is a segmentation, as against a plain mask or another format."""
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            return False
    try:
        header = read_nrrd_header(path)
    except (nrrd.errors.NRRDError, ValueError):
        return False  # reading it will report the fault
    return any(map(_SEGMENT.fullmatch, header)) or (
        max(header.get("sizes", [0])) == 1 and any(k.startswith("Segmentation_") for k in header)
    )


def is_empty(scan: Scan) -> bool:
    """Slicer saves a single voxel, with no real geometry, where nothing is marked."""
    return max(scan.size) == 1


def read_segmentation(path: Path) -> Segmentation:
    scan, header = read_scan(path), read_nrrd_header(path)
    kinds = (header.get(f"Segmentation_{word}Representation", "") for word in ("Source", "Master"))
    if any("Fractional" in kind for kind in kinds):
        raise InputError("it is a fractional labelmap. Save it as a binary labelmap")
    numbers = sorted({int(hit[1]) for hit in map(_SEGMENT.fullmatch, header) if hit})
    try:
        segments = tuple(_segment(header, number) for number in numbers)
        offset = header.get("Segmentation_ReferenceImageExtentOffset", "0 0 0").split()
        segmentation = Segmentation(scan, segments, tuple(map(int, offset)))
    except ValueError:
        raise InputError("a segment's layer, value or offset is not a whole number") from None
    if not is_empty(scan):
        _check_segments(scan, segments)
    return segmentation


def _segment(header: dict[str, str], number: int) -> Segment:
    name, identifier, layer, value = (
        header.get(f"Segment{number}_{key}") for key in ("Name", "ID", "Layer", "LabelValue")
    )
    return Segment(
        name or identifier or f"Segment_{number + 1}",
        int(layer) if layer else 0 if value else number,
        int(value) if value else None,
    )


def _check_segments(scan: Scan, segments: tuple[Segment, ...]) -> None:
    for segment in segments:
        if segment.layer not in range(len(scan.values)):
            raise InputError(f"the layer of its segment {segment.name!r} is missing")
    for number, layer in enumerate(scan.values):
        named = {segment.value for segment in segments if segment.layer == number}
        unnamed = set(np.unique(layer.T[layer.T != 0]).tolist()) - named
        if unnamed and None not in named:
            raise InputError(f"no segment is named for its value {min(unnamed):g}")
