"""Reads every case before any training, and reports all the problems at once."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import torch

from monai_superunet.data.cases import Case
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, listing
from monai_superunet.io.reader import read_image
from monai_superunet.utils.console import progress_bar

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


def check_cases(cases: Sequence[Case], spatial_dims: int, scheme: LabelScheme) -> list[Case]:
    """`cases` with their fingerprints, once every image and label has been read."""

    def check(case: Case) -> Case:
        image = read_image(case.image, spatial_dims)
        if case.label is not None:
            digest = hashlib.sha256(scheme.read(case.label, image).tobytes())
            case = replace(case, label_fingerprint=digest.hexdigest()[:16])
        return replace(case, fingerprint=image.fingerprint())

    return for_each_case(cases, check, "Checking the data")
