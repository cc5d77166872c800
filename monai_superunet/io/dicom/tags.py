"""Recognises DICOM files, opens them, and looks up their attributes."""

import re
from collections.abc import MutableSequence
from pathlib import Path
from typing import Any

import numpy as np

Dataset = Any  # pydicom's

# With no preamble, a file opens with one of a few elements and a short length.
_FIRST_ELEMENT = re.compile(
    rb"(\x02\0[\0-\x02]\0|\x08\0[\0\x01\x05\x08\x12\x13\x16]\0|\0\x08\0[\0\x01\x05\x08\x12\x13\x16])"
    rb"(UL|OB|UI|CS|DA|TM|[\x01-\x80]\0\0\0)"
)
_SEGMENTS_AND_CONTOURS = (0x0062, 0x3006)
_PIXELS = 0x7FE0


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or bool(_FIRST_ELEMENT.match(start))


def read_dataset(path: Path, *, brief: bool = False) -> Dataset:
    """With `brief`, the pixels, segments and contours are left unread."""
    from pydicom import filereader, uid

    def is_bulk(tag: Any, *_: Any) -> bool:
        return tag.group in _SEGMENTS_AND_CONTOURS or tag.group >= _PIXELS

    with path.open("rb") as file:
        dataset: Dataset = filereader.read_partial(file, is_bulk if brief else None, force=True)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            file.seek(0)
            start = file.read(6)
            explicit = uid.ExplicitVRLittleEndian if start[0] else uid.ExplicitVRBigEndian
            syntax = explicit if start[4:].isalpha() else uid.ImplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def text(dataset: Dataset, keyword: str, within: Dataset = None) -> str:
    """An attribute as it is written, or "". `within` is the file that holds a nested item.

    pydicom's own conversion prints a warning for every overlong or anonymised value.
    """
    from pydicom import charset

    value = dataset.get_item(keyword).value if keyword in dataset else None
    if isinstance(value, bytes):
        encodings = charset.convert_encodings((within or dataset).get("SpecificCharacterSet"))
        value = charset.decode_bytes(value, encodings, {0x5C, 0x5E, 0x3D})
    elif isinstance(value, MutableSequence):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip("\0 ")


def numbers(dataset: Dataset, keyword: str, count: int | None = None) -> np.ndarray | None:
    """A decimal or integer string's values, or None unless there are `count` valid ones."""
    try:
        values = np.array(text(dataset, keyword).split("\\"), float)
    except ValueError:
        return None
    return values if count in (None, len(values)) and np.isfinite(values).all() else None


def number(dataset: Dataset, keyword: str, default: float = 0) -> float:
    values = numbers(dataset, keyword)
    return default if values is None else float(values[0])


def frame_count(dataset: Dataset) -> int:
    return max(int(number(dataset, "NumberOfFrames", 1)), 1)


def frame_group(dataset: Dataset, frame: int, group: str) -> Dataset:
    """What holds the attributes of a functional group for one frame.

    That is the frame's own item, else the shared one, else the file, as in a classic image.
    """
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    items = [*([own[frame]] if frame < len(own) else []), *shared]
    return next((item.get(group)[0] for item in items if item.get(group)), dataset)
