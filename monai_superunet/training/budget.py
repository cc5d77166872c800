"""How long a run is."""

from dataclasses import dataclass

_NO_LIMIT = 100_000
_SAMPLE_STEPS = 60


@dataclass(frozen=True)
class Budget:
    """A schedule ends when its epochs or its minutes run out."""

    epochs: int
    minutes: float | None

    @classmethod
    def settle(
        cls, epochs: int | None, minutes: float | None, recipe_epochs: int, *, sample: bool = False
    ) -> "Budget":
        """What the user asked for, or else the recipe's length, or a minute for the sample."""
        if epochs is None and minutes is None:
            return cls(3, 1.0) if sample else cls(recipe_epochs, None)
        return cls(epochs or _NO_LIMIT, minutes)


def epoch_length(steps: int | None, cases: int, batch_size: int, *, sample: bool = False) -> int:
    """`steps`, or else one pass over the cases."""
    steps = steps or -(-cases // batch_size)
    return min(steps, _SAMPLE_STEPS) if sample else steps
