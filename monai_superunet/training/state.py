"""How far a run has come: what its handlers share, and a checkpoint keeps."""

import time
from dataclasses import dataclass, field

from ignite.engine import Engine


@dataclass
class Course:
    """The course of a run so far.

    Attributes:
        began: the monotonic time at which the run would have begun, had it never been stopped.
        progress: the share of the schedule that is done.
        history: for each epoch, its `step`, `seconds`, mean `loss` and validation `dice`.
        losses: of this epoch's steps.
    """

    began: float = field(default_factory=time.monotonic)
    progress: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    @property
    def best_epoch(self) -> int:
        return best_epoch(self.history)


def best_epoch(history: list[dict[str, float]]) -> int:
    """The first epoch with the highest validation Dice, counted from 1."""
    scores = [epoch["dice"] for epoch in history]
    return scores.index(max(scores)) + 1 if scores else 0


def course_of(trainer: Engine) -> Course:
    return vars(trainer).setdefault("course", Course())
