"""The interval and p-value of a mean difference, over subjects, folds and seeds.

Each source of variation keeps its own t quantile. One pooled number of degrees of freedom would
give too narrow an interval whenever three seeds happen to agree.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

ALPHA = 0.05
_SMALLEST_P = 1e-30
_ROUNDING = 1e-12


@dataclass(frozen=True)
class StandardError:
    """Of the mean, as `count` subjects, folds or seeds show it."""

    size: float = 0
    count: int = 1

    def half_width(self, alpha: float) -> float:
        return self.size * _quantile(self.count, alpha) if self.count > 1 else 0


@dataclass(frozen=True)
class MeanDifference:
    """A mean difference between two networks, and how far it may be from the true one."""

    mean: float
    skewness: float
    subjects: StandardError
    folds: StandardError
    seeds: StandardError

    @classmethod
    def of(cls, differences: np.ndarray, folds: np.ndarray) -> "MeanDifference":
        """From a row for each of two or more subjects, a column for each seed, and their folds."""
        by_subject = differences.mean(axis=1)
        deviations = by_subject - by_subject.mean()
        n, spread = len(deviations), deviations.std(ddof=1)
        varies = n > 2 and spread > _ROUNDING
        skewness = np.sum((deviations / spread) ** 3) * n / (n - 1) / (n - 2) if varies else 0
        # A fold's subjects share their trainings, so they err together.
        totals = np.bincount(np.unique(folds, return_inverse=True)[1], deviations)
        by_fold = StandardError(_error(totals).size * len(totals) / n, len(totals))
        if by_fold.count == 2 and differences.shape[1] > 1:
            # Its quantile of 12.7 would hide any difference, and the seeds measure the trainings.
            by_fold = StandardError()
        by_seed = _error(differences.mean(axis=0))
        return cls(float(by_subject.mean()), float(skewness), _error(by_subject), by_fold, by_seed)

    def interval(self) -> tuple[float, float]:
        return self.mean - self._half_width(ALPHA, -1), self.mean + self._half_width(ALPHA, 1)

    def p_value(self, null: float = 0) -> float:
        """Two-sided: below 0.05 exactly when the interval leaves out `null`."""
        distance, side = abs(null - self.mean), 1 if null > self.mean else -1
        if distance < _ROUNDING:
            return 1
        if self._half_width(ALPHA, side) < _ROUNDING:
            # Equal differences, as between empty masks, have no spread; only their signs count.
            return 2.0 ** (1 - self.subjects.count)

        def excess(log_alpha: float) -> float:
            return self._half_width(math.exp(log_alpha), side) - distance

        lowest = math.log(_SMALLEST_P)
        return math.exp(brentq(excess, lowest, 0)) if excess(lowest) > 0 else _SMALLEST_P

    def _half_width(self, alpha: float, side: int) -> float:
        subjects = self.subjects.half_width(alpha) * self._widening(side)
        # The folds' means vary with their subjects too, so the two are not added.
        data = max(subjects, self.folds.half_width(alpha))
        return math.hypot(data, self.seeds.half_width(alpha))

    def _widening(self, side: int) -> float:
        """A t interval falls short on the side of a long tail, such as a few failed cases make.

        This is the skewness term of the t statistic's Cornish-Fisher expansion. It is doubled,
        since the samples that mislead are those that show too little of the tail.
        """
        n = self.subjects.count
        t = _quantile(n, ALPHA)
        return 1 + max(0, side * self.skewness) * (2 * t**2 + 1) / (3 * math.sqrt(n) * t)


def _error(values: np.ndarray) -> StandardError:
    count = len(values)
    return StandardError(float(values.std(ddof=1)) / math.sqrt(count) if count > 1 else 0, count)


def _quantile(count: int, alpha: float) -> float:
    return -float(stdtrit(count - 1, alpha / 2))
