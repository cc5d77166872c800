"""Finds and reads the masks that a user has changed since `predict` wrote them."""

import gzip
from contextlib import suppress
from pathlib import Path

import numpy as np

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.files import OVERLAYS
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.journal import Entry, file_digest

# How version 1's files begin their compressed data. An editor saves them otherwise.
_VERSION_1_PNG = b"IDAT\x78\x5e"
_VERSION_1_GZIP = gzip.compress(b"", compresslevel=1, mtime=0)[:10]


def find_corrections(entry: Entry, folder: Path) -> dict[str, str]:
    """The digest of each of a case's masks that is not as we wrote it, the latest first."""
    paths = [folder / name for name in entry.file_names if (folder / name).is_file()]
    paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    digests = {path.name: file_digest(path) for path in paths}
    if entry.files is None:
        return {} if not digests or _is_as_version_1_wrote_it(entry, folder) else digests
    return {name: own for name, own in digests.items() if own not in entry.files.get(name, ())}


def read_correction(entry: Entry, path: Path, scan: Scan, scheme: LabelScheme) -> np.ndarray:
    """The class numbers in one of the entry's files.

    Raises:
        InputError: if it is damaged, is not on the image's grid, or has other classes.
    """
    own = LabelScheme.from_json(entry.scheme) if entry.scheme else scheme
    names = own.names[1:] if entry.scheme else tuple(row["class"] for row in entry.rows)
    if names and names != scheme.names[1:]:
        raise InputError(f"it was made for other classes ({', '.join(names)}).")
    return own.read_mask(path, scan) if path.name == entry.mask else own.read(path, scan)


def _is_as_version_1_wrote_it(entry: Entry, folder: Path) -> bool:
    """Version 1 stored no digest, so the file's time, compression and counts must all agree."""
    path, overlay = folder / entry.mask, folder / OVERLAYS / f"{entry.name}.jpg"
    with suppress(OSError):
        # The overlay was written after the mask, but a copy may have lost all the times.
        times_hold = entry.stamp.endswith(f" {Path(entry.source).stat().st_mtime_ns}")
        if times_hold and path.stat().st_mtime > overlay.stat().st_mtime + 2:
            return False
    with path.open("rb") as file:
        start = file.read(1024)
    if not entry.rows or not (start.startswith(_VERSION_1_GZIP) or _VERSION_1_PNG in start):
        return False
    try:
        mask = read_scan(path)
    except InputError:
        return False
    classes = mask.values if mask.indices is None else mask.indices
    counts = np.unique(classes[classes != 0], return_counts=True)[1].tolist()
    recorded = [row.get("pixels", row.get("voxels")) for row in entry.rows]
    return counts == [count for count in recorded if count]
