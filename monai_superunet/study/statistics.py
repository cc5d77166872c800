"""Tests each arm's Dice against the first's, and gives each a verdict."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from monai_superunet.study.intervals import ALPHA, MeanDifference

MARGIN = 0.01
BETTER, WORSE, EQUIVALENT, NOT_SETTLED = "better", "worse", "equivalent", "not settled"
_TESTS = ("t_test", "wilcoxon", "equivalence")


def compare_with_first(scores: pd.DataFrame, margin: float = MARGIN) -> pd.DataFrame:
    """A row for each arm but the first.

    Args:
        scores: a row for each case and run, with `arm`, `subject`, `fold`, `dice`, and `repeat`,
            which numbers an arm's seeds. Two arms are compared on the repeats that both have.
        margin: the difference in Dice below which two arms are equivalent.
    """
    # Two eyes of one person are not independent, so a subject's cases are averaged first.
    first, *others = scores["arm"].unique()
    dice = {arm: own.pivot_table("dice", "subject", "repeat") for arm, own in scores.groupby("arm")}
    folds = scores.groupby("subject")["fold"].first()
    rows = []
    for arm in others:
        differences = (dice[arm] - dice[first]).dropna(axis=1, how="all").dropna()
        if not differences.empty:
            tests = _paired(differences.to_numpy(), folds[differences.index].to_numpy(), margin)
            rows.append({"arm": arm, "reference": first, **tests})
    table = pd.DataFrame(rows)
    if rows:
        for test in _TESTS:
            known = table[f"{test}_p"].dropna()
            corrected = multipletests(known, method="holm")[1] if len(known) else []
            table[f"{test}_p_holm"] = pd.Series(corrected, known.index, dtype=float)
        table["verdict"] = table.apply(_verdict, axis=1)
    return table


def _paired(differences: np.ndarray, folds: np.ndarray, margin: float) -> dict[str, Any]:
    subjects, seeds = differences.shape
    low = high = t_test = wilcoxon = equivalence = np.nan
    if subjects > 1:
        estimate = MeanDifference.of(differences, folds)
        low, high = np.clip(estimate.interval(), -1, 1)  # Dice cannot differ by more
        t_test, wilcoxon = estimate.p_value(), _signed_rank_p(differences, folds)
        inside = abs(estimate.mean) < margin
        equivalence = max(estimate.p_value(-margin), estimate.p_value(margin)) if inside else 1
    return {
        "subjects": subjects,
        "seeds": seeds,
        "difference": differences.mean(),
        "ci_low": low,
        "ci_high": high,
        "t_test_p": t_test,
        "wilcoxon_p": wilcoxon,
        "margin": margin,
        "equivalence_p": equivalence,
    }


def _signed_rank_p(differences: np.ndarray, folds: np.ndarray) -> float:
    """Wilcoxon's test over subjects, or the test of the signed ranks over trainings if larger."""
    by_subject = differences.mean(axis=1)
    if not by_subject.any():
        return 1
    over_subjects = float(stats.wilcoxon(by_subject).pvalue)
    if differences.shape[1] == 1 and len(set(folds)) == 1:
        return over_subjects
    ranks = np.sign(differences) * stats.rankdata(np.abs(differences)).reshape(differences.shape)
    return max(over_subjects, MeanDifference.of(ranks, folds).p_value())


def _verdict(test: pd.Series) -> str:
    # One lucky training lifts every subject's score, and no number of subjects shows that.
    if test["seeds"] == 1:
        return NOT_SETTLED
    if test["equivalence_p_holm"] < ALPHA:
        return EQUIVALENT
    if test["t_test_p_holm"] < ALPHA:
        return BETTER if test["difference"] > 0 else WORSE
    return NOT_SETTLED
