"""Which bundle each run of a study starts from.

A bundle's recipe may change between releases. A study that has begun keeps the one that its runs
store, so that they can resume, and a network added later is trained as the others were.
"""

from dataclasses import replace
from pathlib import Path

from monai_superunet.bundle import workflows
from monai_superunet.networks import are_same_family
from monai_superunet.study.design import Arm


def source_of(
    arm: Arm, fold: int, arms: list[Arm], study: Path, bundle: Path
) -> tuple[Path, workflows.TrainOptions]:
    """The bundle or earlier run to start from, and the options to give it."""
    started = [
        (other.network, checkpoint.parent.resolve())
        for other in arms
        if other.variant == arm.variant
        for checkpoint in sorted(other.folder(study, fold).parent.glob("*/checkpoint.pt"))
    ]
    if not started:
        return bundle, arm.options
    own = arm.folder(study, fold).resolve()
    network, source = max(
        started, key=lambda run: (run[1] == own, are_same_family(run[0], arm.network))
    )
    if are_same_family(network, arm.network):
        return source, arm.options
    # Another network's run does not store the recipe's setting of this one.
    _, overrides = workflows.training_config(bundle, arm.options)
    return source, replace(arm.options, overrides=overrides)
