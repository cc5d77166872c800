"""Reads cases from a CSV file or from a Decathlon `dataset.json`."""

import csv
import io
import re
from itertools import zip_longest
from pathlib import Path, PureWindowsPath

import pandas as pd

from monai_superunet.data import naming
from monai_superunet.data.cases import Case, Part
from monai_superunet.errors import InputError, listing
from monai_superunet.utils.storage import read_json

_COLUMNS = {
    "image": "image",
    "images": "image",
    "label": "label",
    "labels": "label",
    "mask": "label",
    "masks": "label",
    "subject": "subject",
    "patient": "subject",
    "split": "split",
}
_SUFFIX = re.compile(r"[ _-]?(path|file|filename)$|(?<=subject|patient)[ _-]?id$")
_DECATHLON_PARTS: dict[str, Part | None] = {
    "training": None,
    "validation": "validation",
    "test": "test",
}
Row = tuple[Path, Path | None, str, Part | None]


def read_csv_cases(path: Path) -> list[Case]:
    """Cases from the columns image and label, and optionally subject and split."""
    table = _read_table(path)
    rows: list[Row] = []
    problems = []
    for line, cells in zip(table.index, table.to_dict("records"), strict=True):
        split, label = cells.get("split", ""), cells["label"]
        part = naming.named_part(split)
        if split and not part:
            problems.append(f"line {line}: the split {split!r} is not train, val or test.")
        if not cells["image"] or not (label or part == "test"):
            problems.append(f"line {line}: the {'label' if cells['image'] else 'image'} is empty.")
        if cells.get("subject") == "" and table["subject"].any():
            problems.append(f"line {line}: the subject is empty, though other rows have one.")
        files = [_beside(path, name) if name else None for name in (cells["image"], label)]
        rows.append((files[0] or path, files[1], cells.get("subject", ""), part))
    if problems:
        raise listing(f"{path} has rows that cannot be used:", problems)
    return _cases(path, rows)


def is_case_list(path: Path) -> bool:
    """Whether a CSV file that lies among the data is meant as its list of cases."""
    text = path.read_bytes()[:4096].replace(b"\0", b"").lower()
    lines = text.splitlines()[:10]
    return any(b"image" in line and (b"label" in line or b"mask" in line) for line in lines)


def read_decathlon(path: Path) -> list[Case]:
    """The labelled cases of a `dataset.json`."""
    listed = read_json(path)
    try:
        rows: list[Row] = [
            (_beside(path, item["image"]), _beside(path, item["label"]), "", part)
            for key, part in _DECATHLON_PARTS.items()
            for item in listed.get(key, [])
            if key == "training" or (isinstance(item, dict) and "label" in item)
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path}: each training entry needs an image and a label.") from None
    return _cases(path, rows)


def decathlon_classes(folder: Path) -> dict[int, str]:
    """The class names that a folder's `dataset.json` gives, by value."""
    path = folder / "dataset.json"
    pairs = read_json(path).get("labels", {}).items() if path.is_file() else []
    # The Decathlon maps values to names, and nnU-Net names to values.
    both_ways = [(str(a), str(b)) for pair in pairs for a, b in (pair, pair[::-1])]
    return {int(value): name for value, name in both_ways if value.isdigit()}


def _read_table(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for separator in ",;\t|":
        try:
            rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            table = pd.DataFrame(zip_longest(*rows, fillvalue=""), dtype=object).T.map(str.strip)
        except csv.Error as error:
            raise InputError(f"{path} is not a CSV file: {error}.") from None
        table.index += 1
        for line, cells in table.head(20).iterrows():
            header = [_COLUMNS.get(_SUFFIX.sub("", cell.lower()), "") for cell in cells]
            if {"image", "label"} <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path} has two {twice[0]} columns.")
                body = table.loc[line:].iloc[1:]
                body = body[body.ne(cells).any(axis=1)].set_axis(header, axis=1)
                body = body.loc[:, body.columns != ""]
                return body[body.ne("").any(axis=1)]
    raise InputError(f"{path} has no header row with the columns image and label.")


def _beside(listing_file: Path, name: str) -> Path:
    return listing_file.parent / PureWindowsPath(name).as_posix()


def _cases(path: Path, rows: list[Row]) -> list[Case]:
    if not rows:
        raise InputError(f"{path} lists no cases.")
    rows = list(dict.fromkeys(rows))
    label_of: dict[Path, Path | None] = {}
    for image, label, *_ in rows:
        if label_of.setdefault(image, label) != label:
            raise InputError(f"{path} gives {image} two labels, {label_of[image]} and {label}.")
    names = naming.distinct_names([row[0] for row in rows])
    return [
        Case(name, image, label, subject or name, part)
        for name, (image, label, subject, part) in zip(names, rows, strict=True)
    ]
