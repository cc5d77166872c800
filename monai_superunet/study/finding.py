"""What a study found and what it cannot tell, in sentences."""

from collections.abc import Sequence

import pandas as pd

from monai_superunet.study.statistics import BETTER, EQUIVALENT, NOT_SETTLED, WORSE

_MOST_NAMED = 4


def finding(tests: pd.DataFrame, scores: pd.DataFrame) -> str:
    """The answer, in one sentence."""
    if tests.empty:
        first = scores[scores["arm"] == scores["arm"].iloc[0]]
        return (
            f"{first['arm'].iloc[0]} has a mean Dice of {first['dice'].mean():.3f}, and there is "
            "no other network to compare it with."
        )
    return _of_one(tests.iloc[0]) if len(tests) == 1 else _of_several(tests)


def limits(tests: pd.DataFrame, still_gaining: Sequence[str]) -> list[str]:
    """What a reader must know beside the finding."""
    notes = []
    if len(tests) and (alone := tests["arm"][tests["seeds"] == 1].tolist()):
        which = "" if len(alone) == len(tests) else f" for {listed(alone)}"
        notes.append(
            f"With one seed{which}, the study cannot tell a better network from a luckier "
            "training: its intervals and p-values leave out the variation between seeds. Run the "
            "same command with --seeds 3 to measure it."
        )
    if len(tests) and tests["subjects"].max() == 1:
        notes.append("One test subject gives no interval and no p-value. Use more folds or data.")
    if still_gaining:
        notes.append(
            f"Training had not levelled off for {_some(still_gaining)}, so longer runs may "
            "change the result."
        )
    return notes


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def signed(value: float) -> str:
    return f"{value:+.4f}" if round(value, 4) else "0.0000"


def _of_one(test: pd.Series) -> str:
    arm, reference = test["arm"], test["reference"]
    claim = {
        BETTER: f"{arm} is better than {reference}",
        WORSE: f"{arm} is worse than {reference}",
        EQUIVALENT: f"{arm} is equivalent to {reference} within {test['margin']:g} Dice",
        NOT_SETTLED: f"It is not settled whether {arm} is better or worse than {reference}",
    }[test["verdict"]]
    basis = f"{counted(test['subjects'], 'subject')} and {counted(test['seeds'], 'seed')}"
    if test["subjects"] > 1:
        basis += f" (95% interval {signed(test['ci_low'])} to {signed(test['ci_high'])})"
    return f"{claim}: its Dice differs by {signed(test['difference'])} over {basis}."


def _of_several(tests: pd.DataFrame) -> str:
    clauses = []
    for verdict in (BETTER, WORSE, EQUIVALENT, NOT_SETTLED):
        if not (arms := tests["arm"][tests["verdict"] == verdict].tolist()):
            continue
        if verdict == NOT_SETTLED:
            clauses.append(f"the comparison is not settled for {_some(arms)}")
        else:
            within = f" within {tests['margin'].iloc[0]:g} Dice" * (verdict == EQUIVALENT)
            clauses.append(f"{_some(arms)} {'is' if len(arms) == 1 else 'are'} {verdict}{within}")
    return f"Against {tests['reference'].iloc[0]}, {'; '.join(clauses)}."


def _some(arms: Sequence[str]) -> str:
    return listed(arms) if len(arms) <= _MOST_NAMED else f"{len(arms)} networks"
