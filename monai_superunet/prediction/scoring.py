"""Handlers that score segmented cases at their labels' own size."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from ignite.engine import Engine, Events

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.metrics import caveats, dice, score_case, summarise, summarise_classes
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import gather, rank
from monai_superunet.utils.tables import show_table, write_csv

# As many means as fit a terminal beside a class's name. The file has the rest.
_SHOWN = ("Dice", "Surface Dice", "HD95", "Volume error")


class ValidationDice:
    """Puts the mean Dice over all processes' cases in `state.metrics` as `val_dice`.

    Its standard error is `val_error`.
    """

    def __init__(self, scheme: LabelScheme) -> None:
        self.scheme = scheme

    def attach(self, engine: Engine) -> None:
        scores: list[float] = []
        engine.add_event_handler(Events.STARTED, lambda: scores.clear())

        @engine.on(Events.ITERATION_COMPLETED)
        def _add() -> None:
            case = cast(dict, engine.state.output)
            mask, label = _arrays(case, "pred", "label")
            scores.append(dice(mask, label, self.scheme.ignore_index))

        @engine.on(Events.COMPLETED)
        def _average() -> None:
            every = gather(scores)
            error = np.std(every) / max(len(every) - 1, 1) ** 0.5
            mean = sum(every) / len(every)
            engine.state.metrics.update(val_dice=mean, val_error=float(error), cases=len(every))


class ScoreCases:
    """Writes every metric of each labelled case to `folder/scores.csv`, and prints the means.

    The table is left in the engine's `state.metrics` as `scores`.
    """

    def __init__(
        self,
        folder: Path,
        scheme: LabelScheme,
        trained_on: Collection[str] = (),
        *,
        validation: bool = False,
    ) -> None:
        self.marks = {"validation": True} if validation else {}
        self.scheme = scheme
        self.folder = folder
        self.trained_on = trained_on
        self.rows: list[dict[str, Any]] = []
        self.unlabelled: list[str] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        engine.add_event_handler(Events.COMPLETED, self._report)

    def _add(self, engine: Engine) -> None:
        if (case := cast(dict | None, engine.state.output)) is None:
            return
        if "label" not in case:
            self.unlabelled.append(case["name"])
            return
        scan = case["scan"]
        mask, label = _arrays(case, "pred", "label")
        scores = score_case(
            mask,
            label,
            # AUC would bring each of many classes to full size, which takes minutes for a CT.
            case["probabilities"] if isinstance(case["probabilities"], np.ndarray) else None,
            spacing=scan.spacing,
            names=self.scheme.names,
            ignore_index=self.scheme.ignore_index,
        )
        self.rows.append(
            {
                "case": case["name"],
                "subject": case["subject"],
                **scores,
                "hd95_unit": "mm" if scan.spacing else "pixels",
                "trained_on": bool(self.trained_on) and scan.fingerprint() in self.trained_on,
                **self.marks,
            }
        )

    def _report(self, engine: Engine) -> None:
        rows, unlabelled = gather(self.rows), gather(self.unlabelled)
        if unlabelled:
            say(f"{len(unlabelled)} test images have no labels: predicted, but cannot be scored.")
        if rows:
            table = pd.DataFrame(rows).sort_values("case")
            engine.state.metrics["scores"] = table
            if rank() == 0:
                report_scores(table, self.folder / "scores.csv", field_of_view=False)


def report_scores(scores: pd.DataFrame, path: Path | None, *, field_of_view: bool) -> None:
    """Print mean ± SD, overall and by class, say what qualifies it, and save the rows."""
    scored = scores[scores["dice"].notna()]
    summary = summarise(scored)
    where = "inside the field-of-view masks" if field_of_view else "with no field-of-view mask"
    cases = f"{len(scored)} case{'s' * (len(scored) != 1)}"
    say(f"\nMean ± SD over {cases}, at the labels' own size, {where}:")
    show_table(pd.DataFrame({"Metric": summary.keys(), "Score": summary.values()}))
    if by_class := summarise_classes(scored):
        rows = [
            {"Class": name} | {h: re.sub(" ± [^ ]+", "", own.get(h, "(n=0)")) for h in _SHOWN}
            for name, own in by_class.items()
        ]
        say("Each class's means:")
        show_table(pd.DataFrame(rows))
    for unit, steps in scored.groupby("hd95_unit")["surface_tolerance"]:
        within = " to ".join(dict.fromkeys(f"{step:.3g}" for step in (steps.min(), steps.max())))
        say(f"Distances are in {unit}, and surface Dice has a tolerance of {within}.")
    for note in caveats(scores):
        say(note)
    if path:
        write_csv(path, scores.assign(field_of_view=field_of_view))
        say(f"Each case's scores are in {path}.")


def _arrays(case: dict[str, Any], *keys: str) -> list[np.ndarray]:
    return [case[key].numpy(force=True) for key in keys]
