"""Trains a bundle, or one that is planned for the data, with its `train.json`."""

import tempfile
import time
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.devices import device_memory
from monai_superunet.authoring.paper_recipes import RECIPES
from monai_superunet.authoring.planner import plan_bundle, recipe_for_classes
from monai_superunet.bundle import settings
from monai_superunet.bundle.config import Config, references
from monai_superunet.bundle.datasets import CheckedData, DataOptions, check_data
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import network_def, network_name, takes
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, unknown
from monai_superunet.networks import NETWORKS, are_same_family
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.utils.processes import decided_once, join_processes, pick_device
from monai_superunet.workflows.running import overridden, run_config

# A trained bundle's config says how it was made; a new run starts from its recipe alone.
_FRESH = {"finetune": False, "pretrained": False, "epochs": None, "minutes": None}


@dataclass(frozen=True)
class TrainOptions:
    """What a caller may change about a bundle's training. `overrides` are by config id."""

    network: str | None = None
    width: int | None = None
    recipe: str | None = None
    resume: bool = False
    overrides: Config = field(default_factory=dict)
    as_published: bool = False


def train(
    data: Path,
    output: Path | None,
    bundle: str | None,
    options: TrainOptions,
    data_options: DataOptions,
    began: float | None = None,
) -> None:
    """Train `bundle` on `data`; without a bundle, one that is planned for the data."""
    began = began or time.monotonic()
    join_processes()
    resumes = output and decided_once(lambda: RunFolder.check(output, options.resume)).resumes
    finetunes = bool(options.overrides.get("finetune"))
    if finetunes and not (bundle or resumes):
        raise InputError("--finetune needs --bundle, to say whose weights to start from.")
    with tempfile.TemporaryDirectory() as scratch:
        start = output if resumes else bundle
        if start:
            training_config(
                Bundle.find(start), options
            )  # refuses a bad option before the long read
        source, checked = bundle_and_data(
            data,
            start,
            data_options,
            Path(scratch),
            same_classes=finetunes,
            device=options.overrides.get("device"),
        )
        run_training(source, checked, output, options, began)


def bundle_and_data(
    data: Path,
    bundle: str | Path | None,
    options: DataOptions,
    scratch: Path,
    *,
    same_classes: bool = False,
    device: str | None = None,
) -> tuple[Bundle, CheckedData]:
    """`bundle`, or else one that is planned in `scratch`, and the data, checked against it."""
    if bundle is None:
        spec, checked = plan_bundle(data, options, device_memory(pick_device(device)))
        return write_bundle(spec, scratch), checked
    source = Bundle.find(bundle)
    cases = options.find(data, source.config("train")["layout"], source.channels)
    return source, check_data(cases, data, options, source, same_classes=same_classes)


def run_training(
    source: Bundle,
    data: CheckedData,
    output: Path | None,
    options: TrainOptions,
    began: float | None = None,
) -> None:
    resumes = options.resume and output and source.root == output.resolve()
    fresh = {} if resumes else _FRESH | _for_classes(source, data.scheme)
    config = training_config(source, replace(options, overrides=fresh | options.overrides))
    call = {"dataset_dir": data, "output_dir": output, "resume": options.resume}
    run_config(source.parser(config, call | {"workflow::began": began}))


def training_config(bundle: Bundle, options: TrainOptions) -> Config:
    """`bundle`'s `train.json` as `options` change it, with its settings checked."""
    config = bundle.config("train")
    if options.recipe not in (None, config["recipe"]):
        recipe = str(options.recipe)
        if recipe not in RECIPES:
            raise unknown("recipe", recipe, RECIPES)
        if not bundle.config_file(recipe).exists():
            raise InputError(f"This bundle has the {config['recipe']} recipe, and no {recipe}.")
        config = bundle.config("train", recipe)
    config["network_def"] = _network(config["network_def"], options)
    config = overridden(config, deepcopy(options.overrides))
    trained = network_name(config["network_def"])
    if options.network not in (None, trained):
        raise InputError(
            f"The network is {options.network}, but --set makes it {trained}. Name it once: "
            "--network and --networks also take a class's dotted path."
        )
    if trained not in NETWORKS and "WindowInferer" in str(config["inferer"].get("_target_")):
        config["inferer"] = references("patch_size") | config["inferer"]  # format 1 had none
    settings.check_values(config)
    return config


def _network(current: Config, options: TrainOptions) -> Config:
    own = network_name(current)
    name = options.network or own
    if name in NETWORKS and options.as_published:
        definition = network_def(name)
    elif name == own:
        definition = current
    elif are_same_family(name, own):  # ablations are compared with Super U-Net at the same widths
        definition = current | {"name": name}
    else:
        definition = network_def(name)
    if "spacing" in current and name in NETWORKS and takes(definition, "spacing"):
        definition = definition | {"spacing": current["spacing"]}
    if options.width is None:
        return definition
    if not takes(definition, "width"):
        raise InputError(
            f"{name} has no width. Give its arguments as --set network_def::NAME=VALUE."
        )
    return definition | {"width": options.width}


def _for_classes(source: Bundle, scheme: LabelScheme) -> Config:
    """A recipe that is borrowed for other data follows that data's classes."""
    if len(scheme.names) == len(source.scheme.names):
        return {}
    return {"out_channels": scheme.out_channels} | recipe_for_classes(scheme)
