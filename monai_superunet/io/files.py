"""Finds image files in folders."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.series import (
    DICOM_ENDINGS,
    SERIES_ENDING,
    contents_of,
    is_series,
    joined_series,
    slices_of,
)

PICTURE_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".webp", ".dcm", ".dicom"),
)
VOLUME_ENDINGS = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
# A folder that holds this file was written by `predict`.
JOURNAL_NAME = ".superunet-journal"
OVERLAYS, PROBABILITIES = "overlays", "probabilities"

_ENDINGS = VOLUME_ENDINGS + PICTURE_ENDINGS


def stem(path: Path) -> str:
    """The name without its format's ending. Other dots stay."""
    name = path.name
    endings = (".seg.dcm", ".rtstruct.dcm", SERIES_ENDING, *_ENDINGS)
    ending = next((ending for ending in endings if name.lower().endswith(ending)), "")
    return name[: len(name) - len(ending)]


def is_scan_name(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(_ENDINGS)


def exists(path: Path) -> bool:
    """Whether `path` names a file, a folder, or one of several DICOM series in a folder."""
    return path.exists() or (is_series(path) and bool(files_of(path)))


def files_of(path: Path) -> list[Path]:
    """Every file whose bytes make up a scan: a series' slices, or a header and its data."""
    name = path.name.lower()
    data = []
    # What is damaged or missing is reported when the scan is read.
    with suppress(Exception):
        if is_series(path):
            data = sorted(instance.path for instance in slices_of(path))
        elif name.endswith((".nhdr", ".nrrd")):
            from monai_superunet.io.nrrd import nrrd_files

            data = nrrd_files(path)
        elif name.endswith((".mhd", ".mha")):
            from monai_superunet.io.metaimage import metaimage_files

            data = metaimage_files(path)
    own = [] if is_series(path) else [path]
    return [*own, *(file for file in data if file != path and file.exists())]


def existing_folder(folder: str | Path | int) -> Path:
    # MONAI's command line turns a folder called 2018 into a number.
    path = Path(str(folder)).expanduser()
    if not str(folder) or not path.is_dir():
        problem = "is not a folder" if str(folder) and path.exists() else "does not exist"
        raise InputError(f"The folder '{folder}' {problem}.")
    return path


def find_scans(folder: Path) -> list[Path]:
    """Every picture, volume and DICOM series under `folder`, sorted.

    A series is its folder, or `folder/NAME.series` where the folder holds several. Hidden files
    are passed over, and so are subfolders that hold predictions or a run, DICOM files that hold no
    image, and the scouts and screenshots that come with DICOM volumes.
    """
    places = dict(_walk(folder, set()))
    dicom = {place: contents_of(place) for place in places}
    found = {p / n for p, names in places.items() for n in names if not _has_dicom_ending(n)}
    stacks = {path: stack for own in dicom.values() for path, stack in own.stacks.items()}
    images = [image for own in dicom.values() for image in own.images]
    children = defaultdict(list)
    for place in places.keys() - {folder}:
        children[place.parent].append(dicom[place])
    joined = dict(chain.from_iterable(joined_series(*pair).items() for pair in children.items()))
    parts = {image.path for stack in joined.values() for image in stack}
    found |= {*joined, *(path for path, stack in stacks.items() if stack[0].path not in parts)}
    found |= {image.path for image in images} - parts
    if not stacks and all(image.frames == 1 for image in images):
        found |= {image.path for own in dicom.values() for image in own.ancillary}
    return sorted(found)


def find_structures(folder: Path) -> list[Path]:
    """Every RTSTRUCT and DICOM-SEG under `folder`, sorted."""
    places = (place for place, _ in _walk(folder, set()))
    return sorted(file.path for place in places for file in contents_of(place).structures)


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder, with the names in it that have a known ending."""
    if folder.resolve() in seen:
        return  # a link back up the tree
    seen = seen | {folder.resolve()}
    own = (OVERLAYS, PROBABILITIES) if (folder / JOURNAL_NAME).exists() else ()
    names = []
    for entry in os.scandir(folder):
        path, name = Path(entry.path), entry.name.lower()
        if name.startswith(".") or name == "__macosx" or name in own:
            continue
        if not entry.is_dir():
            names += [entry.name] if is_scan_name(name) else []
        elif not _is_output(path):
            yield from _walk(path, seen)
    yield folder, names


def _has_dicom_ending(name: str) -> bool:
    return name.lower().endswith(DICOM_ENDINGS)


def _is_output(folder: Path) -> bool:
    return (folder / JOURNAL_NAME).exists() or (folder / "configs" / "metadata.json").exists()
