"""Which bundle each run of a study starts from.

A bundle's recipe may change between releases. A study that has begun keeps the one that its runs
store, so that they can resume, and a network added later is trained as the others were.
"""

from dataclasses import replace
from pathlib import Path

from monai_superunet.bundle.files import Bundle
from monai_superunet.networks import are_same_family
from monai_superunet.study.arms import Arm
from monai_superunet.training.run_folder import has_begun
from monai_superunet.workflows.train import TrainOptions, training_config


def source_of(
    arm: Arm, arms: list[Arm], study: Path, bundle: Bundle, folder: Path | None = None
) -> tuple[Bundle, TrainOptions]:
    """The bundle or earlier run to start from, and its options. `folder` is the run's own."""
    started = [
        (other.network, run)
        for other in arms
        if other.variant == arm.variant
        for run in begun_runs(study / other.folder)
    ]
    if not started:
        return bundle, arm.options
    own = folder and folder.resolve()
    network, earlier = max(
        started, key=lambda run: (run[1] == own, are_same_family(run[0], arm.network))
    )
    source, given = Bundle.find(earlier), arm.options.overrides
    # The run's config holds the overrides already, even those of entries that format 1 alone had.
    known = source.config("train").keys()
    overrides = {key: value for key, value in given.items() if key.partition("::")[0] in known}
    options = replace(arm.options, overrides=overrides)
    if are_same_family(network, arm.network):
        return source, options
    # Another network's run does not store the recipe's setting of this one.
    own_keys = {key: value for key, value in overrides.items() if key.startswith("network_def")}
    definition = training_config(bundle, replace(options, overrides=own_keys))["network_def"]
    return source, replace(options, overrides={"network_def": definition} | overrides)


def begun_runs(*arms: Path) -> list[Path]:
    """The runs that have begun, in the folders of these arms."""
    return [run.resolve() for arm in arms for run in sorted(arm.glob("fold-*")) if has_begun(run)]
