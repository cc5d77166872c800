"""Finds image files in folders."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monai_superunet.errors import InputError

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
    ending = next((ending for ending in _ENDINGS if name.lower().endswith(ending)), "")
    return name[: len(name) - len(ending)]


def is_scan_name(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(_ENDINGS)


def is_dicom(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def exists(path: Path) -> bool:
    """Whether `path` names a file, a folder, or one of several DICOM series in a folder."""
    return path.exists()


def files_of(path: Path) -> list[Path]:
    """Every file whose bytes make up a scan: a series' slices, or a header and its data."""
    from monai_superunet.io.metaimage import metaimage_files
    from monai_superunet.io.nrrd import nrrd_files

    if path.is_dir():
        return sorted(file for file in path.iterdir() if is_dicom(file))
    name = path.name.lower()
    data = []
    # A damaged header is reported when the scan is read.
    with suppress(Exception):
        if name.endswith((".nhdr", ".nrrd")):
            data = nrrd_files(path)
        elif name.endswith((".mhd", ".mha")):
            data = metaimage_files(path)
    return [path, *(file for file in data if file != path and file.exists())]


def existing_folder(folder: str | Path | int) -> Path:
    # MONAI's command line turns a folder called 2018 into a number.
    path = Path(str(folder)).expanduser()
    if not str(folder) or not path.is_dir():
        problem = "is not a folder" if str(folder) and path.exists() else "does not exist"
        raise InputError(f"The folder '{folder}' {problem}.")
    return path


def find_scans(folder: Path) -> list[Path]:
    """Every picture, volume and DICOM series under `folder`, sorted.

    Hidden files are passed over, and so are subfolders that hold predictions or a run. DICOM
    slices count as their folder.
    """
    return sorted(_walk(folder, set()))


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:
        return  # a link back up the tree
    seen = seen | {folder.resolve()}
    own = (OVERLAYS, PROBABILITIES) if (folder / JOURNAL_NAME).exists() else ()
    dicoms = []
    for entry in os.scandir(folder):
        path, name = Path(entry.path), entry.name.lower()
        if name.startswith(".") or name == "__macosx" or name in own:
            continue
        if entry.is_dir():
            if not _is_output(path):
                yield from _walk(path, seen)
        elif name.endswith((".dcm", ".dicom")) or (not name.endswith(_ENDINGS) and is_dicom(path)):
            dicoms.append(path)
        elif name.endswith(_ENDINGS):
            yield path
    yield from [folder] if _is_series(dicoms) else dicoms


def _is_output(folder: Path) -> bool:
    return (folder / JOURNAL_NAME).exists() or (folder / "configs" / "metadata.json").exists()


def _is_series(dicoms: list[Path]) -> bool:
    if len(dicoms) < 2:
        return False
    from monai_superunet.io.volumes import is_dicom_slice

    return is_dicom_slice(min(dicoms))
