"""Reads every case before any training, and reports all the problems at once."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from monai_superunet.data.cases import Case
from monai_superunet.data.duplicates import label_thumbnail, thumbnail
from monai_superunet.data.labels.values import count_values
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, listing
from monai_superunet.io.channels import stack_channels
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.utils.console import progress_bar


def for_each_case[T](cases: Sequence[Case], inspect: Callable[[Case], T], task: str) -> list[T]:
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
    """`cases` with their fingerprints, thumbnails and classes, once every file has been read."""

    def check(case: Case) -> Case:
        case, image, classes = _read(case, spatial_dims, scheme)
        if classes is not None:
            digest = hashlib.sha256(np.ascontiguousarray(classes.T).data).hexdigest()[:16]
            present = tuple(sorted(map(int, count_values(classes))))
            small = label_thumbnail(classes)
            case = replace(case, label_fingerprint=digest, classes=present, label_thumbnail=small)
        return replace(case, fingerprint=image.fingerprint(), thumbnail=thumbnail(image))

    return for_each_case(cases, check, "Checking the data")


def _read(
    case: Case, spatial_dims: int, scheme: LabelScheme
) -> tuple[Case, Scan, np.ndarray | None]:
    """A case's image and classes. Its channels go on the grid of the one that the label fits."""
    if case.channels is None or case.label is None:
        image = read_image(case.source, spatial_dims)
        return case, image, None if case.label is None else scheme.read(case.label, image)
    scans = [read_image(file, spatial_dims) for file in case.channels.files]
    refusals = []
    for grid in dict.fromkeys([case.channels.grid, *range(len(scans))]):
        try:
            classes = scheme.read(case.label, scans[grid])
        except InputError as error:
            refusals.append(str(error))
            continue
        own = replace(case.channels, grid=grid)
        return replace(case, image=own.grid_file, channels=own), stack_channels(own, scans), classes
    raise InputError(refusals[0])
