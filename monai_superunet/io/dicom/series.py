"""Sorts the DICOM files of a folder into stacks of slices and single images."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.instances import Instance, Role, read_instance, state_of
from monai_superunet.io.dicom.stacks import grouped, is_even, stacks_in
from monai_superunet.io.dicom.tags import is_dicom

DICOM_ENDINGS = (".dcm", ".dicom")
# Where a folder holds several series, each has a path with this ending, which is not on disk.
SERIES_ENDING = ".series"
# Looking inside every picture of a large dataset would be slow.
_OTHER_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".gz", ".nii", ".raw")


@dataclass
class Contents:
    """The DICOM files directly in one folder.

    Attributes:
        stacks: the slices under each series' path, with any damaged file that may be one.
        images: files that are read alone.
        ancillary: scouts, screenshots and dose grids.
        structures: RTSTRUCT and DICOM-SEG files.
    """

    stacks: dict[Path, list[Instance]] = field(default_factory=dict)
    images: list[Instance] = field(default_factory=list)
    ancillary: list[Instance] = field(default_factory=list)
    structures: list[Instance] = field(default_factory=list)


def contents_of(folder: Path) -> Contents:
    """The result is shared between callers, who must not change it."""
    names = sorted(entry.name for entry in os.scandir(folder) if _may_be_dicom(entry))
    return _sort(folder, tuple((name, state_of(folder / name)) for name in names))


# Each series of a large, flat export would otherwise sort the whole folder again.
@lru_cache(maxsize=8)
def _sort(folder: Path, files: tuple[tuple[str, tuple[int, ...]], ...]) -> Contents:
    roles: dict[Role, list[Instance]] = defaultdict(list)
    for instance in map(read_instance, _candidates(folder, [name for name, _ in files])):
        roles[instance.role].append(instance)
    contents = Contents(ancillary=roles[Role.ANCILLARY], structures=roles[Role.STRUCTURES])
    stacks: list[tuple[str, list[Instance]]] = []
    images = roles[Role.IMAGE]
    for members in grouped(images, [image.series for image in images]).values():
        parts = list(stacks_in([image for image in members if image.placement]))
        found = [(name, part) for name, part in parts if len(part) > 1]
        alone = [part[0] for _, part in parts if len(part) == 1]
        unplaced = [image for image in members if not image.placement]
        if found:
            # A reformatted series often opens with one picture that shows where its slices lie.
            contents.ancillary += alone
            # A slice that has lost its position must stop its series, not drop out of it.
            found = [(name, part + [i for i in unplaced if i.frames == 1]) for name, part in found]
            alone, unplaced = [], [image for image in unplaced if image.frames > 1]
        stacks += found
        contents.images += alone + unplaced
    for damaged in roles[Role.DAMAGED]:
        owners = [part for _, part in stacks if _may_belong(damaged, part)]
        for part in owners:
            part.append(damaged)
        if not owners:
            contents.images.append(damaged)
    contents.stacks = {folder: stacks[0][1]} if len(stacks) == 1 else _named(folder, stacks)
    return contents


def is_series(path: Path) -> bool:
    """Whether `path` has the form of a series' path."""
    return path.is_dir() or (path.name.endswith(SERIES_ENDING) and not path.exists())


def slices_of(path: Path) -> list[Instance]:
    """The files of the series at `path`."""
    folder = path if path.is_dir() else path.parent
    contents = contents_of(folder)
    if path in contents.stacks:
        return contents.stacks[path]
    if path != folder:
        children = (child for child in sorted(folder.iterdir()) if child.is_dir())
        if joined := joined_series(folder, map(contents_of, children)).get(path):
            return joined
        raise InputError("its folder holds no DICOM series of that name")
    if contents.stacks:
        names = ", ".join(sorted(series.name for series in contents.stacks))
        raise InputError(f"it holds {len(contents.stacks)} DICOM series. Add one of: {names}")
    if len(files := contents.images or contents.ancillary) != 1:
        raise InputError("it is a folder with no DICOM series")
    return files


def joined_series(parent: Path, children: Iterable[Contents]) -> dict[Path, list[Instance]]:
    """The series that an export has spread over the subfolders of `parent`, as CDs do."""
    files: list[Instance] = []
    damaged: list[Instance] = []
    for contents in children:
        stacked = [image for stack in contents.stacks.values() for image in stack]
        files += [image for image in stacked + contents.images if image.placement and image.series]
        damaged += [image for image in stacked if not image.placement]
    joined = {}
    for members in grouped(files, [f"{f.patient} {f.series}" for f in files]).values():
        folders = {image.path.parent for image in members}
        # Neither copies of a series nor a folder for each slice are parts of one volume.
        if not 1 < len(folders) < len(members) == len({image.uid for image in members}):
            continue
        for name, stack in stacks_in(members):
            if len({image.path.parent for image in stack}) > 1 and is_even(stack):
                own = [d for d in damaged if d.path.parent in folders and _may_belong(d, stack)]
                joined[parent / f"{_unique_name(name, stack)}{SERIES_ENDING}"] = stack + own
    return joined


def _may_belong(damaged: Instance, stack: list[Instance]) -> bool:
    return stack[0].series.startswith(damaged.series)


def _may_be_dicom(entry: os.DirEntry) -> bool:
    name = entry.name.lower()
    passed_over = name.startswith(".") or name == "dicomdir" or name.endswith(_OTHER_ENDINGS)
    return not passed_over and entry.is_file()


def _candidates(folder: Path, names: list[str]) -> list[Path]:
    """DICOM files, and files that are named as they are but have lost their beginning."""
    found = {n for n in names if n.lower().endswith(DICOM_ENDINGS) or is_dicom(folder / n)}
    forms = {re.sub(r"\d+", "0", name) for name in found}
    return [folder / name for name in names if re.sub(r"\d+", "0", name) in forms]


def _named(folder: Path, stacks: list[tuple[str, list[Instance]]]) -> dict[Path, list[Instance]]:
    uses = Counter(_plain(name).lower() for name, _ in stacks)
    paths = {}
    for name, slices in stacks:
        plain = _plain(name)
        chosen = plain if plain and uses[plain.lower()] == 1 else _unique_name(name, slices)
        paths[folder / f"{chosen}{SERIES_ENDING}"] = slices
    return paths


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")[:80]


def _unique_name(name: str, slices: list[Instance]) -> str:
    identity = min(f"{s.series} {s.uid or s.path.name}" for s in slices if s.placement)
    return f"{_plain(name) or 'series'}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
