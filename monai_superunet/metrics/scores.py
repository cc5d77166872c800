"""Scores for one case, and their summary over cases."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from monai.metrics import compute_confusion_matrix_metric, compute_hausdorff_distance
from scipy import ndimage
from skimage.morphology import skeletonize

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
}
_MONAI_NAMES = {"dice": "f1 score", "iou": "threat score"}
_FROM_COUNTS = ("dice", "iou", "accuracy", "precision", "sensitivity", "specificity")
_AUC_STEPS = 65535


def dice(mask: np.ndarray, reference: np.ndarray) -> float:
    """Mean Dice over the foreground classes in either mask; 1 where both are empty."""
    values = _present(mask, reference)
    return float(np.mean([_overlap(mask == v, reference == v)["dice"] for v in values]))


def score_case(
    mask: np.ndarray,
    reference: np.ndarray,
    probabilities: np.ndarray | None = None,
    *,
    spacing: Sequence[float] | None = None,
    region: np.ndarray | None = None,
) -> dict[str, float]:
    """Every metric, averaged over the foreground classes in either mask. NaN where undefined.

    Args:
        mask: predicted classes.
        reference: true classes.
        probabilities: of each foreground class, along the first axis. AUC needs them.
        spacing: millimetres along each axis. Without it HD95 is in pixels.
        region: the pixels that count, such as a field of view.
    """
    if region is not None:
        mask, reference = mask * region, reference * region
    counted = ... if region is None else region.astype(bool)
    by_class = {}
    for value in _present(mask, reference):
        found, true = mask == value, reference == value
        scores = _overlap(found[counted], true[counted])
        if probabilities is not None and value <= len(probabilities):
            scores["auc"] = _auc(probabilities[value - 1][counted], true[counted])
        if is_thin(true):
            scores["cldice"] = _centreline_dice(found, true)
        if found.any() and true.any():
            scores["hd95"] = _hd95(found, true, spacing)
        by_class[value] = scores
    table = pd.DataFrame.from_dict(by_class, orient="index").reindex(columns=list(METRICS))
    means = {str(name): float(mean) for name, mean in table.astype(float).mean().items()}
    if max(by_class) > 1 or (probabilities is not None and len(probabilities) > 1):
        means |= {f"dice_{value}": scores["dice"] for value, scores in by_class.items()}
    return means


def summarise(scores: pd.DataFrame) -> dict[str, str]:
    """Mean ± sample SD, by heading, of each metric that any case has."""
    summary = {}
    for column, heading in METRICS.items():
        values = scores[column].dropna()
        # A few blobs that happen to be slender do not make a task one of thin structures.
        if len(values) > (len(scores) / 4 if column == "cldice" else 0):
            digits = 1 if column == "hd95" else 3
            spread = f" ± {values.std():.{digits}f}" if len(values) > 1 else ""
            summary[heading] = f"{values.mean():.{digits}f}{spread}"
    return summary


def thickness(structure: np.ndarray) -> float:
    """Roughly the mean width of a structure in pixels, from its area and its outline."""
    outline = sum(np.count_nonzero(np.diff(structure, axis=a)) for a in range(structure.ndim))
    return 2.5 * np.count_nonzero(structure) / outline if outline else math.inf


def is_thin(structure: np.ndarray) -> bool:
    """Whether a structure is like vessels: far longer than it is wide."""
    width = thickness(structure)
    # By this measure a disc is 3 and a ball 24.
    return bool(
        np.count_nonzero(structure) > (30 if structure.ndim == 2 else 400) * width**structure.ndim
    )


def _present(mask: np.ndarray, reference: np.ndarray) -> list[int]:
    top = int(max(mask.max(), reference.max()))
    found = [v for v in range(1, top + 1) if (mask == v).any() or (reference == v).any()]
    return found or [1]


def _overlap(found: np.ndarray, true: np.ndarray) -> dict[str, float]:
    # Counted here, because MONAI counts in single precision, which is inexact past 16 megapixels.
    both, marked, real = map(np.count_nonzero, (found & true, found, true))
    counts = [both, marked - both, found.size - marked - real + both, real - both]
    matrix = torch.tensor([counts], dtype=torch.float64)
    scores = {
        name: float(compute_confusion_matrix_metric(_MONAI_NAMES.get(name, name), matrix))
        for name in _FROM_COUNTS
    }
    return scores if marked or real else scores | {"dice": 1.0, "iou": 1.0}


def _auc(chances: np.ndarray, true: np.ndarray) -> float:
    """From histograms: MONAI's `compute_roc_auc` loops over the pixels in Python."""
    steps = np.rint(chances * _AUC_STEPS).astype(np.uint16)
    hits, others = (np.bincount(steps[side], minlength=_AUC_STEPS + 1) for side in (true, ~true))
    if not hits.any() or not others.any():
        return math.nan
    return float((hits / hits.sum()) @ (others.cumsum() - others / 2) / others.sum())


def _centreline_dice(found: np.ndarray, true: np.ndarray) -> float:
    """clDice (Shit et al. 2021) of hard masks; MONAI has only the soft loss."""
    if not (found & true).any():
        return 0.0
    lines = [(skeletonize(one), other) for one, other in ((found, true), (true, found))]
    precision, recall = (other[line].sum() / max(line.sum(), 1) for line, other in lines)
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def _hd95(found: np.ndarray, true: np.ndarray, spacing: Sequence[float] | None) -> float:
    steps = None if spacing is None else [float(step) for step in spacing]
    (box,) = ndimage.find_objects((found | true).view(np.uint8))
    pair = (torch.from_numpy(np.ascontiguousarray(side[box]))[None, None] for side in (found, true))
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        distance = compute_hausdorff_distance(
            next(pair), next(pair), include_background=True, percentile=95, spacing=steps
        )
    return float(distance)
