"""How far a run has come: what its handlers share, and a checkpoint keeps."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import torch


class EpochRecord(TypedDict):
    """An epoch's last `step`, the run's `seconds` by then, its mean `loss` and validation `dice`.

    `error` is that Dice's standard error, where the rate decays, and so later epochs are
    preferred. `blended_with` is the epoch whose weights were averaged with this one's.
    """

    step: int
    seconds: float
    loss: float
    dice: float
    error: NotRequired[float]
    blended_with: NotRequired[int]


@dataclass
class TrainingState:
    """A run so far.

    Attributes:
        began: the monotonic time at which the run would have begun, had it never been stopped.
        progress: the share of the schedule that is done.
        history: each finished epoch.
        losses: of this epoch's steps.
        best_weights: those of `best_epoch`.
        start_weights: those that fine-tuning began from.
        finetuning: once it is over, their share in the result, and the Dice before and after.
    """

    began: float = field(default_factory=time.monotonic)
    progress: float = 0.0
    history: list[EpochRecord] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    start_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    finetuning: dict[str, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def best_epoch(self) -> int:
        return best_epoch(self.history)

    @property
    def last_is_best(self) -> bool:
        return self.best_epoch == len(self.history)


def top_epoch(history: Sequence[EpochRecord]) -> int:
    """The first epoch with the highest validation Dice, counted from 1."""
    scores = [epoch["dice"] for epoch in history]
    return scores.index(max(scores)) + 1 if scores else 0


def best_epoch(history: Sequence[EpochRecord]) -> int:
    """The last epoch that validation cannot tell from the top one: within its standard error.

    A few cases favour a lucky epoch, and a later one, at a lower rate, is more often the better.
    """
    if not (top := top_epoch(history)):
        return 0
    least = history[top - 1]["dice"] - history[top - 1].get("error", 0)
    close = (n for n, epoch in enumerate(history, 1) if least < epoch["dice"])
    return max(close, default=top)
