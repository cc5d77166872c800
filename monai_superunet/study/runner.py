"""Trains a study's runs, one after another in each process."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.planner import plan_bundle, plan_for
from monai_superunet.bundle.datasets import CheckedData, DataOptions
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Split
from monai_superunet.errors import InputError, explain, listing
from monai_superunet.study import design
from monai_superunet.study.arms import (
    TIMING,
    Run,
    Variation,
    describe_reach,
    make_arms,
    network_names,
)
from monai_superunet.study.design import Design
from monai_superunet.study.estimate import estimate_seconds
from monai_superunet.study.finding import counted
from monai_superunet.study.results import write_results
from monai_superunet.study.sources import begun_runs, source_of
from monai_superunet.study.statistics import MARGIN
from monai_superunet.utils.console import only_progress, say
from monai_superunet.utils.processes import (
    decided_once,
    gather,
    join_processes,
    own_share,
    process_count,
    working_alone,
)
from monai_superunet.utils.storage import lock_folder, write_json
from monai_superunet.workflows.segmenter import Segmenter
from monai_superunet.workflows.train import (
    TrainOptions,
    checked_against,
    run_training,
    training_config,
)


def run_study(
    data: Path,
    output: Path,
    networks: Sequence[str],
    *,
    folds: int = 5,
    seeds: int | None = None,
    margin: float = MARGIN,
    vary: Variation | None = None,
    bundle: str | None = None,
    options: TrainOptions | None = None,
    data_options: DataOptions | None = None,
) -> None:
    """Train each network on each fold and seed that is not done, then write the tables and report.

    `seeds` is by default three in a new study, and what it was in one that has begun. Networks
    whose Dice is shown to differ by less than `margin` are called equivalent.
    """
    if not 0 < margin < 1:
        raise InputError(f"--margin is a difference in Dice, between 0 and 1; got {margin}.")
    options, data_options = options or TrainOptions(), data_options or DataOptions()
    names = network_names(networks)
    join_processes()
    decided_once(lambda: design.check_folder(output))
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        saved = decided_once(lambda: design.read_design(output))
        root, checked = _bundle_and_data(data, bundle, data_options, output, scratch)
        wanted = make_arms(names, vary, options, saved.get("networks", []))
        # Bad options are refused before any writing.
        configs = [training_config(*source_of(arm, wanted, output, root)) for arm in wanted]
        if any(config["finetune"] for config in configs):
            raise InputError(
                "A study trains every network from fresh weights, so cannot fine-tune."
            )
        share = configs[0]["validation_share"]
        splits = decided_once(lambda: design.study_folds(output, checked.cases, folds, share))
        for note in (note for split in splits for note in split.left_out):
            say(note)
        first_seed = saved["first_seed"] if "first_seed" in saved else configs[0]["seed"]
        if not all(isinstance(config["seed"], int) for config in configs):
            raise InputError("A study's seed must be a whole number. Give it as --seed.")
        plan = Design(wanted, splits, design.seed_count(seeds, saved, vary), first_seed)
        fixed: dict[str, Any] = {
            "bundle": bundle and root.root.name,
            "vary": vary,
            "recipe": options.recipe,
            "as_published": options.as_published or None,
        }
        fixed |= {"width": options.width} | options.overrides | {"device": None}

        def begin() -> list[str]:
            held.enter_context(lock_folder(output))
            return design.save_design(output, names, plan, fixed)

        everyone = decided_once(begin)
        plan = replace(plan, arms=make_arms(everyone, vary, options))
        notes = describe_reach(everyone, vary, options)
        for note in notes:
            say(note)
        wanted = [arm for arm in plan.arms if arm.network in names]
        # Seed by seed, so that a study that is cut short can be finished with fewer.
        runs = [run for n in range(plan.seeds) for arm in wanted for run in plan.runs(arm, n)]
        todo = decided_once(lambda: [run for run in runs if not run.is_done(output)])
        say(
            f"{counted(len(runs), 'run')}, of which {len(runs) - len(todo)} "
            f"{'is' if len(runs) - len(todo) == 1 else 'are'} done: {counted(folds, 'fold')} and "
            f"{counted(plan.seeds, 'seed')} for each network."
        )
        failures = gather(_train_all(own_share(todo), root, plan, checked, output))
        decided_once(lambda: write_results(output, plan, margin, failures, notes))
    if failures:
        failed = f"{len(failures)} of {counted(len(runs), 'run')} failed"
        raise listing(f"{failed}; any others are kept:", failures)


def _bundle_and_data(
    data: Path, bundle: str | None, options: DataOptions, study: Path, scratch: Path
) -> tuple[Bundle, CheckedData]:
    """A study that has begun reads its labels as its runs did."""
    begun = begun_runs(*sorted(study.glob("runs/*")))
    if not begun and bundle:
        return checked_against(bundle, data, options)
    if not begun:
        spec, checked = plan_bundle(data, options)
        return write_bundle(spec, scratch), checked
    run, checked = checked_against(begun[0], data, options)
    if bundle:
        return Bundle.find(bundle), checked
    trained = {case["fingerprint"] for case in run.split["train"]}
    training = [case for case in checked.cases if case.fingerprint in trained] or checked.cases
    with only_progress():
        return write_bundle(plan_for(checked, training), scratch), checked


def _train_all(
    runs: list[Run], root: Bundle, plan: Design, data: CheckedData, output: Path
) -> list[str]:
    waiting = {run.arm.title: run.arm for run in runs}
    cases = len(plan.folds[0].train)
    costs = {
        title: estimate_seconds(*source_of(arm, plan.arms, output, root), cases)
        for title, arm in waiting.items()
    }
    failures = []
    for index, run in enumerate(runs):
        left = timedelta(seconds=round(sum(costs[later.arm.title] for later in runs[index:])))
        each = f" in each of {process_count()} processes" if process_count() > 1 else ""
        say(f"Run {index + 1} of {len(runs)}{each}: {run.title}. About {left} in all left.")
        began, folder = time.monotonic(), run.folder(output)
        try:
            with working_alone(), only_progress():
                source, options = source_of(run.arm, plan.arms, output, root, folder)
                # The source may be a run with another seed.
                options = replace(options, overrides=options.overrides | {"seed": run.seed})
                _train(source, options, data, plan.folds[run.fold - 1], folder)
            costs[run.arm.title] = time.monotonic() - began
        except Exception as error:  # one network's fault must not cost the others their results
            failures.append(f"{run.title}: {explain(error) or repr(error)}")
            say(f"Failed: {failures[-1]}")
    return failures


def _train(
    source: Bundle, options: TrainOptions, data: CheckedData, split: Split, folder: Path
) -> None:
    run_training(
        source, replace(data, cases=design.fold_cases(split), split=split), folder, options
    )
    segmenter = Segmenter(folder, device=options.overrides.get("device"))
    seconds = []
    for case in [split.test[0], *split.test[:3]]:  # the first call warms up
        began = time.perf_counter()
        segmenter(case.source)
        seconds.append(time.perf_counter() - began)
    write_json(folder / TIMING, {"seconds_per_image": median(seconds[1:])})
