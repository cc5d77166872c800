"""Reads a label that a viewer has submitted as the bundle's class numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_superunet.data.labels.encoding import name_key
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import is_structures
from monai_superunet.io.files import PICTURE_ENDINGS
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.label.slices import read_slices
from monai_superunet.label.viewer_grid import ViewerGrid


def read_submission(
    label: Path, image: Path, segments: Sequence[str], scheme: LabelScheme, spatial_dims: int
) -> tuple[np.ndarray, Scan]:
    """The label's class numbers, and the scan on whose grid they lie.

    Args:
        segments: what the label's values from 1 on stand for. A viewer numbers them in the order
            of its list of segments, which the user can change.
    """
    scan = read_image(image, spatial_dims)
    own = LabelScheme.from_values(["background", *segments], range(len(segments) + 1))
    if label.suffix == ".bin":
        numbers = read_slices(label, scan)
        if numbers.max() > len(segments):
            raise InputError(f"The label has the value {numbers.max()}, which is no segment's.")
    elif is_structures(label) or label.name.lower().endswith(PICTURE_ENDINGS):
        numbers = own.read(label, scan)
    else:
        numbers = _read_from_itk(label, own, ViewerGrid.of(image, scan))
    known = {name_key(name): number for number, name in enumerate(scheme.names)}
    classes = np.zeros(len(own.names), np.uint8)
    for number in np.unique(numbers[numbers > 0]).tolist():
        if name_key(own.names[number]) not in known:
            raise InputError(
                f"The segment {own.names[number]!r} is not one of the bundle's classes: "
                f"{', '.join(scheme.names[1:])}. Rename it or remove it."
            )
        classes[number] = known[name_key(own.names[number])]
    return classes[numbers], scan


def _read_from_itk(label: Path, scheme: LabelScheme, grid: ViewerGrid) -> np.ndarray:
    try:
        return grid.turned(scheme.read(label, grid.unturned_scan()))
    except InputError:
        if grid.scan.spatial_dims == 2:
            raise
        # ITK and NiBabel place a NIfTI file apart where its qform and its sform differ.
        return scheme.read(label, grid.scan)
