"""Measures masks that are already on disk, whichever program made them."""

from pathlib import Path
from typing import Any

import pandas as pd

from monai_superunet.analysis.measurements import measure_mask, thin_classes
from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.scheme import LabelOptions
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.prediction.folder import check_pixel_size
from monai_superunet.prediction.sources import identity
from monai_superunet.prediction.summary import SUMMARY, whole_counts
from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import author_of_page, check_page_is_free, write_page
from monai_superunet.reports.views import ViewFolder
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import lock_folder
from monai_superunet.utils.tables import write_csv
from monai_superunet.workflows.measured_cases import MaskReader, find_mask_cases
from monai_superunet.workflows.saved_masks import blank_image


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
    cases = find_mask_cases(masks, images)
    reader = MaskReader(cases, Path(masks), options or LabelOptions())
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
        source = identity(case.label) if isinstance(case.label, Path) else str(case.label)
        rows = measure_mask(
            mask, scheme.names, scan=grid, image=image, pixel_size=pixel_size, thin=thin
        )
        return [{"case": case.name, **row, "source": source} for row in rows]

    with lock_folder(output):
        measured = [rows for rows in for_each_case(cases, measure, "Measuring") if rows]
        table = whole_counts(pd.DataFrame([row for rows in measured for row in rows]))
        if measured:
            notes = []
            if thin and any(case.image == case.label for case in cases):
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
            views.keep_only(table["case"])
            say(f"Measured {len(measured)} of {len(cases)} masks into {output / SUMMARY}.")
            for line in (*notes, f"Open the report: {page}"):
                say(line)
    if problems:
        raise listing(f"{len(problems)} of the masks could not be measured:", sorted(problems))
    return table


def _check_output(output: Path) -> None:
    if (output / JOURNAL_NAME).exists():
        raise InputError(f"{output} holds the summary of `predict`. Choose another output folder.")
    check_page_is_free(output, "measure")
    if (output / SUMMARY).exists() and author_of_page(output) != "measure":
        raise InputError(
            f"{output / SUMMARY} was not made by an earlier `measure` and would be overwritten. "
            "Choose another output folder."
        )
