"""Scores of a mask against its reference."""

from monai_superunet.metrics.scores import METRICS, dice, score_case, summarise

__all__ = ["METRICS", "dice", "score_case", "summarise"]
