"""Trains a bundle, or one that is planned for the data, with its `train.json`."""

import tempfile
import time
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.devices import device_memory
from monai_superunet.authoring.encoders import PUBLISHED, Means
from monai_superunet.authoring.paper_recipes import RECIPES
from monai_superunet.authoring.planner import plan_bundle, recipe_for_classes
from monai_superunet.bundle import settings
from monai_superunet.bundle.config import Config, as_text, references
from monai_superunet.bundle.datasets import CheckedData, DataOptions, check_data
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import network_def, network_name, takes
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.data.splits import split_cases
from monai_superunet.errors import InputError, unknown
from monai_superunet.networks import NETWORKS, are_same_family
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.utils.processes import decided_once, join_processes, pick_device
from monai_superunet.workflows.running import overridden, run_config
from monai_superunet.workflows.shipped_scores import suggest_shipped

# A trained bundle's config says how it was made; a new run starts from its recipe alone.
_FRESH = {"finetune": False, "epochs": None, "minutes": None}
# Of the decoder's. A pretrained transformer forgets what it knows at a convolution's rate.
_TRANSFORMER_RATE = 0.01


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
    if teacher := options.overrides.get("teacher"):
        Bundle.find(as_text(teacher)).weights_file()
        data_options = replace(data_options, unlabelled=True)
    with tempfile.TemporaryDirectory() as scratch:
        start = output if resumes else bundle
        if start:
            training_config(
                Bundle.find(start), options
            )  # refuses a bad option before the long read
            source, checked = checked_against(start, data, data_options, same_classes=finetunes)
        else:
            plan, checked = plan_bundle(data, data_options, _means(options))
            suggest_shipped(plan, split_cases(checked.cases).train)
            source = write_bundle(plan, Path(scratch))
        run_training(source, checked, output, options, began)


def checked_against(
    bundle: str | Path, data: Path, options: DataOptions, *, same_classes: bool = False
) -> tuple[Bundle, CheckedData]:
    source = Bundle.find(bundle)
    cases = options.find(data, source.config("train")["layout"], source.channels)
    return source, check_data(cases, data, options, source, same_classes=same_classes)


def _means(options: TrainOptions) -> Means:
    overrides = options.overrides
    # Any of these says that the user has a network of their own in mind.
    own = options.width or options.as_published or options.recipe not in (None, "default")
    own = own or any(key.startswith("network_def") for key in overrides)
    asked = overrides.get("pretrained", True)
    from_file = isinstance(asked, str)
    allowed = not own and asked and (options.network or not from_file)
    networks = tuple(name for name in PUBLISHED if allowed and options.network in (None, name))
    minutes = overrides.get("minutes")
    minutes = minutes if isinstance(minutes, int | float) else None
    return Means(device_memory(pick_device(overrides.get("device"))), minutes, networks, from_file)


def run_training(
    source: Bundle,
    data: CheckedData,
    output: Path | None,
    options: TrainOptions,
    began: float | None = None,
) -> None:
    resumes = options.resume and output and source.root == output.resolve()
    fresh = {} if resumes else _FRESH | _for_classes(source, data.scheme)
    overrides = fresh | options.overrides
    teacher = overrides.pop("teacher", None)
    config = training_config(source, replace(options, overrides=overrides))
    call = {"dataset_dir": data, "output_dir": output, "resume": options.resume}
    if teacher:
        call["teacher"] = Bundle.find(as_text(teacher)).root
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
    _follow_encoder(config, changed=config["network_def"] != bundle.config("train")["network_def"])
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


def _follow_encoder(config: Config, *, changed: bool) -> None:
    """What a config says of a pretrained encoder holds only for its own network."""
    optimizer = config["optimizer"] if isinstance(config["optimizer"], dict) else {}
    if changed:
        config["pretrained"] = False
        optimizer.pop("pretrained_rate", None)
    if network_name(config["network_def"]) == "super_unet_dinov2" and "pretrained" in optimizer:
        optimizer.setdefault("pretrained_rate", _TRANSFORMER_RATE)


def _for_classes(source: Bundle, scheme: LabelScheme) -> Config:
    """A recipe that is borrowed for other data follows that data's classes."""
    if len(scheme.names) == len(source.scheme.names):
        return {}
    return {"out_channels": scheme.out_channels} | recipe_for_classes(scheme)
