"""Sorts the DICOM files of a folder into stacks of slices and single images."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.grid import SAME_POSITION
from monai_superunet.io.dicom.instances import Instance, Role, read_instance
from monai_superunet.io.dicom.tags import is_dicom

DICOM_ENDINGS = (".dcm", ".dicom")
# Where a folder holds several series, each has a path with this ending, which is not on disk.
SERIES_ENDING = ".series"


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
    roles: dict[Role, list[Instance]] = defaultdict(list)
    for instance in map(read_instance, _candidates(folder)):
        roles[instance.role].append(instance)
    contents = Contents(ancillary=roles[Role.ANCILLARY], structures=roles[Role.STRUCTURES])
    stacks: list[tuple[str, list[Instance]]] = []
    for members in _grouped(roles[Role.IMAGE], lambda image: image.series).values():
        parts = list(_parts([image for image in members if image.placement]))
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
        owners = [part for _, part in stacks if part[0].series.startswith(damaged.series)]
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
        raise InputError("its folder holds no DICOM series of that name")
    if contents.stacks:
        names = ", ".join(sorted(series.name for series in contents.stacks))
        raise InputError(f"it holds {len(contents.stacks)} DICOM series. Add one of: {names}")
    if len(files := contents.images or contents.ancillary) != 1:
        raise InputError("it is a folder with no DICOM series")
    return files


def _candidates(folder: Path) -> list[Path]:
    """DICOM files, and files that are named as they are but have lost their beginning."""
    names = sorted(entry.name for entry in os.scandir(folder) if entry.is_file())
    names = [name for name in names if name[0] != "." and name.upper() != "DICOMDIR"]
    found = {n for n in names if n.lower().endswith(DICOM_ENDINGS) or _is_unmarked(folder / n)}
    forms = {re.sub(r"\d+", "0", name) for name in found}
    return [folder / name for name in names if re.sub(r"\d+", "0", name) in forms]


def _is_unmarked(path: Path) -> bool:
    """Whether a file is DICOM with no ending that says so. Opening every picture would be slow."""
    common = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".gz", ".nii", ".raw")
    return not path.name.lower().endswith(common) and is_dicom(path)


def _grouped(images: Iterable[Instance], key: Callable[[Instance], str]) -> dict[str, list]:
    groups = defaultdict(list)
    for image in images:
        groups[key(image)].append(image)
    return groups


def _parts(slices: list[Instance]) -> Iterator[tuple[str, list[Instance]]]:
    """One series' slices by orientation, then by echo, phase or whatever makes them repeat."""
    planes: list[list[Instance]] = []
    # An export may hold one slice twice.
    for image in {(s.uid or s.path, _height(s), *s.variants.values()): s for s in slices}.values():
        assert image.placement
        for plane in planes:
            if plane[0].placement and image.placement.is_parallel_to(plane[0].placement):
                plane.append(image)
                break
        else:
            planes.append([image])
    several = sum(len(plane) > 1 for plane in planes) > 1
    for plane in planes:
        assert plane[0].placement
        view = ("sagittal", "coronal", "axial")[np.abs(plane[0].placement.normal).argmax()]
        name = f"{plane[0].series_name} {view if several else ''}"
        yield from _split(name, plane)


def _split(name: str, slices: list[Instance]) -> Iterator[tuple[str, list[Instance]]]:
    positions = _positions(slices)
    for variant in slices[0].variants if 1 < positions < len(slices) else ():
        groups = _grouped(slices, lambda image, key=variant: image.variants[key])  # type: ignore[misc]
        # Each part must be a whole volume. What cannot be split so is refused when it is read.
        if len(groups) > 1 and all(_positions(part) == positions for part in groups.values()):
            for value, part in groups.items():
                yield from _split(f"{name} {variant}{value}", part)
            return
    yield name, slices


def _height(image: Instance) -> float:
    return float(image.placement.position @ image.placement.normal) if image.placement else 0


def _positions(slices: list[Instance]) -> int:
    assert slices[0].placement
    places = np.array([image.placement.position for image in slices if image.placement])
    return 1 + int((np.diff(np.sort(places @ slices[0].placement.normal)) > SAME_POSITION).sum())


def _named(folder: Path, stacks: list[tuple[str, list[Instance]]]) -> dict[Path, list[Instance]]:
    names = [re.sub(r"\W+", "_", name).strip("_")[:80] for name, _ in stacks]
    uses = Counter(name.lower() for name in names)
    paths = {}
    for name, (_, slices) in zip(names, stacks, strict=True):
        if not name or uses[name.lower()] > 1:
            identity = min(f"{s.series} {s.uid or s.path.name}" for s in slices if s.placement)
            name = f"{name or 'series'}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
        paths[folder / f"{name}{SERIES_ENDING}"] = slices
    return paths
