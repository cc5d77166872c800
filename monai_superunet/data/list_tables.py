"""Reads a CSV list of cases as a spreadsheet saves it, and works out what its columns are."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.errors import InputError

_SEPARATORS = "\t;|,"
_FILE, _ID = "(path|file|filename|filepath)?", "(id|no|nr|num|number|code)?"
# Headers without their case, spaces and punctuation. A later pattern counts only if none fits an
# earlier one.
_HEADERS = {
    "image": (f"images?{_FILE}", f"(img|scan|volume){_FILE}|(img|image)name", "(file)?(path|name)"),
    "label": (
        f"(label|mask)s?{_FILE}",
        f"(seg|segmentation|gt|groundtruth|annotation){_FILE}|(label|mask)name",
    ),
    "subject": (
        "(subject|patient)(id)?",
        f"(subject|patient|participant|person|individual|volunteer|donor|child|animal|mouse){_ID}",
        f"(subj|sub|pat|pt){_ID}|pid|mrn|(subject|patient)name",
    ),
    "split": ("split",),
}
# These could mean other things, so their cells must bear them out.
_SUBJECT_IF_REPEATED = f"(case|video|slide|study|exam){_ID}"
_SPLIT_IF_PARTS = r"\w*(set|split|partition)\w*|part|phase|stage|usage|mode|group|fold"


@dataclass(frozen=True)
class ListTable:
    """A list's rows by line number, with cells under image, label, subject and split.

    Attributes:
        headers: the file's own header for each of those columns that it has.
        unused: its other headers.
    """

    rows: dict[int, dict[str, str]]
    headers: dict[str, str]
    unused: list[str]


def read_table(path: Path) -> ListTable:
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    start = next((n for n, line in enumerate(lines) if is_header(line)), None)
    if start is None:
        raise InputError(f"{path} has no header row with the columns image and label.")
    # pandas runs this sniffer too, but cannot be told the choices, and then misses bars.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        separator = sniffer.sniff(lines[start], _SEPARATORS).delimiter
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        (_, header), *numbered = [
            (start + reader.line_num, [cell.strip() for cell in row]) for row in reader
        ]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None
    body = {
        line: row + [""] * (len(header) - len(row))
        for line, row in numbered
        if any(row) and row != header
    }
    columns = _columns(path, header, list(body.values()))
    rows = {line: {key: row[n] for key, n in columns.items()} for line, row in body.items()}
    return ListTable(
        {line: cells for line, cells in rows.items() if any(cells.values())},
        {key: header[n] for key, n in columns.items()},
        [name for n, name in enumerate(header) if name and n not in columns.values()],
    )


def is_header(line: str) -> bool:
    cells = re.split(f"[{_SEPARATORS}]", line)
    return all(_fitting(cells, _HEADERS[key]) for key in ("image", "label"))


def _columns(path: Path, header: list[str], rows: list[list[str]]) -> dict[str, int]:
    found = {key: _fitting(header, patterns) for key, patterns in _HEADERS.items()}
    if not found["image"] or not found["label"]:
        raise InputError(f"{path} has no header row with the columns image and label.")
    repeated = [
        n
        for n in _fitting(header, [_SUBJECT_IF_REPEATED])
        if 1 < len({row[n] for row in rows}) < len(rows)
    ]
    found["subject"] = found["subject"] or repeated[:1]
    found["split"] = found["split"] or [
        n
        for n in _fitting(header, [_SPLIT_IF_PARTS])
        if any(naming.named_part(row[n]) for row in rows)
    ]
    for key, columns in found.items():
        if len(columns) > 1:
            one, other = (header[n] for n in columns[:2])
            raise InputError(f"{path} has two {key} columns, {one!r} and {other!r}. Rename one.")
    return {key: columns[0] for key, columns in found.items() if columns}


def _fitting(header: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """The columns that fit the first of `patterns` that any fits."""
    plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    fits = ([n for n, cell in enumerate(plain) if re.fullmatch(p, cell)] for p in patterns)
    return next(filter(None, fits), [])
