"""Runs a bundle's own configs, for the command line and for studies."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_superunet.authoring import templates
from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.paper_recipes import RECIPES
from monai_superunet.authoring.planner import plan_bundle
from monai_superunet.authoring.spec import Config
from monai_superunet.bundle import locate, settings
from monai_superunet.bundle.run_folder import check_output
from monai_superunet.data.cases import Case
from monai_superunet.data.layouts import find_cases
from monai_superunet.errors import InputError, unknown
from monai_superunet.networks import NETWORKS, are_same_family
from monai_superunet.utils.processes import decided_once, join_processes


@dataclass(frozen=True)
class TrainOptions:
    """What a caller may change about a bundle's training. `overrides` are by config id."""

    network: str | None = None
    width: int | None = None
    recipe: str | None = None
    resume: bool = False
    overrides: Config = field(default_factory=dict)
    as_published: bool = False


def predict(
    inputs: Sequence[Path], output: Path, bundles: Sequence[str | Path], overrides: Config
) -> None:
    """Segment `inputs` with the first of `bundles`, or with the ensemble of all."""
    root, *others = map(locate.find_bundle, bundles)
    files = [root / "configs" / "inference.json"]
    config = ConfigParser.load_config_files(files)
    for key in overrides:
        settings.check_key(config, key)
    paths = {"dataset_dir": list(inputs), "output_dir": output, "ensemble": others}
    _run(root, files, overrides | paths, held="outputs")


def train(
    data: Path,
    output: Path | None,
    bundle: str | None,
    options: TrainOptions,
    *,
    images: str | None = None,
    labels: str | None = None,
    began: float | None = None,
) -> None:
    """Train `bundle` on `data`; without a bundle, one that is planned for the data."""
    began = began or time.monotonic()
    join_processes()
    if output:
        decided_once(lambda: check_output(output, options.resume))
    if options.resume and output and (output / "checkpoint.pt").exists():
        bundle = str(output.resolve())
    if bundle is None and options.overrides.get("finetune"):
        raise InputError("--finetune needs --bundle, to say whose weights to start from.")
    with tempfile.TemporaryDirectory() as planned:
        cases: Path | list[Case] = data
        if bundle is None:
            spec, cases = plan_bundle(find_cases(data, images=images, labels=labels), data)
            write_bundle(spec, Path(planned))
        elif images or labels:
            cases = find_cases(data, images=images, labels=labels)
        run_training(locate.find_bundle(bundle or planned), cases, output, options, began)


def run_training(
    root: Path,
    cases: Path | list[Case],
    output: Path | None,
    options: TrainOptions,
    began: float | None = None,
) -> None:
    files, overrides = training_config(root, options)
    if not (options.resume and output and root == output.resolve()):
        # A trained bundle's config says how it was made; a new run starts from the recipe alone.
        overrides = {
            "finetune": False,
            "pretrained": False,
            "epochs": None,
            "minutes": None,
        } | overrides
    paths = {"dataset_dir": cases, "output_dir": output, "resume": options.resume}
    _run(root, files, overrides | paths, held="run_folder", began=began)


def training_config(root: Path, options: TrainOptions) -> tuple[list[Path], Config]:
    """The config files and the checked overrides that `options` stand for."""
    files = [root / "configs" / "train.json"]
    own_recipe = ConfigParser.load_config_files(files)["recipe"]
    if options.recipe not in (None, own_recipe):
        if options.recipe not in RECIPES:
            raise unknown("recipe", str(options.recipe), RECIPES)
        files.append(root / "configs" / f"{options.recipe}.json")
        if not files[1].exists():
            raise InputError(f"This bundle has the {own_recipe} recipe, and no {options.recipe}.")
    config = ConfigParser.load_config_files(files)
    network = dict(config["network_def"])
    if options.network not in (None, network.get("name")):
        network = _other_network(str(options.network), network)
    if options.as_published and "name" in network:
        network = templates.network_def(network["name"])
    if options.width is not None:
        network["width"] = options.width
    config["network_def"] = network
    for key in options.overrides:
        settings.check_key(config, key)
    return files, {"network_def": network} | options.overrides


def _other_network(name: str, current: Config) -> Config:
    if name not in NETWORKS:
        raise unknown("network", name, NETWORKS)
    # Ablations are compared with Super U-Net at the same widths.
    if are_same_family(name, current.get("name", "")):
        return current | {"name": name}
    return templates.network_def(name)


def _run(
    root: Path, files: list[Path], overrides: Config, *, held: str, began: float | None = None
) -> None:
    workflow = ConfigWorkflow([str(file) for file in files])
    workflow.parser.update(overrides | {"bundle_root": root})
    vars(workflow)["began"] = began or time.monotonic()
    try:
        workflow.initialize()
        workflow.run()
    finally:
        folder: Any = workflow.parser.ref_resolver.resolved_content.get(held)
        if folder:
            folder.close()
