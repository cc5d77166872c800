"""A study's tables, as people read them."""

import re

import pandas as pd

from monai_superunet.metrics import summarise, summarise_classes
from monai_superunet.reports.training import has_levelled_off
from monai_superunet.study.finding import signed

_UNKNOWN = "n/a"


def by_case(scores: pd.DataFrame) -> pd.DataFrame:
    """Each arm's scores of each case, averaged over its seeds."""
    numbers = scores.select_dtypes("number").columns
    how = dict.fromkeys(numbers, "mean") | {"hd95_unit": "first"}
    return scores.groupby(["arm", "case"], sort=False).agg(how).reset_index()


def summary(runs: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each arm: its scores, each class's Dice, and its costs."""
    cases, rows = by_case(scores), []
    for arm, own in runs.groupby("arm", sort=False):
        means = cases[cases["arm"] == arm]
        classes = summarise_classes(means).items()
        seeds = scores[scores["arm"] == arm].groupby("repeat")["dice"].mean()
        rows.append(
            {
                "Network": arm,
                **summarise(means),
                **{f"Dice ({name})": cells.get("Dice") for name, cells in classes},
                "Seeds": len(seeds),
                "SD over seeds": f"{seeds.std():.4f}" if len(seeds) > 1 else None,
                "Parameters (M)": f"{own['parameters'].iloc[0] / 1e6:.2f}",
                "Steps": f"{own['history'].map(lambda history: history[-1]['step']).mean():.0f}",
                "Training (min)": f"{own['seconds'].mean() / 60:.1f}",
                "Per image (s)": f"{own['seconds_per_image'].mean():.2f}",
                "Levelled off": "yes" if own["history"].map(has_levelled_off).all() else "no",
            }
        )
    return pd.DataFrame(rows).fillna(_UNKNOWN)


def class_summaries(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Every score of every arm, by the class's name. Empty where there is one class."""
    rows: dict[str, list[dict[str, object]]] = {}
    for arm, own in by_case(scores).groupby("arm", sort=False):
        for name, cells in summarise_classes(own).items():
            rows.setdefault(name, []).append({"Network": arm, **cells})
    return {name: pd.DataFrame(own).fillna(_UNKNOWN) for name, own in rows.items()}


def differences(tests: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Network": test["arm"],
            "Verdict": test["verdict"],
            "Difference": signed(test["difference"]),
            "95% interval": f"{signed(test['ci_low'])} to {signed(test['ci_high'])}"
            if test["subjects"] > 1
            else _UNKNOWN,
            "t-test p (Holm)": _p_value(test["t_test_p_holm"]),
            "Wilcoxon p (Holm)": _p_value(test["wilcoxon_p_holm"]),
        }
        for test in tests.to_dict("records")
    ]
    return pd.DataFrame(rows)


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    cells = ([re.sub(r"([\\|*`<\[&$])", r"\\\1", str(cell)) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def latex(table: pd.DataFrame) -> str:
    return table.to_latex(index=False, escape=True).replace("±", r"$\pm$")


def _p_value(p: float) -> str:
    if pd.isna(p):
        return _UNKNOWN
    return "< 0.001" if p < 0.001 else f"{p:.2g}"
