"""Writes a mask as named, coloured segments that refer to their source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError, unknown
from monai_superunet.io.scan import Scan
from monai_superunet.utils.storage import replacing

# The values of `--format`, and the ending of each one's file.
FORMATS = {"seg-nrrd": ".seg.nrrd", "dicom-seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm"}


def write_segments(
    format: str, path: Path, mask: np.ndarray, scan: Scan, class_names: Sequence[str]
) -> None:
    """Write class numbers on the grid of `scan`. `class_names` begins with the background.

    Raises:
        InputError: where the format cannot refer to this source. Nothing is written then.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    try:
        with replacing(path) as draft:
            _write(format, draft, mask, scan, class_names[1:])
    except InputError as error:
        raise InputError(f"{error}.") from None


def _write(format: str, path: Path, mask: np.ndarray, scan: Scan, names: Sequence[str]) -> None:
    # The command line imports FORMATS, and must not wait for these writers' libraries.
    if format == "seg-nrrd":
        from monai_superunet.io.seg_nrrd import write_seg_nrrd

        return write_seg_nrrd(path, mask, scan, names)
    if not scan.frames:
        raise InputError("it is not DICOM, so a DICOM file cannot refer to it. Use seg-nrrd")
    from monai_superunet.io.dicom import derived, rtstruct, seg

    derived.check_names(names)
    write = seg.write_seg if format == "dicom-seg" else rtstruct.write_rtstruct
    return write(path, mask, scan, names)
