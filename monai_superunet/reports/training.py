"""A training run's page: whether it ran long enough, its curves, its scores and its test cases."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import write_page
from monai_superunet.reports.scores import describe_scores
from monai_superunet.reports.views import ViewFolder
from monai_superunet.utils.tables import read_scores

_STILL_GAINING = 0.01
_FEWEST_EPOCHS = 4


def has_levelled_off(history: Sequence[Mapping[str, float]]) -> bool:
    """Whether the second half of training added less than 0.01 to the best validation Dice.

    A decaying rate flattens the end of any run, so a shorter stretch would say nothing.
    """
    return why_too_short(history) is None


def why_too_short(history: Sequence[Mapping[str, float]]) -> str | None:
    """A sentence on why a run has not levelled off, if it has not."""
    dice = [epoch["dice"] for epoch in history]
    if len(dice) < _FEWEST_EPOCHS:
        epochs = "1 epoch" if len(dice) == 1 else f"{len(dice)} epochs"
        return f"It had {epochs}, and it takes {_FEWEST_EPOCHS} to see a curve level off."
    if not max(dice) > 0:
        return "Its validation Dice never rose above 0."
    if (gain := max(dice) - max(dice[: len(dice) // 2])) >= _STILL_GAINING:
        return f"Its second half still added {gain:.3f} to the validation Dice."
    return None


def write_training_report(
    run_folder: Path, record: Mapping[str, Any], scores: pd.DataFrame | None, scheme: LabelScheme
) -> Path:
    """Write the run's `report.html`, once its test split is in `test/`.

    Args:
        run_folder: the run.
        record: the content of `docs/training.json`.
        scores: a row for each test case, if any had labels.
        scheme: the run's classes.
    """
    history, test = record["history"], run_folder / "test"
    summary = read_scores(test / "summary.csv") if (test / "summary.csv").exists() else None
    if summary is not None:
        # A run is made to be shared, so its page names no path.
        summary = summary.drop(columns="source", errors="ignore")
    best = record.get("best_epoch") or 0
    return write_page(
        run_folder,
        "train",
        "training.html.jinja",
        record=record,
        kept=history[best - 1] if 0 < best <= len(history) else None,
        too_short=why_too_short(history),
        curves=[_curve(history, "dice", best), _curve(history, "loss", best)],
        scores=None if scores is None or scores.empty else describe_scores(scores, scheme.names),
        listing=list_cases(run_folder, ViewFolder(test, "predict"), scheme.names, summary, scores),
    )


def _curve(history: Sequence[Mapping[str, float]], key: str, best: int) -> dict[str, Any]:
    """A line's points and ticks, from 0 to 1 along each axis. SVG costs far less than a plot."""
    epochs = [(n, epoch) for n, epoch in enumerate(history, 1) if math.isfinite(epoch[key])]
    xs, ys = _ticks([0, *(e["step"] for _, e in epochs)]), _ticks([e[key] for _, e in epochs])

    def place(value: float, ticks: list[float]) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    return {
        "points": [
            {"x": place(e["step"], xs), "y": place(e[key], ys), "value": e[key], "epoch": n}
            for n, e in epochs
        ],
        "marked": best,
        "x_ticks": [(place(tick, xs), f"{tick:,g}") for tick in xs if tick == int(tick)],
        "y_ticks": [(place(tick, ys), f"{tick:g}") for tick in ys],
    }


def _ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span `values`."""
    low, high = min(values, default=0), max(values, default=1)
    if high - low < 1e-4:
        low, high = min(low, 0), max(high, 1)
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= 5)
    return (np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step).round(9).tolist()
