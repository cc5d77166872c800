"""The images behind a folder of predictions: which they are, where they went, and any change."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

from monai_superunet.data.channels import Channels
from monai_superunet.data.naming import some
from monai_superunet.errors import InputError
from monai_superunet.io.channels import ChannelFiles
from monai_superunet.io.files import exists, files_of, find_scans
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.journal import Entry, file_digest, read_journal
from monai_superunet.utils.console import say


def identity(path: Path) -> str:
    """The same for every way of naming a file. A link is a file of its own, with its own name."""
    path = path.resolve() if path.name in ("", "..") else path
    return str(path.parent.resolve() / path.name)


def find_sources(inputs: Sequence[Path], folder: Path, entries: Sequence[Entry]) -> list[Path]:
    """The images that `inputs` name, without the masks of this or an earlier prediction."""
    outputs = _masks(folder, entries)
    sources: dict[str, Path] = {}
    for given in inputs:
        if not exists(given):
            raise InputError(f"{given} does not exist.")
        found = [given]
        if given.is_dir():
            masks = outputs | _masks(given, read_journal(given))
            found = [path for path in find_scans(given) if identity(path) not in masks]
        elif identity(given) in outputs:
            raise InputError(f"{given} is a mask in the output folder, not an image.")
        if not found:
            raise InputError(f"The folder '{given}' holds no images.")
        sources |= {identity(path): path for path in found}
    return list(sources.values())


def find_channel_files(sources: Sequence[Path], channels: Channels) -> dict[Path, ChannelFiles]:
    """The cases among `sources`, each under the file whose grid its mask will have."""
    cases, unused = channels.find(sources)
    if unused:
        say(f"Not used, since they are none of the channels {channels}: {some(unused)}.")
    return {case.grid_file: case for case in cases}


def other_channels(source: Path, files: Sequence[Path]) -> list[str]:
    """The paths of a case's further files from the folder of `source`, which hold after a move."""
    own = identity(source)
    others = [path for path in map(identity, files) if path != own]
    return [os.path.relpath(path, Path(own).parent) for path in others]


def set_source(entry: Entry, source: Path, folder: Path) -> None:
    entry.source, entry.relative = identity(source), ""
    with suppress(ValueError):  # Windows has no path from one drive to another
        entry.relative = os.path.relpath(entry.source, folder.resolve())


def record_image(entry: Entry, scan: Scan) -> None:
    """Note the present state of the entry's image, `scan`, as the one that its mask is for."""
    others = other_channels(Path(entry.source), [channel.path for channel in scan.channels])
    entry.channels = dict.fromkeys(others, "")
    files = _files_behind(entry)
    entry.stamp = _stamp(files)
    entry.digest, *digests = map(_digest, files)
    entry.channels = dict(zip(others, digests, strict=True))


def is_unchanged(entry: Entry, folder: Path) -> bool:
    """Whether the entry's image, in every channel, is still the one that its mask is for."""
    try:
        files = _files_behind(entry)
        if (stamp := _stamp(files)) != entry.stamp:
            if list(map(_digest, files)) != [entry.digest, *entry.channels.values()]:
                return False
            entry.stamp = stamp  # it was only moved, copied or touched
            entry.save(folder)
    except (OSError, InputError):
        return False
    return True


def follow_moves(entries: Sequence[Entry], sources: Sequence[Path], folder: Path) -> list[Entry]:
    """Point each entry whose image has moved at its new place. Returns those entries."""
    given = {identity(source) for source in sources}
    taken = {entry.source for entry in entries}
    moved, lost = [], []

    def move(entry: Entry, path: Path) -> None:
        set_source(entry, path, folder)
        taken.add(entry.source)
        moved.append(entry)

    for entry in (entry for entry in entries if entry.source not in given):
        gone = not exists(Path(entry.source))
        beside = Path(os.path.normpath(folder.resolve() / entry.relative))
        free = entry.relative and identity(beside) not in taken and exists(beside)
        # Where the old place still has an image, the project was copied or only the output moved.
        if free and (gone or content_of(beside) == entry.digest):
            move(entry, beside)
        elif gone or not entry.relative:
            lost.append(entry)
    names = {Path(entry.source).name for entry in lost}
    candidates: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in (path for path in map(Path, sorted(given - taken)) if path.name in names):
        for key in (content_of(path), str(path.stat().st_size) if path.is_file() else "series"):
            candidates[path.name, key].append(path)
    for entry in lost:
        old = Path(entry.source)
        if digest := entry.digest or (exists(old) and content_of(old)):
            same = candidates[old.name, digest]
        else:
            size = entry.stamp.partition(" ")[0]
            alike = candidates[old.name, size] + candidates[old.name, "series"]
            same = [path for path in alike if _fits_version_1(entry, path)]
        if same := [path for path in same if str(path) not in taken]:
            move(entry, max(same, key=lambda path: _shared_ending(path, old)))
    return moved


def _fits_version_1(entry: Entry, path: Path) -> bool:
    """With no digest to go by, the file's time or its folder's name must agree as well."""
    same_time = path.is_file() and entry.stamp.endswith(f" {path.stat().st_mtime_ns}")
    return same_time or path.parent.name == Path(entry.source).parent.name


def _shared_ending(one: Path, other: Path) -> int:
    pairs = zip(reversed(one.parts), reversed(other.parts), strict=False)
    return sum(takewhile(bool, (mine == theirs for mine, theirs in pairs)))


def _masks(folder: Path, entries: Sequence[Entry]) -> set[str]:
    return {identity(folder / name) for entry in entries for name in entry.file_names}


def _files_behind(entry: Entry) -> list[list[Path]]:
    """The files of each channel."""
    source = Path(entry.source)
    return [files_of(path) for path in (source, *(source.parent / own for own in entry.channels))]


def _stamp(channels: Sequence[Sequence[Path]]) -> str:
    # A program can put back a file's time of modification, but not its time of change.
    states = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, chain(*channels))]
    return hashlib.sha256(repr(states).encode()).hexdigest()[:16]


def _digest(files: Sequence[Path]) -> str:
    return hashlib.sha256(" ".join(map(file_digest, files)).encode()).hexdigest()[:32]


def content_of(path: Path) -> str:
    """The digest of the files behind a scan."""
    try:
        return _digest(files_of(path))
    except (OSError, InputError):
        return "unreadable"  # which is reported when it is segmented
