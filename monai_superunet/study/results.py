"""Gathers a study's finished runs, and writes and prints what they show."""

import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from monai_superunet.bundle.files import Bundle
from monai_superunet.study import tables
from monai_superunet.study.arms import TIMING, Run
from monai_superunet.study.design import Design
from monai_superunet.study.finding import finding, limits, listed
from monai_superunet.study.report import write_report
from monai_superunet.study.statistics import compare_with_first
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import read_json, write_text
from monai_superunet.utils.tables import read_scores, show_table, write_csv


def write_results(
    study: Path, plan: Design, margin: float, failures: Sequence[str], notes: Sequence[str]
) -> None:
    """`failures` are the runs that failed, and `notes` say which networks the options reached."""
    if not (done := _finished(study, plan)):
        return
    runs = pd.DataFrame([_record(run, study) for run in done])
    scores = pd.concat([_scores(run, study) for run in done], ignore_index=True)
    write_csv(study / "scores.csv", scores.drop(columns=["arm", "repeat", "trained_on"]))
    # A seed that lacks a fold was scored on other cases than the rest.
    runs = runs[runs.groupby(["arm", "repeat"])["fold"].transform("size") == len(plan.folds)]
    if runs.empty:
        return
    scores = scores.merge(runs[["arm", "repeat", "fold"]])
    table, tests = tables.summary(runs, scores), compare_with_first(scores, margin)
    write_csv(study / "table.csv", table)
    write_text(study / "table.md", tables.markdown(table))
    write_text(study / "table.tex", tables.latex(table))
    if len(tests):
        write_csv(study / "statistics.csv", tests.rename(columns={"arm": "network"}))
    answer = finding(tests, scores)
    cautions = limits(tests, table["Network"][table["Levelled off"] == "no"].tolist())
    if left_out := [arm.title for arm in plan.arms if arm.title not in set(runs["arm"])]:
        cautions.append(f"Left out, for lack of a fold: {listed(left_out)}.")
    best, members = _ensemble(runs, scores)
    page = write_report(
        study,
        runs,
        scores,
        table,
        tests,
        cases={case.name: case for fold in plan.folds for case in fold.test},
        finding=answer,
        faults=[*cautions, *(f"Failed: {failure}" for failure in failures)],
        notes=notes,
        best=best,
        command=_predict_command([member.relative_to(study) for member in members]),
    )
    dice = [heading for heading in table if heading.split(" (")[0] == "Dice"]
    show_table(table[["Network", *dice, "Parameters (M)", "Training (min)", "Levelled off"]])
    if len(tests):
        say(f"Dice against {tests['reference'][0]}:")
        show_table(tables.differences(tests))
    for sentence in (answer, *cautions):
        say(sentence)
    together = ", as an ensemble of its runs" * (len(members) > 1)
    say(f"{best} has the highest mean Dice. To predict with it{together}:")
    say(f"  {_predict_command(members)}")
    say(f"Open the report: {page}")


def _finished(study: Path, plan: Design) -> list[Run]:
    """With those of any further seeds that an earlier command asked for."""
    finished: list[Run] = []
    for arm in plan.arms:
        for repeat in count():
            done = [run for run in plan.runs(arm, repeat) if run.is_done(study)]
            if not done and repeat >= plan.seeds:
                break
            finished += done
    return finished


def _record(run: Run, study: Path) -> dict[str, Any]:
    folder = run.folder(study)
    place = {"arm": run.arm.title, "fold": run.fold, "repeat": run.repeat, "folder": folder}
    return Bundle(folder).record | read_json(folder / TIMING) | place


def _scores(run: Run, study: Path) -> pd.DataFrame:
    arm, folder = run.arm, run.folder(study)
    seed = Bundle(folder).record["seed"]
    front = {"network": arm.network, "variant": arm.variant, "seed": seed, "fold": run.fold}
    own = read_scores(folder / "scores.csv").assign(**front, arm=arm.title, repeat=run.repeat)
    order = [*front, "subject", "case"]
    return own[order + [column for column in own if column not in order]]


def _ensemble(runs: pd.DataFrame, scores: pd.DataFrame) -> tuple[str, list[Path]]:
    """The arm with the highest Dice, and its first seed's folds; with one fold, its seeds."""
    best = str(scores.groupby("arm", sort=False)["dice"].mean().idxmax())
    own = runs[runs["arm"] == best]
    if own["fold"].nunique() > 1:
        own = own[own["repeat"] == own["repeat"].min()]
    return best, own["folder"].tolist()


def _predict_command(bundles: Sequence[Path]) -> str:
    options = (word for bundle in bundles for word in ("--bundle", bundle.as_posix()))
    return shlex.join(["superunet", "predict", "YOUR_IMAGES", "-o", "predictions", *options])
