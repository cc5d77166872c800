"""Reads every case before any training, and reports all the problems at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch

from monai_superunet.console import progress_bar
from monai_superunet.data.cases import Case
from monai_superunet.data.labels import (
    class_values,
    distinct,
    is_two_class,
    label_codes,
    read_label,
)
from monai_superunet.data.reader import read_image, read_scan
from monai_superunet.errors import InputError, listing

T = TypeVar("T")


def for_each_case(cases: Sequence[Case], inspect: Callable[[Case], T], task: str) -> list[T]:
    """`inspect`'s result for each case, or one error that lists every case it refused."""

    def attempt(case: Case) -> T | InputError:
        try:
            return inspect(case)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the pixels

    with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool, progress_bar() as bar:
        results = list(bar.track(pool.map(attempt, cases), len(cases), description=task))
    if problems := [str(result) for result in results if isinstance(result, InputError)]:
        raise listing(f"{len(problems)} of {len(cases)} cases cannot be used:", problems)
    return [result for result in results if not isinstance(result, InputError)]


def check_cases(
    cases: Sequence[Case], spatial_dims: int, label_values: Sequence[int]
) -> list[Case]:
    """`cases` with their fingerprints, once every image and label has been read."""

    def check(case: Case) -> Case:
        image = read_image(case.image, spatial_dims)
        if case.label is not None:
            read_label(case.label, label_values, image)
        return replace(case, fingerprint=image.fingerprint())

    return for_each_case(cases, check, "Checking the data")


def survey_labels(cases: Sequence[Case]) -> list[int]:
    """The value that stands for each class in these cases' labels, background first.

    Files that make no sense are passed over here, and named when they are read with the result.
    """

    def values_of(path: Path) -> tuple[bool, set[int]]:
        label = read_scan(path)
        two_class = is_two_class(label)
        found = set() if label.lossy else set(distinct(label_codes(label)))
        # Further values in a two-class label are smoothed edges, and hundreds are an image's.
        if (two_class and len(found) > 2) or not 0 < len(found) < 200 or min(found) < 0:
            return True, set()
        return two_class, found

    def attempt(case: Case) -> tuple[bool, set[int]]:
        with suppress(InputError):
            return values_of(case.label) if case.label else (True, set())
        return True, set()

    results = for_each_case(cases, attempt, "Reading the labels")
    # One class in each file may still be several across the files. 1 and white both mean "marked".
    marks = {max(values) for _, values in results if len(values) == 2}
    marks = {1 if mark in (253, 254, 255, 65535) else mark for mark in marks}
    if all(two_class for two_class, _ in results) and len(marks) <= 1:
        return [0, 1]
    return class_values(set().union(*(values for _, values in results)))
