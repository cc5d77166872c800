"""The record of what a folder of predictions holds, one small file for each case.

It lets a run resume, and tells our own files from the user's, which are never overwritten.
"""

import hashlib
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.utils.storage import read_json, write_json


@dataclass
class Entry:
    """One case's outputs.

    Attributes:
        name: of its output files.
        source: the image's absolute path.
        mask: the mask's file name.
        made_from: identifies the image's state, the weights and the settings; empty until done.
        trained_on: whether the bundle was trained or validated on this image.
        rows: of `summary.csv`.
    """

    name: str
    source: str
    mask: str
    made_from: str = ""
    trained_on: bool = False
    rows: list[dict[str, Any]] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        digest = hashlib.sha256(os.fsencode(self.name)).hexdigest()[:24]
        write_json(folder / JOURNAL_NAME / f"{digest}.json", asdict(self))


def read_journal(folder: Path) -> list[Entry]:
    entries = (Entry(**read_json(path)) for path in (folder / JOURNAL_NAME).glob("[!.]*.json"))
    return sorted(entries, key=lambda entry: entry.name)
