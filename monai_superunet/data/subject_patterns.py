"""The regular expression of `--subject`: applies the user's, and writes one for a grouping."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.cases import Case
from monai_superunet.errors import InputError, listing

EACH_ALONE = "(.+)"
# One for each case. Cases with the same key are one subject; a case with none is its own.
Keys = list[str]


def subjects_by_pattern(cases: Sequence[Case], folder: Path, pattern: str) -> list[Case]:
    """`cases` with the subjects that the regular expression of `--subject` finds in their paths."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--subject {pattern!r} is not a regular expression: {error}.") from None
    paths = naming.relative_paths([case.path for case in cases], folder)
    files = naming.relative_paths([case.image for case in cases], folder)
    # The folders above the data come last, so that they do not match by accident.
    forms = (paths, [Path(p.name) for p in paths], files, [case.image.absolute() for case in cases])
    tries = [[_search(expression, path) for path in form] for form in forms]
    keys = next((keys for keys in tries if all(keys)), tries[0])
    if missed := [str(path) for path, key in zip(paths, keys, strict=True) if not key]:
        raise listing(f"--subject '{pattern}' finds no subject in {len(missed)} paths:", missed)
    return [
        replace(case, subject=key, subject_stated=True)
        for case, key in zip(cases, keys, strict=True)
    ]


def option_for(keys: Keys, paths: list[Path]) -> str:
    """The `--subject` that groups `paths` as `keys` do."""
    # The whole of a name, or its start: to the first number, before it, or to an underscore.
    starts = [r"[^/]+)", r"[^/\d]*\d+)[^/]*", r"[^/\d]+)[^/]*", r"[^/_]+)[^/]*", r"[^/]+)_[^/]*"]
    starts += [r"(?:[^/\d]*\d+){2})[^/]*", r"(?:[^/\d]*\d+){3})[^/]*"]
    forms = product(("(", "^((?:.*/)?"), range(4), starts)
    for pattern in [EACH_ALONE, *(f"{a}{b}{'/[^/]+' * depth}$" for a, depth, b in forms)]:
        found = [_search(re.compile(pattern), path) for path in paths]
        if all(found) and same_groups(found, keys):
            return f"--subject '{pattern}'"
    return "--subject with a pattern whose first group is the subject"


def _search(expression: re.Pattern[str], path: Path) -> str:
    hit = expression.search(path.as_posix())
    return (hit and hit[min(expression.groups, 1)]) or ""


def same_groups(one: Keys, other: Keys) -> bool:
    a, b = ([key or index for index, key in enumerate(keys)] for keys in (one, other))
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))
