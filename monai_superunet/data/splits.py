"""Splits cases by subject."""

import math
from collections.abc import Sequence
from dataclasses import replace

from monai_superunet.data.cases import Case, Split, split_cases, subjects
from monai_superunet.errors import InputError


def make_folds(cases: Sequence[Case], count: int, validation_share: float) -> list[Split]:
    """Each subject is tested in one fold. With one fold, the dataset's own split is used."""
    cases = [case for case in cases if case.label]
    if count == 1:
        split = split_cases(cases, validation_share)
        if not split.test:
            raise InputError("The data has no test part, and too few subjects to draw one.")
        return [split]
    names = subjects(cases)
    if len(names) < count or len(names) - math.ceil(len(names) / count) < 2:
        raise InputError(f"{len(names)} subjects are too few for {count} folds.")
    folds = []
    for fold in range(count):
        tested = set(names[fold::count])
        marked = [replace(c, part="test" if c.subject in tested else None) for c in cases]
        folds.append(split_cases(marked, validation_share))
    return folds
