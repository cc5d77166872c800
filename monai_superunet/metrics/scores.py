"""Scores for one case."""

import math
from collections.abc import Sequence

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.scan import describe_size
from monai_superunet.metrics.shapes import centreline_dice, is_thin, thickness
from monai_superunet.metrics.surfaces import surface_scores, surfaces

__all__ = ["METRICS", "class_column", "dice", "is_thin", "score_case", "thickness"]

# column -> heading
METRICS = {
    "dice": "Dice",
    "iou": "IoU",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "auc": "AUC",
    "cldice": "clDice",
    "hd95": "HD95",
    "surface_dice": "Surface Dice",
    "volume_error": "Volume error",
}
# Columns that count classes: in the label but not the mask, and the reverse.
FAILURES = ("missed", "spurious")
_AUC_STEPS = 65535
_CHUNK = 1 << 20


def class_column(metric: str, name: str) -> str:
    """The column that holds one class's score."""
    return f"{metric}_{'unit ' if name == 'unit' else name}"  # hd95_unit is taken


def dice(mask: np.ndarray, reference: np.ndarray, ignore_index: int | None = None) -> float:
    """Mean Dice over the foreground classes in either mask; 1 where both are empty."""
    pairs = _confusion(mask, reference)
    if ignore_index is not None:
        pairs[:, ignore_index] = 0
    sizes = (pairs.sum(axis=0) + pairs.sum(axis=1))[1:]
    return (
        float(np.mean(2 * pairs.diagonal()[1:][sizes > 0] / sizes[sizes > 0]))
        if sizes.any()
        else 1.0
    )


def score_case(
    mask: np.ndarray,
    reference: np.ndarray,
    probabilities: np.ndarray | None = None,
    *,
    spacing: Sequence[float] | None = None,
    region: np.ndarray | None = None,
    names: Sequence[str] | None = None,
    ignore_index: int | None = None,
    tolerance: float | None = None,
) -> dict[str, float]:
    """Every metric, averaged over the foreground classes in either mask. NaN where undefined.

    With several classes each also has its own scores, such as `dice_liver`. A class that only one
    of the masks has gets the worst scores, with the image's diagonal as its HD95, and is counted
    under `missed` or `spurious`.

    Args:
        mask: predicted classes.
        reference: true classes.
        probabilities: of each foreground class, along the first axis. AUC needs them.
        spacing: millimetres along each axis. Without it distances are in pixels.
        region: the pixels that count, such as a field of view.
        names: of the classes, background first. Without them classes go by their numbers.
        ignore_index: marks the pixels of `reference` that do not count.
        tolerance: of surface Dice. By default it is a pixel's longest side.
    """
    mask, reference = _class_numbers(mask), _class_numbers(reference)
    counted = None if region is None else np.asarray(region, bool)
    if ignore_index is not None:
        labelled = reference != ignore_index
        counted = labelled if counted is None else counted & labelled
    if counted is not None:
        mask, reference = mask * counted, reference * counted
    pairs = _confusion(mask, reference)
    total = mask.size if counted is None else int(np.count_nonzero(counted))
    steps = [1.0] * mask.ndim if spacing is None else [float(step) for step in spacing]
    tolerance = max(steps) if tolerance is None else tolerance
    found, true = surfaces(mask), surfaces(reference)

    by_class = {}
    for value in sorted({*found, *true}) or [1]:
        marked, real = int(pairs[value].sum()), int(pairs[:, value].sum())
        scores = _overlap(int(pairs[value, value]), marked, real, total)
        if marked and real:
            scores |= surface_scores(found[value], true[value], steps, tolerance)
        elif marked or real:
            scores |= {"hd95": math.hypot(*np.multiply(mask.shape, steps)), "surface_dice": 0.0}
        if real and is_thin(reference[_box(true[value])] == value):
            box = _box(np.concatenate([true[value], found.get(value, true[value])]))
            scores["cldice"] = centreline_dice(mask[box] == value, reference[box] == value)
        if real and probabilities is not None and value <= len(probabilities):
            scores["auc"] = _auc(np.asarray(probabilities[value - 1]), reference == value, counted)
        by_class[value] = scores

    row = {metric: _mean([own.get(metric) for own in by_class.values()]) for metric in METRICS}
    row |= {kind: sum(own[kind] for own in by_class.values()) for kind in FAILURES}
    row["surface_tolerance"] = tolerance
    if names is None:
        top = max(*by_class, 0 if probabilities is None else len(probabilities))
        titles = {value: str(value) for value in by_class} if top > 1 else {}
    else:
        titles = dict(enumerate(names[1:], 1)) if len(names) > 2 else {}
    own_scores = by_class if found or true else {}
    return row | {
        class_column(metric, name): own_scores.get(value, {}).get(metric, math.nan)
        for metric in (*METRICS, *FAILURES)
        for value, name in titles.items()
    }


