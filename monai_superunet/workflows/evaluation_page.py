"""The page that `evaluate` writes beside its scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from monai_superunet.data.cases import Case
from monai_superunet.data.labels.grids import on_grid
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import check_page_is_free, write_page
from monai_superunet.reports.scores import describe_scores
from monai_superunet.reports.views import ViewFolder
from monai_superunet.workflows.saved_masks import blank_image, entries_of, images_of


class EvaluationPage:
    """Draws each case as it is scored, then writes the page. A case's `image` is its prediction."""

    def __init__(self, folder: Path, cases: Sequence[Case], images: str | None) -> None:
        # This page shows the review flags too, so it may take the place of `predict`'s.
        check_page_is_free(folder, "evaluate", "predict")
        self.folder = folder
        self.cases = cases
        self.images_given = images is not None
        self.image_of = images_of([case.image for case in cases], images)
        self.views = ViewFolder(folder, "evaluate")

    def draw(
        self, case: Case, mask: np.ndarray, reference: np.ndarray, grid: Scan, scheme: LabelScheme
    ) -> None:
        image = blank_image(grid)
        if path := self.image_of.get(case.image):
            try:
                found = read_image(path, grid.spatial_dims)
                mask, reference = (on_grid(own, grid, found) for own in (mask, reference))
                image = found
            except InputError as error:
                # An image that nobody asked for must not stand in the way of the scores.
                if self.images_given:
                    cause = str(error).rstrip(".")
                    raise InputError(f"{case.image} cannot be shown on {path}: {cause}.") from None
        self.views.write(case.name, image, mask, reference, ignore_index=scheme.ignore_index)

    def write(self, scores: pd.DataFrame, scheme: LabelScheme, *, field_of_view: bool) -> None:
        entries = entries_of([case.image for case in self.cases])
        reviews = [
            {"case": case.name, "corrected": bool(entry.corrections)}
            | {key: entry.rows[0].get(key) for key in ("uncertainty", "review", "review_reason")}
            for case in self.cases
            if (entry := entries.get(case.image)) and entry.rows
        ]
        blank = len(self.image_of) < len(self.cases)
        write_page(
            self.folder,
            "evaluate",
            "masks.html.jinja",
            title="Evaluation",
            notes=["With --images, the masks are shown on their images."] * blank,
            scores=describe_scores(scores, scheme.names),
            field_of_view=field_of_view,
            listing=list_cases(
                self.folder, self.views, scheme.names, pd.DataFrame(reviews), scores
            ),
        )
        self.views.keep_only(case.name for case in self.cases)
