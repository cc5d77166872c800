"""Reads cases from a CSV file, a Decathlon `dataset.json` or a list of MONAI's dictionaries."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import claim_annotations
from monai_superunet.data.cases import Case, Part
from monai_superunet.data.label_sources import CocoImage, LabelSource
from monai_superunet.data.list_tables import is_header, read_table
from monai_superunet.errors import InputError, listing
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import read_json

_ONE_FILE_EACH = (
    "A list gives one image for each case. For channels in separate files, give their folder as "
    "the data, with --images once for each."
)
_DECATHLON_PARTS: dict[str, Part | None] = {
    "training": None,
    "validation": "validation",
    "test": "test",
}
Row = tuple[Path, Path | None, str, Part | None]


def read_csv_cases(path: Path) -> list[Case]:
    """Cases from the columns image and label, and optionally subject and split."""
    table = read_table(path)
    if channels := [h for h in table.unused if re.fullmatch(r"(image|img)[ _]?\d+", h, re.I)]:
        raise InputError(f"{path} has a second image column, {channels[0]!r}. {_ONE_FILE_EACH}")
    has_subjects = any(cells.get("subject") for cells in table.rows.values())
    rows: list[Row] = []
    problems = []
    for line, cells in table.rows.items():
        split, label = cells.get("split", ""), cells["label"]
        part = naming.named_part(split)
        if split and not part:
            problems.append(f"line {line}: the split {split!r} is not train, val or test.")
        if not cells["image"] or not (label or part == "test"):
            problems.append(f"line {line}: the {'label' if cells['image'] else 'image'} is empty.")
        if has_subjects and not cells["subject"]:
            problems.append(f"line {line}: the subject is empty, though other rows have one.")
        files = [_beside(path, name) if name else None for name in (cells["image"], label)]
        rows.append((files[0] or path, files[1], cells.get("subject", ""), part))
    if problems:
        raise listing(f"{path} has rows that cannot be used:", problems)
    used = ", ".join(
        key if header.casefold() == key else f"{header} as the {key}"
        for key, header in table.headers.items()
    )
    unused = f" Not used: {', '.join(table.unused)}." if table.unused else ""
    say(f"Columns of {path.name}: {used}.{unused}")
    cases = _cases(path, rows)
    if re.search("name|mrn", table.headers.get("subject", ""), re.I):
        # Subjects are stored in the bundle, which is shared; people's names must not be.
        first: dict[str, str] = {}
        return [replace(c, subject=first.setdefault(c.subject, c.name)) for c in cases]
    return cases


def is_case_list(path: Path) -> bool:
    """Whether a CSV file that lies among the data is meant as its list of cases."""
    # Read loosely, so that a list in another encoding is refused by name and not passed over.
    with path.open("rb") as file:
        lines = file.read(8192).replace(b"\0", b"").decode("ascii", "ignore").lower().splitlines()
    return any(
        "image" in line and ("label" in line or "mask" in line) for line in lines[:10]
    ) or any(is_header(a) and re.search(r"\.[a-z].*\.[a-z]", b) for a, b in pairwise(lines))


def read_decathlon(path: Path) -> list[Case]:
    """The labelled cases of a `dataset.json`."""
    listed = read_json(path)
    try:
        rows: list[Row] = [
            (_beside(path, _one_file(item["image"])), _beside(path, item["label"]), "", part)
            for key, part in _DECATHLON_PARTS.items()
            for item in listed.get(key, [])
            if key == "training" or (isinstance(item, dict) and "label" in item)
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path}: each training entry needs an image and a label.") from None
    return _cases(path, rows)


def cases_from_items(items: Sequence[Mapping[str, Any]], part: Part | None) -> list[Case]:
    """Cases from MONAI's dictionaries of an image's and a label's path, and perhaps a subject."""
    if not all(isinstance(item, Mapping) and {"image", "label"} <= set(item) for item in items):
        raise InputError("Each listed case needs an image and a label.")
    images = [Path(_one_file(item["image"])) for item in items]
    return [
        # The part tells apart two images of one name in a training and a validation list.
        Case(
            name,
            image,
            Path(item["label"]),
            str(item.get("subject") or f"{part or 'case'}_{name}"),
            part,
            subject_stated=True,
        )
        for name, image, item in zip(naming.distinct_names(images), images, items, strict=True)
    ]


def _one_file(image: Any) -> Any:
    files = image if isinstance(image, list | tuple) else [image]
    if len(files) != 1:
        raise InputError(
            f"A case lists {len(files)} images: {naming.some(files)}. {_ONE_FILE_EACH}"
        )
    return files[0]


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
    sources = label_of | _in_coco_files(label_of)
    names = naming.distinct_names([row[0] for row in rows])
    return [
        Case(name, image, sources[image], subject or name, part, subject_stated=bool(subject))
        for name, (image, _, subject, part) in zip(names, rows, strict=True)
    ]


def _in_coco_files(label_of: dict[Path, Path | None]) -> dict[Path, LabelSource]:
    """The entries of the images whose listed label is a COCO file."""
    images: dict[Path, list[Path]] = defaultdict(list)
    for image, label in label_of.items():
        if label and label.suffix.lower() == ".json" and label.is_file():
            images[label].append(image)
    return {
        image: own[0]
        for file, listed in images.items()
        for image, own in claim_annotations(listed, [file])[0].items()
        if len(own) == 1 and isinstance(own[0], CocoImage)
    }
