"""Scores masks that are already on disk, whichever program made them."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monai_superunet.data.cases import Case
from monai_superunet.data.checks import for_each_case
from monai_superunet.data.pairing import expand, match
from monai_superunet.data.scheme import LabelOptions, LabelScheme
from monai_superunet.errors import InputError, listing
from monai_superunet.metrics import METRICS, score_case
from monai_superunet.metrics.scores import FAILURES
from monai_superunet.workflows.evaluation_page import EvaluationPage
from monai_superunet.workflows.saved_masks import entries_of
from monai_superunet.workflows.scored_pairs import PairReader, pair_predictions

_FIELD_OF_VIEW = LabelScheme.from_values(("outside", "inside"), (0, 1))
_OTHER_COLUMNS = (
    "case",
    "hd95_unit",
    "surface_tolerance",
    "trained_on",
    "field_of_view",
    "unpaired",
)


def score_saved(
    predictions: str,
    labels: str,
    fov: str | None = None,
    *,
    options: LabelOptions | None = None,
    predicted_classes: str | None = None,
    partial: bool = False,
    tolerance: float | None = None,
    page_folder: Path | None = None,
    images: str | None = None,
) -> pd.DataFrame:
    """A row of scores for each prediction.

    Args:
        predictions: a folder, a file or a pattern; so are `labels` and `fov`.
        options: what the labels' values mean.
        predicted_classes: what the predictions' values mean, in the form of --classes.
        partial: whether to score what pairs up. The rest get a row that says so under `unpaired`.
        tolerance: of surface Dice, in the unit of HD95.
        page_folder: where to write `report.html`, if anywhere.
        images: the predictions' images, for that page.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InputError(f"The tolerance must be 0 or more, got {tolerance}.")
    cases, unpaired = pair_predictions(predictions, labels, partial=partial)
    masks = [case.image for case in cases]
    fov_of = _fields_of_view(masks, fov) if fov else {}
    seen = {mask for mask, entry in entries_of(masks).items() if entry.trained_on}
    page = EvaluationPage(page_folder, cases, images) if page_folder else None
    reader = PairReader(cases, Path(labels), options or LabelOptions(), predicted_classes)

    def score(case: Case) -> dict[str, Any]:
        mask, reference, grid = reader.read(case)
        if page:
            page.draw(case, mask, reference, grid, reader.scheme)
        scores = score_case(
            mask,
            reference,
            reader.probabilities(case, grid),
            spacing=grid.spacing,
            region=_FIELD_OF_VIEW.read(fov_of[case.image], grid, other="label") if fov else None,
            names=reader.scheme.names,
            ignore_index=reader.scheme.ignore_index,
            tolerance=tolerance,
        )
        unit = "mm" if grid.spacing else "pixels"
        return {"case": case.name, **scores, "hd95_unit": unit, "trained_on": case.image in seen}

    table = pd.DataFrame([*for_each_case(cases, score, "Scoring"), *unpaired])
    if table["dice"].isna().all():
        raise InputError("Every pixel is ignored or outside the field of view, so none is scored.")
    if page:
        page.write(table, reader.scheme, field_of_view=bool(fov))
    return table


def scores_path(output: Path) -> Path:
    """Where `-o` puts the table, unless that would overwrite what `evaluate` did not write."""
    path = output if output.suffix.lower() == ".csv" else output / "scores.csv"
    if path != output and output.is_file():
        raise InputError(f"{output} is a file. Give -o a folder, or a name that ends in .csv.")
    if path.exists() and not _is_own_table(path):
        raise InputError(
            f"{path} was not made by an earlier `evaluate` and would be overwritten. "
            "Choose another output."
        )
    return path


def _is_own_table(path: Path) -> bool:
    """A run's test scores have a subject column, and a user's notes have theirs."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        header = next(csv.reader([file.readline(100_000).replace("\0", "")]), [])
    scores = (*METRICS, *FAILURES)
    return {"case", "dice", "hd95_unit", "field_of_view"} <= set(header) and all(
        name in (*scores, *_OTHER_COLUMNS) or name.startswith(tuple(f"{s}_" for s in scores))
        for name in header
    )


def _fields_of_view(masks: Sequence[Path], pattern: str) -> dict[Path, Path]:
    files = expand(pattern, Path())
    if len(masks) == len(files) == 1 and Path(pattern).is_file():
        return {masks[0]: files[0]}
    partners, problems = match(masks, files, spare_labels=True)
    problems += [f"{mask}: no field-of-view mask found." for mask in masks if mask not in partners]
    if problems:
        advice = "A pattern such as 'folder/*_mask.png' picks one set."
        raise listing(
            f"Cannot pair each prediction with one field-of-view mask. {advice}", problems
        )
    return partners
