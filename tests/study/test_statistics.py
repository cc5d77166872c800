"""The intervals, tests and verdicts, on simulated studies whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from monai_superunet.study.finding import finding, limits
from monai_superunet.study.intervals import MeanDifference
from monai_superunet.study.statistics import compare_with_first
from monai_superunet.study.tables import differences

TRIALS = 1000
# An exact 95% interval misses more often than this in one such simulation of a hundred.
MOST_MISSES = stats.binom.ppf(0.99, TRIALS, 0.05) / TRIALS
# Each has mean 0 and SD 1.
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "heavy tails": lambda random, size: random.standard_t(3, size) / 3**0.5,
    "skewed": lambda random, size: 1 - random.exponential(size=size),
}


@pytest.fixture(autouse=True)
def _no_collecting(monkeypatch):
    """statsmodels collects garbage in each Holm correction, which would be most of the time."""
    monkeypatch.setattr("gc.collect", lambda: 0)


def noise(random, subjects, seeds, folds, shape="normal", **sd):
    """Differences with a true mean of 0, from the sources whose SD is given, and the folds."""
    fold = np.arange(subjects) % folds
    sources = {
        "subject": SHAPES[shape](random, (subjects, 1)),
        "fold": random.normal(size=(folds, 1))[fold],
        "seed": random.normal(size=seeds),
        "run": random.normal(size=(folds, seeds))[fold],
        "rest": random.normal(size=(subjects, seeds)),
    }
    return np.zeros((subjects, seeds)) + sum(sources[name] * sd[name] for name in sd), fold


def miss_rate(*design, trials=TRIALS, **sd):
    random = np.random.default_rng(0)
    intervals = (MeanDifference.of(*noise(random, *design, **sd)).interval() for _ in range(trials))
    return np.mean([not low <= 0 <= high for low, high in intervals])


def study(random, gains, subjects=14, seeds=3, folds=5, run=0.004):
    """Scores of networks a, b, ..., whose true Dice is above 0.8 by `gains`."""
    ease, tables = random.normal(0.8, 0.03, (subjects, 1)), []
    subject, repeat = np.indices((subjects, seeds)).reshape(2, -1)
    for arm, gain in zip("abcdefgh", gains, strict=False):
        own, fold = noise(random, subjects, seeds, folds, run=run, rest=0.003)
        columns = {"subject": subject, "repeat": repeat, "fold": fold[subject]}
        tables.append(pd.DataFrame({"arm": arm, **columns, "dice": (ease + gain + own).ravel()}))
    return pd.concat(tables)


@pytest.mark.parametrize("shape", ["normal", "heavy tails"])
@pytest.mark.parametrize("subjects", [2, 4, 14, 100])
def test_the_interval_covers_the_variation_between_subjects(subjects, shape):
    assert 0.02 < miss_rate(subjects, 1, 1, shape, subject=1) <= MOST_MISSES


@pytest.mark.parametrize(("subjects", "seeds"), [(4, 3), (8, 3), (14, 1), (30, 1), (100, 1)])
def test_the_interval_covers_skewed_differences(subjects, seeds):
    trainings = {"run": 0.3, "rest": 0.3} if seeds > 1 else {}
    assert miss_rate(subjects, seeds, 1, "skewed", subject=1, **trainings) <= MOST_MISSES


@pytest.mark.parametrize("sd", [{"run": 3}, {"seed": 0.3, "run": 0.3, "subject": 1}], ids=str)
@pytest.mark.parametrize(
    "design", [(4, 3, 1), (100, 2, 1), (100, 3, 1), (14, 3, 2), (14, 3, 5), (100, 5, 5)], ids=str
)
def test_the_interval_covers_the_variation_between_trainings(design, sd):
    assert miss_rate(*design, rest=1, **sd) <= MOST_MISSES


@pytest.mark.parametrize("design", [(14, 1, 2), (100, 1, 5), (30, 3, 3), (100, 3, 5)], ids=str)
def test_the_interval_covers_the_variation_between_folds(design):
    assert miss_rate(*design, fold=1, run=0.5, subject=1) <= MOST_MISSES


@pytest.mark.slow
@pytest.mark.parametrize(("subjects", "folds", "networks"), [(100, 1, 2), (30, 5, 4)])
def test_a_network_is_seldom_called_different_from_itself(subjects, folds, networks):
    random, trials = np.random.default_rng(0), 150
    tests = [
        compare_with_first(study(random, [0] * networks, subjects, 3, folds, run=0.02))
        for _ in range(trials)
    ]
    most = stats.binom.ppf(0.99, trials, 0.05)
    assert sum(own["verdict"].isin(["better", "worse"]).any() for own in tests) <= most
    assert sum((own["wilcoxon_p_holm"] < 0.05).any() for own in tests) <= most


def test_a_true_difference_is_usually_found():
    random, sd = np.random.default_rng(0), {"subject": 0.01, "run": 0.005, "rest": 0.005}
    studies = (noise(random, 14, 3, 5, **sd) for _ in range(TRIALS))
    found = [MeanDifference.of(own + 0.02, folds).interval()[0] > 0 for own, folds in studies]
    assert np.mean(found) > 0.9


def test_the_p_value_agrees_with_the_interval():
    own = noise(np.random.default_rng(0), 14, 3, 5, "skewed", subject=1, run=1)
    estimate = MeanDifference.of(*own)
    assert [estimate.p_value(end) for end in estimate.interval()] == pytest.approx([0.05, 0.05])


def test_one_seed_and_fold_give_the_paired_tests_by_subject_corrected_by_holm():
    base = np.random.default_rng(0).uniform(0.6, 0.9, (9, 2))
    dice = {"z": base, "b": base + np.linspace(-0.011, 0.05, 9)[:, None], "same": base}
    rows = [
        {"arm": arm, "subject": subject, "dice": value, "fold": 1, "repeat": 0}
        for arm, table in dice.items()
        for subject, eyes in enumerate(table)
        for value in eyes
    ]
    higher, same = compare_with_first(pd.DataFrame(rows)).to_dict("records")
    means = dice["b"].mean(1), base.mean(1)
    paired = stats.ttest_rel(*means)
    assert (higher["reference"], higher["subjects"]) == ("z", 9)
    assert higher["t_test_p_holm"] == pytest.approx(2 * paired.pvalue)
    assert higher["wilcoxon_p_holm"] == pytest.approx(2 * stats.wilcoxon(*means).pvalue)
    assert (higher["ci_low"], higher["ci_high"]) == pytest.approx(paired.confidence_interval())
    assert (same["difference"], same["t_test_p_holm"]) == (0, 1)


def test_each_verdict_and_its_sentence():
    scores = study(np.random.default_rng(0), [0, 0.05, -0.05, 0, 0.01], run=0.001)
    scores.loc[(scores["arm"] == "e") & (scores["repeat"] == 0), "dice"] += 0.05
    assert finding(compare_with_first(scores), scores) == (
        "Against a, b is better; c is worse; d is equivalent within 0.01 Dice; the comparison is "
        "not settled for e."
    )
    pair = scores[scores["arm"].isin(["a", "c"])]
    assert finding(compare_with_first(pair), pair).startswith("c is worse than a: its Dice")
    assert "c is equivalent to a within 0.1 Dice" in finding(compare_with_first(pair, 0.1), pair)


def test_an_interval_stays_within_what_dice_can_differ_by():
    scores = study(np.random.default_rng(0), [0, 0], seeds=2)
    scores.loc[(scores["arm"] == "b") & (scores["repeat"] == 0), "dice"] = 0
    assert compare_with_first(scores)[["ci_low", "ci_high"]].values.tolist() == [[-1, 1]]


def test_one_seed_settles_nothing_and_says_why():
    tests = compare_with_first(study(np.random.default_rng(0), [0, 0.05, 0], 100, 1, 1, run=0))
    assert set(tests["verdict"]) == {"not settled"}
    assert "With one seed, the study cannot tell" in limits(tests, [])[0]


def test_networks_are_compared_on_the_seeds_that_both_have():
    scores = study(np.random.default_rng(0), [0, 0.05, 0.05])
    tests = compare_with_first(scores[(scores["arm"] != "c") | (scores["repeat"] == 0)])
    assert tests[["seeds", "verdict"]].values.tolist() == [[3, "better"], [1, "not settled"]]
    assert limits(tests, [])[0].startswith("With one seed for c,")


@pytest.mark.parametrize(("subjects", "dice"), [(1, None), (2, 0.0), (3, 1.0)])
def test_too_little_to_go_on_settles_nothing_and_reads_well(subjects, dice):
    scores = study(np.random.default_rng(0), [0, 0.05], subjects, 3, 1)
    if dice is not None:
        scores["dice"] = dice * (scores["arm"] == "b")
    tests = compare_with_first(scores)
    text = " ".join([finding(tests, scores), *limits(tests, []), differences(tests).to_string()])
    assert text.startswith("It is not settled")
    assert "nan" not in text.lower()
    assert "1 subjects" not in text
