"""Measures masks that are already on disk, whichever program made them."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_superunet.analysis.measurements import measure_mask, thin_classes
from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.naming import distinct_names
from monai_superunet.data.scheme import LabelOptions, LabelScheme
from monai_superunet.data.survey import settle_labels
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.io.reader import read_image, read_scan
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.folder import check_pixel_size
from monai_superunet.prediction.journal import stored_scheme
from monai_superunet.prediction.sources import identity
from monai_superunet.prediction.summary import SUMMARY, whole_counts
from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import author_of_page, check_page_is_free, write_page
from monai_superunet.reports.views import ViewFolder
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import lock_folder
from monai_superunet.utils.tables import write_csv
from monai_superunet.workflows.saved_masks import blank_image, entries_of, find_masks, images_of

_THIN_SAMPLE = 20


def measure_masks(
    masks: str,
    output: Path,
    *,
    images: str | None = None,
    pixel_size: float | None = None,
    options: LabelOptions | None = None,
) -> pd.DataFrame:
    """Write `summary.csv` and `report.html` to `output`, and return the summary.

    Args:
        masks: a folder, a file or a pattern.
        output: the folder to write to.
        images: the masks' images, likewise. They give the scale and the field of view.
        pixel_size: millimetres per pixel.
        options: what the masks' values mean.

    Raises:
        InputError: for masks that cannot be read, once the others are written.
    """
    check_pixel_size(pixel_size)
    _check_output(output)
    files = find_masks(masks)
    image_of = images_of(files, images)
    names = distinct_names(files)
    cases = [Case(n, image_of.get(f, f), f, n) for n, f in zip(names, files, strict=True)]
    reader = _MaskReader(cases, files, Path(masks), options or LabelOptions())
    scheme, views = reader.scheme, ViewFolder(output, "measure")
    thin = thin_classes(reader.sample(cases), scheme.names)
    problems: list[str] = []

    def measure(case: Case) -> list[dict[str, Any]]:
        try:
            mask, grid, image = reader.read(case)
        except InputError as error:
            problems.append(str(error))
            return []
        views.write(case.name, image or blank_image(grid), mask, ignore_index=scheme.ignore_index)
        rows = measure_mask(
            mask, scheme.names, scan=grid, image=image, pixel_size=pixel_size, thin=thin
        )
        return [
            {"case": case.name, **row, "source": identity(Path(str(case.label)))} for row in rows
        ]

    with lock_folder(output):
        shutil.rmtree(views.path, ignore_errors=True)
        measured = [rows for rows in for_each_case(cases, measure, "Measuring") if rows]
        table = whole_counts(pd.DataFrame([row for rows in measured for row in rows]))
        if measured:
            notes = []
            if thin and len(image_of) < len(files):
                notes.append(
                    "Density is of the whole picture. With --images it is of the field of view."
                )
            page = write_page(
                output,
                "measure",
                "masks.html.jinja",
                title="Measurements",
                notes=notes,
                problems=[f"Not measured: {problem}" for problem in sorted(problems)],
                listing=list_cases(output, views, scheme.names, table),
            )
            write_csv(output / SUMMARY, table)
            say(f"Measured {len(measured)} of {len(cases)} masks into {output / SUMMARY}.")
            for line in (*notes, f"Open the report: {page}"):
                say(line)
    if problems:
        raise listing(f"{len(problems)} of the masks could not be measured:", sorted(problems))
    return table


class _MaskReader:
    """Reads masks by the scheme that `predict` stored with them, or else by one settled here."""

    def __init__(
        self, cases: Sequence[Case], files: Sequence[Path], given: Path, options: LabelOptions
    ) -> None:
        folders = {file.parent for file in files}
        ours = len(folders) == 1 and len(entries_of(files)) == len(files)
        stored = stored_scheme(files[0].parent) if ours and options == LabelOptions() else None
        self.scheme: LabelScheme = stored or settle_labels(
            cases, options, data=given if given.is_dir() else None
        )
        self.decode = self.scheme.read_mask if stored else self.scheme.read

    def read(self, case: Case) -> tuple[np.ndarray, Scan, Scan | None]:
        """The class numbers, the scan whose geometry they have, and the image if there is one."""
        path = Path(str(case.label))
        if case.image == path:
            return self.decode(path), read_scan(path), None
        image = read_image(case.image)
        return self.decode(path, image), image, image

    def sample(self, cases: Sequence[Case]) -> Iterator[np.ndarray]:
        for case in cases[:: -(-len(cases) // _THIN_SAMPLE)]:
            with suppress(InputError):  # reported when it is measured
                mask = self.read(case)[0]
                if mask.ndim == 3:
                    return  # only pictures have thin classes
                yield mask


def _check_output(output: Path) -> None:
    if (output / JOURNAL_NAME).exists():
        raise InputError(f"{output} holds the summary of `predict`. Choose another output folder.")
    check_page_is_free(output, "measure")
    if (output / SUMMARY).exists() and author_of_page(output) != "measure":
        raise InputError(
            f"{output / SUMMARY} was not made by an earlier `measure` and would be overwritten. "
            "Choose another output folder."
        )
