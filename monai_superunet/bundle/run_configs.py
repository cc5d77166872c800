"""The configs that a run stores: its bundle's, with every overlay and override applied."""

import json

from monai_superunet.bundle import entries
from monai_superunet.bundle.config import Config, as_path, needed_by
from monai_superunet.bundle.files import WEIGHTS, Bundle

_MAY_CHANGE_ON_RESUMING = {"epochs", "minutes", "patience", "least_component"}
_KEPT = ("imports", "teacher_share")


def train_config(config: Config) -> Config:
    """`config` without what belongs to one call, and so without any path."""
    call = {key: value for key, value in entries.TRAINING_CALL.items() if key not in _KEPT}
    call = {key: value for key, value in call.items() if key in config}
    config = json.loads(json.dumps(config | call, default=str))
    config |= {key: bool(config[key]) for key in ("finetune", "pretrained")}
    config["workflow"].pop("began", None)
    train, usual = config["train"], entries.training_workflow()["train"]
    if train["dataset"]["data"] is not None:
        train["trainer"]["max_epochs"] = usual["trainer"]["max_epochs"]
    train["dataset"]["data"] = config["validate"]["dataset"]["data"] = None
    train["handlers"] = [handler for handler in train["handlers"] if not _loaded_by(handler)]
    return config


def inference_config(training: Config) -> Config:
    """The model's parts in `training`, and the settings that they read."""
    needed = needed_by(training, entries.MODEL_PARTS) - entries.INFERENCE_CALL.keys()
    needed |= {"imports", "spatial_dims", "threshold", "tta", "mirror_axes"}
    model = {key: value for key, value in training.items() if key in needed}
    return entries.INFERENCE_CALL | model | entries.inference_workflow(training["spatial_dims"])


def changes(stored: Config, now: Config) -> list[str]:
    """The settings that differ, and would make a resumed run another run."""
    keys = (stored.keys() | now.keys()) - _MAY_CHANGE_ON_RESUMING
    return sorted(key for key in keys if stored.get(key) != now.get(key))


def is_from_monai_label(config: Config, bundle: Bundle) -> bool:
    """Whether `config` has what MONAI Label's stock app fills in, and it cannot be told to set
    `update_bundle`: a list of cases, no output folder, and a loader of the bundle's own weights."""
    train = config["train"]
    loaded = [as_path(path).resolve() for path in map(_loaded_by, train["handlers"]) if path]
    own = any(path.parent == bundle.root / WEIGHTS.parent for path in loaded)
    return own and train["dataset"]["data"] is not None and config["output_dir"] is None


def _loaded_by(handler: object) -> str | None:
    is_loader = isinstance(handler, dict) and handler.get("_target_") == "CheckpointLoader"
    return handler["load_path"] if is_loader else None  # type: ignore[index]
