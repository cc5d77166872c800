"""Works out which classes a set of labels has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.labels import distinct, label_codes, listed, to_classes
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan

_CLASS_NUMBERS_BELOW = 32
_WHITES = (253, 254, 255, 65535)


@dataclass(frozen=True)
class _Survey:
    """One label's values, and for a palette picture each value's index."""

    two_class: bool = True
    values: set[int] = field(default_factory=set)
    indices: set[tuple[int, int]] = field(default_factory=set)


def survey_labels(cases: Sequence[Case]) -> list[int]:
    """The value that stands for each class in these cases' labels, background first.

    Files that make no sense are passed over here, and named when they are read with the result.
    """
    surveys = for_each_case(cases, lambda case: _survey(case.label), "Reading the labels")
    # One class in each file may still be several across the files. 1 and white both mean "marked".
    marks = {max(survey.values) for survey in surveys if len(survey.values) == 2}
    marks = {1 if mark in _WHITES else mark for mark in marks}
    if all(survey.two_class for survey in surveys) and len(marks) <= 1:
        return [0, 1]
    found = _shared_indices(surveys) or {value for survey in surveys for value in survey.values}
    if max(found) < _CLASS_NUMBERS_BELOW:
        return list(range(max(max(found), 1) + 1))
    if len(found) > 255:
        raise InputError(f"The labels' values, {listed(sorted(found))}, are not class numbers.")
    return sorted(found | {0})


def _survey(path: Path | None) -> _Survey:
    if path is None:
        return _Survey()
    try:
        label = read_scan(path)
        if label.lossy:
            return _Survey()
        codes = label_codes(label)
    except InputError:
        return _Survey()
    two_class, values = _is_two_class(label), set(distinct(codes))
    # Further values in a two-class label are smoothed edges, and hundreds are an image's.
    if (two_class and len(values) > 2) or len(values) >= 200 or min(values) < 0:
        return _Survey()
    if label.indices is None:
        return _Survey(two_class, values)
    indices, places = np.unique(label.indices, return_index=True)
    pairs = zip(codes.ravel()[places].tolist(), indices.tolist(), strict=True)
    return _Survey(two_class, values, set(pairs))


def _shared_indices(surveys: Sequence[_Survey]) -> set[int]:
    """The palette indices in use, if every label gives each colour the same one, and black 0."""
    pairs = {pair for survey in surveys for pair in survey.indices}
    colours, indices = {colour for colour, _ in pairs}, {index for _, index in pairs}
    all_palettes = all(survey.indices for survey in surveys if survey.values)
    agree = len(pairs) == len(colours) == len(indices) and dict(pairs).get(0, 0) == 0
    small = max(indices, default=0) < _CLASS_NUMBERS_BELOW
    return indices if all_palettes and agree and small else set()


def _is_two_class(label: Scan) -> bool:
    try:
        to_classes(label, (0, 1))
    except InputError:
        return False
    return True
