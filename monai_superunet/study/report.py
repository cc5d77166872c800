"""A study's report: one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from monai_superunet.data.cases import Case
from monai_superunet.metrics import METRICS
from monai_superunet.reports.page import inline, write_page
from monai_superunet.study import plots, tables
from monai_superunet.study.examples import LEGEND, WRONG_CLASS, error_pictures
from monai_superunet.study.finding import counted


def write_report(
    study: Path,
    runs: pd.DataFrame,
    scores: pd.DataFrame,
    table: pd.DataFrame,
    tests: pd.DataFrame,
    *,
    cases: Mapping[str, Case],
    finding: str,
    faults: Sequence[str],
    notes: Sequence[str],
    best: str,
    command: str,
) -> Path:
    """`command` predicts with the `best` arm's runs, from the study's folder."""
    means, classes = tables.by_case(scores), tables.class_summaries(scores)
    overall = [name for name in table if name in METRICS.values()]
    rest = [name for name in table if name.split(" (")[0] not in METRICS.values()]
    every_case = rf" \(n={scores['case'].nunique()}\)"  # only a smaller count is worth the room
    return write_page(
        study,
        "compare",
        "study.html.jinja",
        finding=finding,
        faults=faults,
        notes=notes,
        counted=counted,
        cases=scores["case"].nunique(),
        subjects=scores["subject"].nunique(),
        folds=runs["fold"].nunique(),
        seeds=table["Seeds"].max(),
        tests=tests,
        differences=tables.differences(tests),
        accuracy=table[["Network", *overall]].replace(every_case, "", regex=True),
        classes={name: own.replace(every_case, "", regex=True) for name, own in classes.items()},
        costs=table[rest],
        hardware=runs["hardware"].iloc[0],
        unit=" or ".join(scores["hd95_unit"].unique()),
        difference_plot=None if tests.empty else inline(plots.difference_plot(tests)),
        case_plot=inline(plots.case_plot(means)),
        curves=inline(plots.learning_curves(runs)),
        cost_plot=inline(plots.cost_plot(runs, means)),
        legend=[entry for kind, entry in LEGEND.items() if classes or kind != WRONG_CLASS],
        examples=[
            (rank, name, _panels(cases[name], runs, scores)) for name, rank in _ranks(means).items()
        ],
        best=best,
        predict=command,
    )


def _ranks(means: pd.DataFrame) -> dict[str, str]:
    """The worst, median and best cases over all the arms, each named once."""
    ranked = means.groupby("case")["dice"].mean().sort_values().index
    ranks = {ranked[0]: "Worst", ranked[len(ranked) // 2]: "Median", ranked[-1]: "Best"}
    return ranks if len(ranked) > 1 else {ranked[0]: "Only"}


def _panels(case: Case, runs: pd.DataFrame, scores: pd.DataFrame) -> list[tuple[str, str]]:
    """The label, then the errors of each arm's first seed, on the same view of `case`."""
    own = scores[scores["case"] == case.name].drop_duplicates("arm")
    own = own.merge(runs[["arm", "repeat", "fold", "folder"]])
    titles = ["Label", *(f"{row['arm']}: Dice {row['dice']:.3f}" for _, row in own.iterrows())]
    pictures = error_pictures(case, own["folder"].tolist())
    return list(zip(titles, map(inline, pictures), strict=True))
