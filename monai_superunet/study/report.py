"""A study's report: one HTML file that needs no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure
from PIL import Image

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case
from monai_superunet.io.reader import read_image
from monai_superunet.metrics import METRICS
from monai_superunet.prediction.writing import output_paths
from monai_superunet.reports.overlays import draw_overlay
from monai_superunet.study import plots
from monai_superunet.utils.storage import write_text

_PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True)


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
    page = _PAGES.get_template("report.html.jinja").render(
        name=study.resolve().name,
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
        case_plot=_inline(plots.case_plot(scores)),
        curves=_inline(plots.learning_curves(runs)),
        cost_plot=_inline(plots.cost_plot(runs, scores)),
        examples=[(rank, name, _panels(cases[name], runs, scores)) for rank, name in shown.items()],
    )
    write_text(study / "report.html", page)


def _panels(case: Case, runs: pd.DataFrame, scores: pd.DataFrame) -> list[tuple[str, str]]:
    """The reference, then each network's mask, on the same view of `case`."""
    own = scores[scores["case"] == case.name].merge(runs[["arm", "fold", "folder"]])
    scheme = Bundle(own["folder"][0]).scheme
    scan = read_image(case.image)
    reference = scheme.read(case.label, scan)
    masks: list[tuple[str, Any]] = [("Reference", reference)]
    for row in own.to_dict("records"):
        saved = output_paths(row["folder"] / "test", case.name, scan.spatial_dims)[0]
        masks.append((f"{row['arm']}: {row['dice']:.3f}", scheme.read_mask(saved)))
    return [(title, _inline(draw_overlay(scan, mask, 560, reference))) for title, mask in masks]


def _inline(picture: Figure | Image.Image) -> str:
    content = io.BytesIO()
    if isinstance(picture, Figure):
        kind = "png"
        picture.savefig(content, format=kind, dpi=150, metadata={"Software": None})
    else:
        kind = "jpeg"
        picture.save(content, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
