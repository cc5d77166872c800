"""Writes a mask as named, coloured segments that refer to their source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan

# The values of `--format`, and the ending of each one's file.
FORMATS = {"seg-nrrd": ".seg.nrrd", "dicom-seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm"}


def write_segments(
    format: str, path: Path, mask: np.ndarray, scan: Scan, class_names: Sequence[str]
) -> None:
    """Write class numbers on the grid of `scan`. `class_names` begins with the background."""
    raise InputError(f"{format} cannot be written yet")
