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
from monai_superunet.authoring.planner import plan_for
from monai_superunet.bundle.datasets import CheckedData, DataOptions
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Split
from monai_superunet.errors import InputError, explain, listing
from monai_superunet.study import design
from monai_superunet.study.design import Arm, Variation
from monai_superunet.study.estimate import estimate_seconds
from monai_superunet.study.results import TIMING, write_results
from monai_superunet.study.sources import begun_runs, source_of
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
    bundle_and_data,
    run_training,
    training_config,
)

Run = tuple[Arm, int]


def run_study(
    data: Path,
    output: Path,
    networks: Sequence[str],
    *,
    folds: int = 5,
    vary: Variation | None = None,
    bundle: str | None = None,
    options: TrainOptions | None = None,
    data_options: DataOptions | None = None,
) -> None:
    """Train every network on every fold that is not done yet, then write the tables and report."""
    options, data_options = options or TrainOptions(), data_options or DataOptions()
    names = design.network_names(networks)
    join_processes()
    decided_once(lambda: design.check_folder(output))
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        saved = decided_once(lambda: design.read_design(output))
        root, checked = _bundle_and_data(data, bundle, data_options, output, scratch)
        wanted = design.make_arms(names, vary, options, saved.get("networks", []))
        # Bad options are refused before any writing.
        configs = [training_config(*source_of(arm, 1, wanted, output, root)) for arm in wanted]
        if any(config["finetune"] for config in configs):
            raise InputError(
                "A study trains every network from fresh weights, so cannot fine-tune."
            )
        share = configs[0]["validation_share"]
        splits = decided_once(lambda: design.study_folds(output, checked.cases, folds, share))
        for note in (note for split in splits for note in split.left_out):
            say(note)
        fixed: dict[str, Any] = {
            "bundle": bundle and root.root.name,
            "vary": vary,
            "recipe": options.recipe,
            "as_published": options.as_published or None,
        }
        fixed |= {"width": options.width} | options.overrides | {"device": None}

        def begin() -> list[str]:
            held.enter_context(lock_folder(output))
            return design.save_design(output, names, splits, fixed)

        arms = design.make_arms(decided_once(begin), vary, options)
        wanted = [arm for arm in arms if arm.network in names]
        runs = [(arm, fold) for arm in wanted for fold in range(1, folds + 1)]
        todo = decided_once(
            lambda: [r for r in runs if not (r[0].folder(output, r[1]) / TIMING).exists()]
        )
        say(f"{len(runs)} runs, of which {len(runs) - len(todo)} are done.")
        failures = gather(_train_all(own_share(todo), root, arms, checked, splits, output))
        decided_once(lambda: write_results(output, arms, splits, failures))
    if failures:
        raise listing(f"{len(failures)} of {len(runs)} runs failed; the others are kept:", failures)


def _bundle_and_data(
    data: Path, bundle: str | None, options: DataOptions, study: Path, scratch: Path
) -> tuple[Bundle, CheckedData]:
    """A study that has begun reads its labels as its runs did."""
    begun = begun_runs(*sorted(study.glob("runs/*")))
    if not begun:
        return bundle_and_data(data, bundle, options, scratch)
    run, checked = bundle_and_data(data, begun[0], options, scratch)
    if bundle:
        return Bundle.find(bundle), checked
    trained = {case["fingerprint"] for case in run.split["train"]}
    training = [case for case in checked.cases if case.fingerprint in trained] or checked.cases
    with only_progress():
        return write_bundle(plan_for(checked, training), scratch), checked


def _train_all(
    runs: list[Run],
    root: Bundle,
    arms: list[Arm],
    data: CheckedData,
    splits: list[Split],
    output: Path,
) -> list[str]:
    waiting = {arm.title: source_of(arm, 1, arms, output, root) for arm, _ in runs}
    cases = len(splits[0].train)
    costs = {title: estimate_seconds(*source, cases) for title, source in waiting.items()}
    failures = []
    for index, (arm, fold) in enumerate(runs):
        left = timedelta(seconds=round(sum(costs[later.title] for later, _ in runs[index:])))
        each = f" in each of {process_count()} processes" if process_count() > 1 else ""
        say(
            f"Run {index + 1} of {len(runs)}{each}: {arm.title}, fold {fold}. "
            f"About {left} in all left."
        )
        began = time.monotonic()
        try:
            with working_alone(), only_progress():
                source, options = source_of(arm, fold, arms, output, root)
                _train(source, options, data, splits[fold - 1], arm.folder(output, fold))
            costs[arm.title] = time.monotonic() - began
        except Exception as error:  # one network's fault must not cost the others their results
            failures.append(f"{arm.title}, fold {fold}: {explain(error) or repr(error)}")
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
