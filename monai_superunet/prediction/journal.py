"""The record of what a folder of predictions holds, one small file for each case.

It lets a run resume, and tells our own files from the user's, which are never overwritten.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.utils.storage import read_json, write_json

FORMAT_VERSION = 2


@dataclass
class Entry:
    """One case's outputs.

    Attributes:
        name: of its output files.
        source: the image's absolute path.
        mask: the mask's file name.
        relative: the image's path from the output folder, which holds when both are moved.
        stamp: the sizes and times of the image's files, which spare reading them again.
        digest: of the content of those files.
        channels: the digest of each further channel's files, by their path from the image's folder.
        made_by: identifies the weights and the settings; None until the case is done.
        pixel_size: the scale that the user gave for the measurements.
        scheme: what the mask's values mean.
        files: for the mask in each format, the digests under which the file is ours. Version 1
            stored none.
        corrections: the digest of each file that the user had changed when `rows` were measured.
        trained_on: whether the bundle was trained or validated on this image.
        rows: of `summary.csv`.
    """

    name: str
    source: str
    mask: str
    relative: str = ""
    stamp: str = ""
    digest: str = ""
    channels: dict[str, str] = field(default_factory=dict)
    made_by: str | None = None
    pixel_size: float | None = None
    scheme: dict[str, Any] | None = None
    files: dict[str, list[str]] | None = None
    corrections: dict[str, str] = field(default_factory=dict)
    trained_on: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)

    @property
    def file_names(self) -> list[str]:
        """The mask, and its copies in other formats."""
        return list(dict.fromkeys([self.mask, *(self.files or ())]))

    def save(self, folder: Path) -> None:
        write_json(_path(folder, self.name), {"format_version": FORMAT_VERSION, **asdict(self)})


def read_journal(folder: Path) -> list[Entry]:
    entries = map(_read, (folder / JOURNAL_NAME).glob("[!.]*.json"))
    return sorted(entries, key=lambda entry: entry.name)


def read_entry(folder: Path, name: str) -> Entry | None:
    return _read(_path(folder, name)) if _path(folder, name).exists() else None


def stored_scheme(folder: Path) -> LabelScheme | None:
    """What the masks that `predict` wrote to `folder` mean, if they all mean the same."""
    entries = [entry for entry in read_journal(folder) if (folder / entry.mask).exists()]
    if len({json.dumps(entry.scheme) for entry in entries}) == 1 and entries[0].scheme:
        return LabelScheme.from_json(entries[0].scheme)
    return None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _path(folder: Path, name: str) -> Path:
    return folder / JOURNAL_NAME / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:24]}.json"


def _read(path: Path) -> Entry:
    stored = read_json(path)
    version = stored.pop("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path.parents[1]} was written by a newer release. Upgrade monai_superunet, or "
            "choose another output folder."
        )
    if version == 1:
        # The image's size and time, then a signature that no present bundle has.
        stored["stamp"] = " ".join(stored.pop("made_from").split()[:2])
    return Entry(**stored)
