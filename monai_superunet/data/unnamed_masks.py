"""Finds labels that are named after their structures, as `tumour` beside `ct` and `pet`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_superunet.data.channel_names import known_key
from monai_superunet.data.pairing import own_name
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_scan

_MOST_VALUES = 32


def masks_beside_channels(files: Sequence[Path]) -> list[Path]:
    """The files that lie beside a named channel in every folder, if they hold class numbers."""
    others = [file for file in files if not known_key(Path("/", file.name))]
    homes = {file.parent for file in set(files) - set(others)}
    examples = {own_name(file): file for file in others}
    recurring = 2 * len(examples) <= len(others)
    if not recurring or not all(file.parent in homes for file in others):
        return []
    return others if all(map(_holds_classes, examples.values())) else []


def _holds_classes(file: Path) -> bool:
    try:
        values = np.unique(read_scan(file).values)
    except InputError:
        return False
    return len(values) <= _MOST_VALUES and bool((values == values.round()).all())
