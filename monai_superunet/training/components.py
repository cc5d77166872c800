"""Chooses which connected components a bundle removes from its masks."""

from collections.abc import Iterable, Sequence

import numpy as np
from monai.networks import eval_mode

from monai_superunet.data.cases import Case, Split
from monai_superunet.io.reader import read_image
from monai_superunet.prediction.pipeline import Model
from monai_superunet.transforms.components import Components

_SHARES = (0.0, 0.01, 0.1, 1.0)
# A rule may cost the training labels themselves this share of their pixels, on average.
_HARMLESS = 0.002
_LEAST_GAIN = 1e-4
_MOST_CASES = 40


def least_shares_for(model: Model, split: Split) -> list[float]:
    """`choose_least_shares` on a sample of the cases. It reads no test case."""

    def label_of(case: Case) -> np.ndarray:
        return model.scheme.read(case.label or "", read_image(case.image))

    def validated(case: Case) -> tuple[np.ndarray, np.ndarray]:
        result = model.segment(model.read(case.as_item()))
        return result["pred"].numpy(), result["label"].numpy()

    train, validation = (c[:: len(c) // _MOST_CASES + 1] for c in (split.train, split.validation))
    with eval_mode(model.network):
        return choose_least_shares(
            map(label_of, train), map(validated, validation), len(model.scheme.names)
        )


def choose_least_shares(
    labels: Iterable[np.ndarray], validated: Iterable[tuple[np.ndarray, np.ndarray]], classes: int
) -> list[float]:
    """For each foreground class, the `least_share` of `RemoveComponentsd`.

    A class gets the strictest rule that leaves the training `labels` whole, and under which the
    `validated` masks match their labels best. Where no rule gains, it gets 0. Numbers from
    `classes` up mark ignored pixels.
    """
    scores = np.mean([_dice_by_share(*pair, classes) for pair in validated], axis=0)
    gains = scores - scores[0]
    if gains.max() > _LEAST_GAIN:  # otherwise the labels need not be read
        losses = np.ma.masked_invalid([_lost_shares(label, classes) for label in labels])
        gains[losses.mean(axis=0).filled(1) > _HARMLESS] = 0
    best = (gains >= gains.max(axis=0)) & (gains > _LEAST_GAIN)
    return [max(np.compress(own, _SHARES).tolist(), default=0.0) for own in best.T]


def describe_shares(shares: Sequence[float], names: Sequence[str]) -> str:
    """A sentence for each rule that some of the foreground classes `names` have."""
    sentences = []
    for share in sorted(set(shares) - {0}, reverse=True):
        own = ", ".join(name for name, its in zip(names, shares, strict=True) if its == share)
        kept = (
            "the largest component" if share == 1 else f"components of {share:.0%} of the largest"
        )
        sentences.append(f"Masks keep only {kept}{' or more' * (share < 1)} of: {own}.")
    return " ".join(sentences)


def _lost_shares(label: np.ndarray, classes: int) -> np.ndarray:
    parts = Components(label * (label < classes))
    lost = [
        np.bincount(parts.classes, parts.sizes * parts.smaller_than(share), classes)[1:]
        for share in _SHARES
    ]
    with np.errstate(invalid="ignore"):  # a class that the label lacks has no say
        return lost / np.bincount(parts.classes, parts.sizes, classes)[1:]


def _dice_by_share(mask: np.ndarray, label: np.ndarray, classes: int) -> np.ndarray:
    parts, counted = Components(mask), label < classes
    true = np.bincount(label[label > 0], minlength=classes)[1:classes]
    scores = []
    for share in _SHARES:
        kept = parts.without(parts.smaller_than(share))
        marked = (kept > 0) & counted
        found, there = kept[marked], label[marked]
        total = np.bincount(found, minlength=classes)[1:] + true
        shared = np.bincount(found[found == there], minlength=classes)[1:]
        scores.append(np.where(total, 2 * shared / total.clip(1), 1))
    return np.array(scores)
