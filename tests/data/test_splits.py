import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monai_superunet.data.cases import PARTS, Case
from monai_superunet.data.duplicates import label_thumbnail, near_duplicates, thumbnail
from monai_superunet.data.splits import make_folds, restore_split, split_cases
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from tests.helpers import case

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


def checked(name, pixels, subject=None, part=None):
    scan = Scan(np.clip(pixels, 0, 255).astype(np.uint8).T)
    return Case(
        name,
        Path(name),
        Path("l"),
        subject or name,
        part,
        fingerprint=scan.fingerprint(),
        label_fingerprint=f"label of {name}",
        thumbnail=thumbnail(scan),
    )


def clips(count=10, frames=3):
    """Frames that differ by a shift, the lighting and noise, under names that say nothing."""
    random = np.random.default_rng(0)
    return [
        checked(
            str(clip * frames + n),
            np.roll(case(clip)[0], n, axis=0) * (1 - n / 20) + random.normal(0, 2, (72, 88, 3)),
        )
        for clip in range(count)
        for n in range(frames)
    ]


def test_near_identical_frames_stay_on_one_side():
    cases = clips()
    for split in (split_cases(cases), *make_folds(cases, 3, 0.15)):
        assert_is_partition(split, cases)
        assert sum(len({int(c.name) // 3 for c in getattr(split, part)}) for part in PARTS) == 10
    assert set(split_cases(cases[::-1]).test) == set(split_cases(cases).test)


def test_a_near_copy_of_a_given_test_image_is_left_out():
    cases = [replace(c, part="test" if c.name == "0" else "train") for c in clips()]
    split = split_cases(cases)
    assert split.left_out == [f"Left out {n}: it is nearly the same as test image 0." for n in "12"]
    assert len(split.train + split.validation) == 27


def test_images_that_only_look_alike_are_not_joined():
    random = np.random.default_rng(0)
    grid = (np.indices((96, 96)) % 9 < 5).all(axis=0)[..., None] * 120
    for images in (
        [case(seed)[0] for seed in range(30)],
        [60 + grid + random.normal(0, 12, grid.shape) for _ in range(10)],
    ):
        assert near_duplicates(tuple(checked("", image).thumbnail for image in images)) == []


def test_a_blank_slice_in_every_subject_does_not_join_them():
    cases = [checked(f"{n}", case(n)[0], f"s{n}") for n in range(10)]
    cases += [checked(f"blank{n}", np.zeros((8, 8, 1)), f"s{n}") for n in range(10)]
    split = split_cases(cases)
    assert (len(split.test), len(split.left_out)) == (4, 8)


def test_one_slow_pan_can_still_be_split(capsys):
    scene = ndimage.gaussian_filter(np.random.default_rng(0).normal(128, 200, (64, 200, 1)), 2)
    assert len(split_cases([checked(str(n), scene[:, n : n + 64]) for n in range(40)]).test) == 8
    assert "too alike" in capsys.readouterr().out


def test_a_phantom_in_another_place_is_another_case():
    x, y = np.indices((90, 120))
    discs = [np.hypot(x - 45, y - 40 - 4 * n)[..., None] for n in range(10)]
    images = [(radius < 30) * 128 + (radius < 15) * 127 for radius in discs]
    assert near_duplicates(tuple(checked("", image).thumbnail for image in images)) == []


def test_images_are_joined_only_if_their_labels_agree():
    thumbnails = tuple(c.thumbnail for c in clips(frames=2))
    labels = [np.roll(case(n // 2)[1], n % 2, axis=0) for n in range(20)]
    labels[1] = case(11)[1]
    pairs = near_duplicates(thumbnails, tuple(label_thumbnail(label.T) for label in labels))
    assert sorted(map(sorted, pairs)) == [[n, n + 1] for n in range(2, 20, 2)]


@pytest.mark.slow
def test_copies_are_found_among_more_images_than_are_compared_at_once():
    random = np.random.default_rng(0)
    scenes = ndimage.gaussian_filter(random.normal(128, 200, (600, 64, 64)), (0, 2, 2))
    images = np.concatenate([scenes, scenes + random.normal(0, 2, scenes.shape)])
    pairs = near_duplicates(
        tuple(image.clip(0, 255).astype(np.uint8).tobytes() for image in images)
    )
    assert sorted(map(sorted, pairs)) == [[n, n + 600] for n in range(600)]


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["CHASE_DB1/*.jpg", "IDRiD/*/images/*", "Task04*/imagesTr/*"])
def test_different_eyes_and_brains_are_not_joined(pattern, real_data):
    thumbnails = [thumbnail(read_image(file)) for file in real_data.glob(pattern)]
    assert len(thumbnails) > 20
    assert near_duplicates(tuple(thumbnails)) == []


@pytest.fixture
def stored():
    cases = [replace(c, part="test" if c.name == "0" else None) for c in clips()]
    return cases, json.loads(json.dumps(split_cases(cases).record()))


def test_a_stored_split_returns_whatever_the_names_and_rules_are_now(stored):
    cases, record = stored
    moved = [
        replace(c, name=f"x{c.name}", subject="one", part=None, subject_question="Who?")
        for c in reversed(cases)
    ]
    split = restore_split(moved, record | {"inherited": [{"fingerprint": "other"}]})
    assert split.record() == record
    assert len(split.left_out) == 2


def test_a_record_without_labels_or_left_out_cases_is_read():
    cases = [checked(str(n), case(n)[0]) for n in range(3)]
    record = {
        part: [{"name": c.name, "subject": "s", "fingerprint": c.fingerprint}]
        for part, c in zip(PARTS, cases, strict=True)
    }
    split = restore_split([replace(cases[2], name="twin"), *cases], record)
    assert [getattr(split, part) for part in PARTS] == [
        [replace(c, subject="s", part=part)] for part, c in zip(PARTS, cases, strict=True)
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fingerprint": "x"}, "other data. Missing or changed: 29. New: 29."),
        ({"label_fingerprint": "x"}, "other labels. Changed since: 29."),
    ],
)
def test_a_stored_split_notices_changes(stored, change, cause):
    cases, record = stored
    with pytest.raises(InputError, match=cause):
        restore_split([*cases[:-1], replace(cases[-1], **change)], record)
