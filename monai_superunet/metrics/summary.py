"""Scores summarised over cases, and what a reader must know beside them."""

import pandas as pd
from scipy.special import stdtrit

from monai_superunet.data.labels.values import shortened
from monai_superunet.metrics.scores import FAILURES, METRICS, class_column

_FEW_SUBJECTS, _SURE_SUBJECTS = 10, 30


def summarise(scores: pd.DataFrame) -> dict[str, str]:
    """Mean ± sample SD and the count of cases, by heading, of each metric that any case has."""
    summary = {}
    for column, heading in METRICS.items():
        if column not in scores:
            continue
        known = scores[scores[column].notna()]
        # A few blobs that happen to be slender do not make a task one of thin structures.
        if len(known) <= (scores["dice"].count() / 4 if column == "cldice" else 0):
            continue
        if column == "hd95" and "hd95_unit" in known and known["hd95_unit"].nunique() > 1:
            by_unit = known.groupby("hd95_unit")[column]
            summary[heading] = "; ".join(f"{_spread(own, 1)} in {unit}" for unit, own in by_unit)
        else:
            summary[heading] = _spread(known[column], 1 if column == "hd95" else 3)
    return summary


def summarise_classes(scores: pd.DataFrame) -> dict[str, dict[str, str]]:
    """`summarise` for each class, by its name. It is empty where there is only one class."""
    return {name.strip(): summarise(own) for name, own in _by_class(scores).items()}


def caveats(scores: pd.DataFrame) -> list[str]:
    """A sentence for each thing that makes these scores mean less than they seem to."""
    notes = []
    for reason, names in scores.groupby("unpaired")["case"] if "unpaired" in scores else ():
        which = shortened(names.tolist())
        notes.append(f"Not scored: {_counted(len(names), 'case')} with {reason} ({which}).")
    scores = scores[scores["dice"].notna()]
    if "trained_on" in scores and (seen := scores["case"][scores["trained_on"].eq(True)].tolist()):
        notes.append(
            f"The bundle was trained on {len(seen)} of these cases ({shortened(seen)}), so the "
            "scores are too high."
        )
    if "validation" in scores:
        notes.append(
            "There is no test part. These are the validation cases, which also chose the weights, "
            "so the scores lean high."
        )
    noun = "subject" if "subject" in scores else "case"
    if (count := scores[noun].nunique()) < _FEW_SUBJECTS:
        notes.append(
            f"With only {_counted(count, noun)}, this test is too small to mean much. "
            f"It takes {_FEW_SUBJECTS} or more to tell how the next one will score."
        )
    if 1 < count < _SURE_SUBJECTS:
        means = scores.groupby(noun)["dice"].mean()
        low, high = means.mean() + stdtrit(count - 1, [0.025, 0.975]) * means.sem()
        ends = f"{max(low, 0):.2f} to {min(high, 1):.2f}"
        notes.append(f"The 95% interval of the mean Dice over {noun}s is {ends}.")
    tables = _by_class(scores) or {"the structure": scores}
    failures = []
    for kind, words in zip(FAILURES, ("Missed", "Predicted but not in the label"), strict=True):
        counts = {name: int(own[kind].sum()) for name, own in tables.items() if kind in own}
        if failed := [f"{name} in {_counted(n, 'case')}" for name, n in counts.items() if n]:
            failures.append(f"{words}: {shortened(failed)}.")
    if failures:
        worst = "Each has a Dice and a precision of 0, and the image's diagonal as its HD95."
        notes.append(" ".join([*failures, worst]))
    return notes


def _by_class(scores: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each class's columns, under the names of the metrics."""
    names = [column.removeprefix("dice_") for column in scores if column.startswith("dice_")]
    tables = {}
    for name in names:
        columns = {class_column(metric, name): metric for metric in (*METRICS, *FAILURES)}
        kept = [column for column in (*columns, "hd95_unit") if column in scores]
        tables[name] = scores[kept].rename(columns=columns)
    return tables


def _spread(values: pd.Series, digits: int) -> str:
    spread = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{spread} (n={len(values)})"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
