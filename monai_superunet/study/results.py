"""Gathers a study's finished runs into its tables and report."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Split
from monai_superunet.metrics import summarise
from monai_superunet.reports.training import has_levelled_off
from monai_superunet.study.design import Arm
from monai_superunet.study.report import write_report
from monai_superunet.study.statistics import compare_with_first
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import read_json, write_text
from monai_superunet.utils.tables import read_scores, show_table, write_csv

# Written last, so a run that has it is done.
TIMING = "timing.json"


def write_results(
    study: Path, arms: Sequence[Arm], folds: Sequence[Split], failures: Sequence[str]
) -> None:
    runs, scores = _collect(study, arms, len(folds))
    if runs.empty:
        return
    write_csv(study / "scores.csv", scores.drop(columns=["arm", "trained_on"]))
    # An arm that lacks a fold was scored on other cases than the rest.
    counts = runs["arm"].value_counts()
    whole = counts.index[counts == len(folds)]
    runs, scores = runs[runs["arm"].isin(whole)], scores[scores["arm"].isin(whole)]
    if runs.empty:
        return
    table, tests = _summary(runs, scores), compare_with_first(scores)
    write_csv(study / "table.csv", table)
    write_text(study / "table.md", _markdown(table))
    write_text(study / "table.tex", table.to_latex(index=False, escape=True).replace("±", r"$\pm$"))
    if len(tests):
        write_csv(study / "statistics.csv", tests.rename(columns={"arm": "network"}))
    left_out = [arm.title for arm in arms if arm.title not in whole]
    cases = {case.name: case for fold in folds for case in fold.test}
    write_report(study, table, _readable(tests), runs, scores, cases, [*failures], left_out)
    show_table(table[["Network", "Dice", "Parameters (M)", "Training (min)", "Levelled off"]])
    if len(tests):
        say(f"Dice against {tests['reference'][0]}, over {tests['subjects'][0]} subjects:")
        show_table(_readable(tests))
    say(f"Open the report: {study / 'report.html'}")


def _collect(study: Path, arms: Sequence[Arm], folds: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    runs, scores = [], []
    for arm in arms:
        for fold in range(1, folds + 1):
            folder = arm.folder(study, fold)
            if not (folder / TIMING).exists():
                continue
            record = Bundle(folder).record | read_json(folder / TIMING)
            runs.append({"arm": arm.title, "fold": fold, "folder": folder, **record})
            own = read_scores(folder / "scores.csv")
            front = {
                "network": arm.network,
                "variant": arm.variant,
                "seed": record["seed"],
                "fold": fold,
            }
            order = [*front, "subject", "case"]
            own = own.assign(**front, arm=arm.title)
            scores.append(own[order + [column for column in own if column not in order]])
    return pd.DataFrame(runs), pd.concat(scores, ignore_index=True) if scores else pd.DataFrame()


def _summary(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Network": arm,
            **summarise(scores[scores["arm"] == arm]),
            "Parameters (M)": f"{own['parameters'].iloc[0] / 1e6:.2f}",
            "Steps": f"{own['history'].map(lambda history: history[-1]['step']).mean():.0f}",
            "Training (min)": f"{own['seconds'].mean() / 60:.1f}",
            "Per image (s)": f"{own['seconds_per_image'].mean():.2f}",
            "Levelled off": "yes" if own["history"].map(has_levelled_off).all() else "no",
        }
        for arm, own in runs.groupby("arm", sort=False)
    ]
    return pd.DataFrame(rows).fillna("n/a")


def _readable(tests: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Network": test["arm"],
            "Difference": f"{test['difference']:+.4f}",
            "95% interval": f"{test['ci_low']:+.4f} to {test['ci_high']:+.4f}",
            "t-test p (Holm)": f"{test['t_test_p_holm']:.3g}",
            "Wilcoxon p (Holm)": f"{test['wilcoxon_p_holm']:.3g}",
        }
        for test in tests.to_dict("records")
    ]
    return pd.DataFrame(rows)


def _markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    cells = ([re.sub(r"([\\|*`<\[&$])", r"\\\1", str(cell)) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)
