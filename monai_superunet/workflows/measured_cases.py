"""Finds the masks that `measure` is given, and reads them as class numbers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from monai_superunet.data.annotation_files import is_annotation_file
from monai_superunet.data.cases import Case
from monai_superunet.data.finding_labels import label_files
from monai_superunet.data.label_assignment import assign_labels
from monai_superunet.data.label_sources import has_no_file
from monai_superunet.data.labels.sources import own_grid
from monai_superunet.data.naming import distinct_names
from monai_superunet.data.scheme import LabelOptions
from monai_superunet.data.survey import survey_labels
from monai_superunet.errors import InputError, listing
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.journal import stored_scheme
from monai_superunet.workflows.saved_masks import (
    entries_of,
    find_images,
    find_masks,
    images_of,
)

_THIN_SAMPLE = 20


def find_mask_cases(masks: str, images: str | None) -> list[Case]:
    """Cases with a mask as their label. One whose image is unknown has the mask as that too."""
    files = label_files(masks, Path())
    if not any(map(is_annotation_file, files)):
        files = find_masks(masks)
    if images is None or (len(files) == 1 and not is_annotation_file(files[0])):
        image_of = images_of(files, images)
        pairs: list[tuple[Path, Any]] = [(image_of.get(file, file), file) for file in files]
    else:
        found = assign_labels(find_images(images, files), [files])
        problems = found.problems + [f"{label}: no image found." for label in found.spare]
        if problems or not found.label_of:
            advice = "A pattern such as 'folder/*_mask.png' picks one set of masks."
            raise listing(f"Cannot pair each mask with one image in '{images}'. {advice}", problems)
        pairs = [pair for pair in found.label_of.items() if not has_no_file(pair[1])]
    names = distinct_names([mask if isinstance(mask, Path) else image for image, mask in pairs])
    cases = [Case(name, *pair, name) for name, pair in zip(names, pairs, strict=True)]
    return sorted(cases, key=lambda case: case.name)


class MaskReader:
    """Reads masks by the scheme that `predict` stored with them, or else by one settled here."""

    def __init__(self, cases: Sequence[Case], given: Path, options: LabelOptions) -> None:
        files = [case.label for case in cases if isinstance(case.label, Path)]
        ours = len({file.parent for file in files}) == 1 and len(entries_of(files)) == len(cases)
        stored = stored_scheme(files[0].parent) if ours and options == LabelOptions() else None
        if stored:
            self.scheme = stored
        else:
            survey = survey_labels(
                cases, options, data=_dataset(given), grid=self.grid, what="masks"
            )
            survey.show()
            self.scheme = survey.scheme
        self.decode: Callable[..., np.ndarray] = stored.read_mask if stored else self.scheme.read

    def grid(self, case: Case) -> Scan:
        if case.image != case.label:
            return read_image(case.image)
        if (own := own_grid(case.image)) is None:
            raise InputError(f"{case.image} has no grid of its own. Give its image with --images.")
        return own

    def read(self, case: Case) -> tuple[np.ndarray, Scan, Scan | None]:
        """The class numbers, the scan whose geometry they have, and the image if there is one."""
        grid = self.grid(case)
        return self.decode(case.label, grid), grid, None if case.image == case.label else grid

    def sample(self, cases: Sequence[Case]) -> Iterator[np.ndarray]:
        for case in cases[:: -(-len(cases) // _THIN_SAMPLE)]:
            with suppress(InputError):  # reported when it is measured
                mask = self.read(case)[0]
                if mask.ndim == 3:
                    return  # only pictures have thin classes
                yield mask


def _dataset(masks: Path) -> Path | None:
    """The folder whose dataset.json may name the classes: the masks' own, or the one above."""
    folders = (masks, masks.absolute().parent)[: 1 + masks.name.lower().startswith("labels")]
    return next((folder for folder in folders if (folder / "dataset.json").is_file()), None)