def _class_numbers(mask: np.ndarray) -> np.ndarray:
    mask = np.asarray(mask)
    if mask.dtype != np.uint8 and not 0 <= mask.min() <= mask.max() <= 255:
        raise InputError(f"Class numbers run from 0 to 255, not {mask.min()} to {mask.max()}.")
    return mask.astype(np.uint8, copy=False)


def _confusion(mask: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """How many pixels each predicted class (a row) shares with each true one (a column).

    Counted here, because MONAI counts in single precision, which is inexact past 16 megapixels.
    """
    if mask.shape != reference.shape:
        sizes = map(describe_size, (mask.shape, reference.shape))
        raise InputError("The mask is {}, and its reference is {}.".format(*sizes))
    counts = np.zeros(1 << 16, np.int64)
    sides = [_class_numbers(mask), _class_numbers(reference)]
    for found, true in np.nditer(sides, ["external_loop", "buffered"], buffersize=_CHUNK):
        counts += np.bincount(found.astype(np.uint16) << 8 | true, minlength=len(counts))
    return counts.reshape(256, 256)


def _overlap(both: int, marked: int, real: int, total: int) -> dict[str, float]:
    neither = total - marked - real + both
    scores = {
        "accuracy": (both + neither) / total if total else math.nan,
        "specificity": neither / (total - real) if total > real else math.nan,
        "missed": int(real > 0 and not marked),
        "spurious": int(marked > 0 and not real),
    }
    if not marked and not real:
        # Where every pixel is ignored there was nothing to get right.
        return scores | dict.fromkeys(("dice", "iou", "surface_dice"), 1.0 if total else math.nan)
    return scores | {
        "dice": 2 * both / (marked + real),
        "iou": both / (marked + real - both),
        "precision": both / marked if marked else 0.0,
        "sensitivity": both / real if real else math.nan,
        "volume_error": abs(marked - real) / real if real else math.nan,
    }


def _box(points: np.ndarray) -> tuple[slice, ...]:
    """Around `points` with a pixel to spare, so that the outline lies inside it."""
    ends = zip(points.min(axis=0), points.max(axis=0), strict=True)
    return tuple(slice(max(low - 1, 0), high + 2) for low, high in ends)


def _mean(scores: list[float | None]) -> float:
    known = [score for score in scores if score is not None and not math.isnan(score)]
    return sum(known) / len(known) if known else math.nan


def _auc(chances: np.ndarray, true: np.ndarray, counted: np.ndarray | None) -> float:
    """From histograms: MONAI's `compute_roc_auc` loops over the pixels in Python."""
    steps = np.rint(chances * np.float32(_AUC_STEPS)).astype(np.uint16)
    every = steps.ravel("K") if counted is None else steps[counted]
    hits = np.bincount(steps[true], minlength=_AUC_STEPS + 1)
    others = np.bincount(every, minlength=_AUC_STEPS + 1) - hits
    if not others.any():
        return math.nan
    return float((hits / hits.sum()) @ (others.cumsum() - others / 2) / others.sum())
