"""What the names of files and folders say, and names for outputs."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

from monai_superunet.data.cases import Part
from monai_superunet.io.files import stem

Role = Literal["image", "label"]

_LABEL = (
    r"masks?|labels?|lbls?|ground[ _.-]?truths?|gts?|annotations?|segs?|segmentations?|manual\d?"
)
_IMAGE = r"images?|imgs?|data|scans?|photos?|pictures?|volumes?|dicoms?|originals?"
_ROLE_WORD = re.compile(rf"(?<![a-z])(?:({_LABEL})|({_IMAGE}))(?![a-z])")
_PARTS: dict[Part, str] = {
    "validation": "val|valid|validation",
    "test": "test|testing|ts",
    "train": "train|training|tr",
}


@lru_cache(maxsize=4096)
def folder_role(name: str) -> Role | None:
    """Whether a folder's name says that it holds images or labels; "mask images" are labels."""
    words = _ROLE_WORD.findall(spaced(name))
    if not words:
        return None
    return "label" if any(label for label, _ in words) else "image"


@lru_cache(maxsize=4096)
def named_part(name: str) -> Part | None:
    for part, words in _PARTS.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", spaced(name)):
            return part
    return None


def role(file: Path, folder: Path) -> Role | None:
    """What the innermost folder that says so calls a file under `folder`."""
    return next(filter(None, map(folder_role, reversed(_folders(file, folder)))), None)


def part_of(file: Path, folder: Path) -> Part | None:
    """The part that the outermost folder that names one puts a file under `folder` in."""
    return next(filter(None, map(named_part, _folders(file, folder))), None)


@lru_cache(maxsize=4096)
def is_only_part(name: str) -> bool:
    """Whether a folder's name says no more than its part, as `test` and `imagesTr` do."""
    words = without_roles(name).split("_")
    return named_part(name) is not None and all(
        re.fullmatch(r"[a-z]|set", word) or (named_part(word) and word.isalpha()) for word in words
    )


def is_label_name(name: str) -> bool:
    return _without(_LABEL, name) != name.casefold()


def bare_name(name: str) -> str:
    """A file's stem without the word, at either end, that calls it an image or a label."""
    return _without(f"{_IMAGE}|0000|test|training", _without(_LABEL, name))


def shorter_names(name: str) -> list[str]:
    """`name`, then `name` without ever more of its suffixes: a_b.c, a_b, a."""
    return [name, *(name[: gap.start()] for gap in reversed(list(re.finditer(r"[ _.-]", name))))]


def distinct_names(paths: Sequence[Path], taken: Iterable[str] = ()) -> list[str]:
    """A name for each path: its stem, with its folders or its ending where stems would clash."""
    full = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path.parent for path in full])) if full else Path()
    used = {name.casefold() for name in taken}
    names = [stem(path) for path in full]
    for with_ending in (False, True):
        counts = Counter(name.casefold() for name in names) + Counter(used)
        for index, path in enumerate(full):
            if counts[names[index].casefold()] > 1:
                own = path.name.replace(".", "_") if with_ending else stem(path)
                names[index] = "_".join([*path.parent.relative_to(root).parts, own])
    for index, name in enumerate(names):
        copy = 1
        while names[index].casefold() in used:
            copy += 1
            names[index] = f"{name}_{copy}"
        used.add(names[index].casefold())
    return names


def some(names: Sequence[object], count: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(map(str, names[:count])) + more


@lru_cache(maxsize=4096)
def without_roles(name: str) -> str:
    """`name` without the words for images and labels, with underscores between the others."""
    return "_".join(re.findall(r"[^\W_]+", _ROLE_WORD.sub(" ", spaced(name))))


def relative_paths(files: Sequence[Path], folder: Path | None = None) -> list[Path]:
    """`files` from `folder` on or, if some lie outside it, from the folder that holds them all."""
    full = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 (links keep their names)
    parents = {file.parent for file in full}
    root = Path(os.path.abspath(folder)) if folder else None  # noqa: PTH100
    if root is None or not all(parent.is_relative_to(root) for parent in parents):
        root = Path(os.path.commonpath(list(parents))) if parents else Path()
    return [Path(*file.parts[len(root.parts) :]) for file in full]


def _folders(file: Path, folder: Path) -> tuple[str, ...]:
    count = len(folder.parts)
    inside = file.parts[:count] == folder.parts and file.is_absolute() == folder.is_absolute()
    return file.parts[count:-1] if inside else ()


def _without(words: str, name: str) -> str:
    ends = rf"(^|[ _.-]+)({words})$|^({words})[ _.-]+"
    return re.sub(ends, "", name.casefold(), count=1)


def spaced(name: str) -> str:
    """Lower case, with a gap at each hump: imagesTr is two words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
