import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monai_superunet.errors import InputError
from monai_superunet.training.components import choose_least_shares
from monai_superunet.transforms import RemoveComponentsd


def cleaned(mask, shares):
    return RemoveComponentsd("pred", shares)({"pred": torch.from_numpy(mask)[None]})["pred"][0]


@given(st.integers(0, 999), st.sampled_from([(30, 21), (9, 12, 7)]), st.booleans())
def test_it_removes_what_scipy_finds_too_small(seed, size, fortran):
    mask = np.random.default_rng(seed).choice(4, size, p=[0.79, 0.07, 0.07, 0.07]).astype(np.uint8)
    expected, shares = mask.copy(), [1, 0, 0.5]
    for number, share in enumerate(shares, start=1):
        parts = ndimage.label(mask == number, np.ones([3] * len(size)))[0]
        sizes = np.bincount(parts.ravel())
        expected[(parts > 0) & (sizes[parts] < share * sizes[1:].max())] = 0
    assert np.array_equal(cleaned(np.asfortranarray(mask) if fortran else mask, shares), expected)


def test_an_empty_mask_stays_and_too_few_shares_are_refused():
    assert not cleaned(np.zeros((4, 4, 4), np.uint8), 1).any()
    with pytest.raises(InputError, match="one for each class"):
        cleaned(np.full((4, 4), 2, np.uint8), [1])


def boxes(*sides, number=1):
    mask = np.zeros((100, 20), np.uint8)
    for place, side in enumerate(sides):
        mask[25 * place : 25 * place + side, :side] = number
    return mask


@pytest.mark.parametrize(
    ("label", "mask", "share"),
    [
        (boxes(20), boxes(20, 10, 1), 1),
        (boxes(20, 18), boxes(20, 18, 3), 0.1),  # two kidneys and a speck
        (boxes(20), boxes(20), 0),  # nothing to gain
        (boxes(20, 1, 1), boxes(20, 1, 1, 1), 0),  # the labels have specks themselves
    ],
)
def test_a_rule_needs_the_labels_and_validation_on_its_side(label, mask, share):
    assert choose_least_shares([label] * 3, [(mask, label)], classes=2) == [share]


def test_a_lucky_validation_case_cannot_remove_what_training_labels_have():
    assert choose_least_shares([boxes(20, 10)], [(boxes(20, 10), boxes(20))], classes=2) == [0]


def test_each_class_has_its_own_rule_and_ignored_pixels_have_no_say():
    label = np.hstack([boxes(20), boxes(0, 20, 0, 15, number=2), boxes(0, 0, 9, number=3)])
    mask = np.hstack([boxes(20, 0, 8), boxes(0, 20, 0, 15, number=2), boxes(0, 0, 2, number=2)])
    assert choose_least_shares([label], [(mask, label)], classes=3) == [1, 0]
