from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_superunet.data.cases import PARTS, Case
from monai_superunet.data.splits import make_folds, split_cases
from monai_superunet.errors import InputError

cohorts = st.lists(st.integers(1, 3), min_size=6, max_size=30).map(
    lambda counts: [
        Case(f"{subject}-{n}", Path("i"), Path("l"), str(subject))
        for subject, count in enumerate(counts)
        for n in range(count)
    ]
)


def assert_is_partition(split, cases):
    parts = [getattr(split, part) for part in PARTS]
    assert all(parts)
    assert sorted(case.name for part in parts for case in part) == sorted(c.name for c in cases)
    subjects = [{case.subject for case in part} for part in parts]
    assert sum(map(len, subjects)) == len(set.union(*subjects))


@given(cohorts)
def test_a_split_keeps_subjects_together_whatever_the_order(cases):
    split = split_cases(cases)
    assert_is_partition(split, cases)
    assert set(split_cases(cases[::-1]).test) == set(split.test)


@given(cohorts, st.integers(2, 5))
def test_folds_test_every_case_once(cases, count):
    folds = make_folds(cases, count, 0.15)
    for fold in folds:
        assert_is_partition(fold, cases)
    assert sorted(case.name for fold in folds for case in fold.test) == sorted(
        c.name for c in cases
    )


def test_a_subject_in_two_given_parts_is_refused():
    cases = [Case(part, Path(part), Path("l"), "Ann", part) for part in ("train", "test")]
    with pytest.raises(InputError, match="'Ann' is in both"):
        split_cases(cases)
