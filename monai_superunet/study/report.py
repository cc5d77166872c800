"""A study's report: one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import pandas as pd

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case
from monai_superunet.data.label_sources import LabelSource
from monai_superunet.io.reader import read_image
from monai_superunet.metrics import METRICS
from monai_superunet.prediction.writing import output_paths
from monai_superunet.reports.overlays import draw_overlay
from monai_superunet.reports.page import inline, write_page
from monai_superunet.study import plots


def write_report(
    study: Path,
    table: pd.DataFrame,
    tests: pd.DataFrame,
    runs: pd.DataFrame,
    scores: pd.DataFrame,
    cases: Mapping[str, Case],
    failures: Sequence[str],
    left_out: Sequence[str],
) -> None:
    ranked = scores.groupby("case")["dice"].mean().sort_values(ascending=False).index
    shown = {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}
    write_page(
        study,
        "compare",
        "study.html.jinja",
        accuracy=table[[name for name in table if name in ("Network", *METRICS.values())]],
        costs=table[[name for name in table if name not in METRICS.values()]],
        tests=tests,
        folds=runs["fold"].nunique(),
        cases=scores["case"].nunique(),
        subjects=scores["subject"].nunique(),
        hardware=runs["hardware"].iloc[0],
        unit=" or ".join(scores["hd95_unit"].unique()),
        failures=failures,
        left_out=left_out,
        case_plot=inline(plots.case_plot(scores)),
        curves=inline(plots.learning_curves(runs)),
        cost_plot=inline(plots.cost_plot(runs, scores)),
        examples=[(rank, name, _panels(cases[name], runs, scores)) for rank, name in shown.items()],
    )


def _panels(case: Case, runs: pd.DataFrame, scores: pd.DataFrame) -> list[tuple[str, str]]:
    """The reference, then each network's mask, on the same view of `case`."""
    own = scores[scores["case"] == case.name].merge(runs[["arm", "fold", "folder"]])
    scheme = Bundle(own["folder"][0]).scheme
    scan = read_image(case.image)
    reference = scheme.read(cast(LabelSource, case.label), scan)
    masks: list[tuple[str, Any]] = [("Reference", reference)]
    for row in own.to_dict("records"):
        saved = output_paths(row["folder"] / "test", case.name, scan.spatial_dims)[0]
        masks.append((f"{row['arm']}: {row['dice']:.3f}", scheme.read_mask(saved)))
    return [(title, inline(draw_overlay(scan, mask, 560, reference))) for title, mask in masks]
