"""Trains a study's runs, one after another in each process."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any

import torch
from monai.bundle import ConfigParser

from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.planner import plan_bundle
from monai_superunet.bundle import locate, settings, workflows
from monai_superunet.data.cases import Case, Split
from monai_superunet.data.checks import check_cases
from monai_superunet.data.layouts import find_cases
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, explain, listing
from monai_superunet.study import design
from monai_superunet.study.design import Arm, Variation
from monai_superunet.study.results import TIMING, write_results
from monai_superunet.study.sources import source_of
from monai_superunet.training.layout import fastest_layout
from monai_superunet.utils.console import only_progress, say
from monai_superunet.utils.processes import (
    decided_once,
    gather,
    join_processes,
    own_share,
    pick_device,
    process_count,
    working_alone,
)
from monai_superunet.utils.storage import lock_folder, write_json
from monai_superunet.workflows.segmenter import Segmenter

Run = tuple[Arm, int]


def run_study(
    data: Path,
    output: Path,
    networks: Sequence[str],
    *,
    folds: int = 5,
    vary: Variation | None = None,
    bundle: str | None = None,
    options: workflows.TrainOptions | None = None,
    images: str | None = None,
    labels: str | None = None,
) -> None:
    """Train every network on every fold that is not done yet, then write the tables and report."""
    options = options or workflows.TrainOptions()
    names = design.network_names(networks)
    join_processes()
    decided_once(lambda: design.check_folder(output))
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        root, cases = _bundle_and_cases(data, bundle, scratch, images, labels)
        wanted = design.make_arms(names, vary, options)
        configs = [_config(root, arm) for arm in wanted]  # refuses bad options before any writing
        splits = design.make_folds(cases, folds, configs[0]["validation_share"])
        for note in (note for split in splits for note in split.left_out):
            say(note)
        fixed: dict[str, Any] = {
            "bundle": bundle and root.name,
            "vary": vary,
            "recipe": options.recipe,
            "as_published": options.as_published or None,
        }
        fixed |= {"width": options.width} | options.overrides | {"device": None}

        def begin() -> list[str]:
            held.enter_context(lock_folder(output))
            return design.save_design(output, names, splits, fixed)

        arms = design.make_arms(decided_once(begin), vary, options)
        runs = [(arm, fold) for arm in wanted for fold in range(1, folds + 1)]
        todo = decided_once(
            lambda: [r for r in runs if not (r[0].folder(output, r[1]) / TIMING).exists()]
        )
        say(f"{len(runs)} runs, of which {len(runs) - len(todo)} are done.")
        failures = gather(_train_all(own_share(todo), root, arms, splits, output))
        decided_once(lambda: write_results(output, arms, splits, failures))
    if failures:
        raise listing(f"{len(failures)} of {len(runs)} runs failed; the others are kept:", failures)


def _bundle_and_cases(
    data: Path, bundle: str | None, scratch: Path, images: str | None, labels: str | None
) -> tuple[Path, list[Case]]:
    if bundle is None:
        spec, cases = plan_bundle(find_cases(data, images=images, labels=labels), data)
        write_bundle(spec, scratch)
        return scratch, cases
    root = locate.find_bundle(bundle)
    config = ConfigParser.load_config_file(root / "configs" / "train.json")
    cases = find_cases(data, config["layout"], images=images, labels=labels)
    return root, check_cases(
        cases,
        config["spatial_dims"],
        LabelScheme.from_values(list(map(str, config["label_values"])), config["label_values"]),
    )


def _config(root: Path, arm: Arm) -> ConfigParser:
    if arm.options.overrides.get("finetune"):
        raise InputError("A study trains every network from fresh weights, so cannot fine-tune.")
    files, overrides = workflows.training_config(root, arm.options)
    parser = ConfigParser()
    parser.read_config(files)
    parser.update(overrides)
    settings.check_values(parser.get())
    return parser


def _train_all(
    runs: list[Run], root: Path, arms: list[Arm], splits: list[Split], output: Path
) -> list[str]:
    waiting = {arm.title: arm for arm, _ in runs}
    costs = {title: _estimate(root, arm, splits[0]) for title, arm in waiting.items()}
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
                _train(source, options, splits[fold - 1], arm.folder(output, fold))
            costs[arm.title] = time.monotonic() - began
        except Exception as error:  # one network's fault must not cost the others their results
            failures.append(f"{arm.title}, fold {fold}: {explain(error) or repr(error)}")
            say(f"Failed: {failures[-1]}")
    return failures


def _train(root: Path, options: workflows.TrainOptions, split: Split, folder: Path) -> None:
    workflows.run_training(root, design.fold_cases(split), folder, options)
    segmenter = Segmenter(folder, device=options.overrides.get("device"))
    seconds = []
    for case in [split.test[0], *split.test[:3]]:  # the first call warms up
        began = time.perf_counter()
        segmenter(case.image)
        seconds.append(time.perf_counter() - began)
    write_json(folder / TIMING, {"seconds_per_image": median(seconds[1:])})


def _estimate(root: Path, arm: Arm, split: Split) -> float:
    """Seconds for one run, from timing a few of its steps."""
    config = _config(root, arm)
    config["split"] = split
    try:
        budget = config.get_parsed_content("budget")
        if budget.minutes:
            return 60 * budget.minutes
        device = pick_device(config.get_parsed_content("device"))
        network, inferer = map(config.get_parsed_content, ("network_def", "train::inferer"))
        network.to(device, memory_format=fastest_layout(network))
        shape = [config.get_parsed_content(key) for key in ("batch_size", "in_channels")]
        batch = torch.randn(*shape, *config.get_parsed_content("patch_size"), device=device)
        for _ in range(3):
            began = time.perf_counter()
            loss = torch.stack([output.mean() for output in inferer(batch, network)]).sum()
            loss.backward()
            loss.item()
        # The rest of a step, validation and the final scores add about a third.
        return (time.perf_counter() - began) * budget.epochs * budget.steps * 4 / 3
    except (RuntimeError, ValueError):
        return 0  # its runs will fail too, and be reported then
