"""Tests each arm against the first, with the subject as the unit."""

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

_RESAMPLES = 10_000


def compare_with_first(scores: pd.DataFrame, metric: str = "dice") -> pd.DataFrame:
    """A row for each arm but the first, from per-case `scores` with `arm` and `subject` columns.

    A subject's cases are averaged first, since two eyes of one person are not independent.
    """
    by_subject = scores.pivot_table(metric, "subject", "arm", sort=False)
    first, *others = scores["arm"].unique()
    rows = [
        {"arm": arm, "reference": first, **_paired((by_subject[arm] - by_subject[first]).dropna())}
        for arm in others
    ]
    table = pd.DataFrame(rows)
    for test in ("t_test", "wilcoxon") if rows else ():
        known = table[f"{test}_p"].dropna()
        corrected = multipletests(known, method="holm")[1] if len(known) else []
        table[f"{test}_p_holm"] = pd.Series(corrected, known.index, dtype=float)
    return table


def _paired(differences: pd.Series) -> dict[str, float]:
    values = differences.to_numpy()
    low = high = t_test = wilcoxon = np.nan
    if len(values) > 1 and not values.any():
        low, high, t_test, wilcoxon = 0, 0, 1, 1
    elif len(values) > 1:
        t_test = stats.ttest_1samp(values, 0).pvalue  # the paired test, on its differences
        wilcoxon = stats.wilcoxon(values).pvalue
        low, high = stats.bootstrap(
            (values,), np.mean, n_resamples=_RESAMPLES, method="percentile", random_state=0
        ).confidence_interval
    return {
        "subjects": len(values),
        "difference": values.mean(),
        "ci_low": low,
        "ci_high": high,
        "t_test_p": t_test,
        "wilcoxon_p": wilcoxon,
    }
