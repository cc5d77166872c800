"""Whether a person should look at a mask, and why."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Review:
    """The verdict on one prediction. It is true where the case is flagged.

    Attributes:
        uncertainty: Σp(1−p)/Σp over the foreground probabilities, from 0 to 1; higher is worse.
        review: whether a person should look at the mask.
        review_reason: why, in plain sentences; empty where there is no flag.
    """

    uncertainty: float
    review: bool = False
    review_reason: str = ""

    def __bool__(self) -> bool:
        return self.review
