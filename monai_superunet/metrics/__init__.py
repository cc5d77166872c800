"""Scores of a mask against its reference."""

from monai_superunet.metrics.scores import METRICS, class_column, dice, score_case
from monai_superunet.metrics.summary import caveats, summarise, summarise_classes

__all__ = [
    "METRICS",
    "caveats",
    "class_column",
    "dice",
    "score_case",
    "summarise",
    "summarise_classes",
]
