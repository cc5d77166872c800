"""Turns a config of format 1 into today's.

The model's parts and every setting carry over, with any entry that the user added. The plumbing,
which format 1 spelt out, is replaced by the entry points.
"""

from copy import deepcopy
from typing import Any

from monai_superunet.bundle import entries
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.entries import on_image

_OURS = "monai_superunet."
_PLUMBING = {
    *("label_values", "preparation", "read_label", "label_preparation", "start_weights"),
    *("run_folder", "split", "budget", "scores_dir", "seen", "test", "images", "outputs"),
}
_TRAINER_ARGUMENTS = {
    *("_target_", "network", "max_epochs", "device", "train_data_loader", "non_blocking"),
    *("inferer", "loss_function", "optimizer", "train_handlers", "decollate", "optim_set_to_none"),
}
_ON_IMAGE = ("ReadImaged", "RandColourd", "RandSpotsd", "RandReflexd", "RandGraind")


def migrated(config: Config) -> Config:
    """A whole `train.json` or `inference.json`, with any overlay applied, in today's format."""
    if "workflow" in config:
        return config
    trains = "train" in config
    call = entries.TRAINING_CALL if trains else entries.INFERENCE_CALL
    workflow = _training(config) if trains else entries.inference_workflow(config["spatial_dims"])
    dropped = _PLUMBING | call.keys() | workflow.keys()
    model = {key: _entry(value, config) for key, value in config.items() if key not in dropped}
    if model["spatial_dims"] == 2:
        model.pop("spacing", None)
    if trains:
        model |= _training_settings(config)
    given = {key: config[key] for key in call if key in config and not _is_wiring(config[key])}
    # The user's own imports and first steps are kept.
    for key, usual in (("imports", call), ("initialize", workflow)):
        given[key] = usual[key] + [one for one in config.get(key, []) if not _is_wiring(one)]
    return deepcopy(call | model | workflow | given)


def _training(config: Config) -> Config:
    workflow, old = entries.training_workflow(), config["train"]
    train = workflow["train"]
    train["inferer"] = old["inferer"]
    train["handlers"] = [one for one in old["handlers"] if not _name(one)]
    train["trainer"] |= {
        key: value
        for key, value in old["trainer"].items()
        if key not in _TRAINER_ARGUMENTS and not _is_wiring(value)
    }
    if isinstance(old["trainer"]["max_epochs"], int):
        train["trainer"]["max_epochs"] = old["trainer"]["max_epochs"]
    return workflow


def _training_settings(config: Config) -> Config:
    changes = {"label_mode": "nearest" if config["label_preparation"].get("nearest") else "linear"}
    if "@split" in str(config["steps_per_epoch"]):
        return changes | {"steps_per_epoch": None}
    return changes


def _entry(value: Any, config: Config) -> Any:
    if isinstance(value, list):
        expanded = (_preparation(v, config) if _name(v) == "Prepared" else [v] for v in value)
        return [_entry(part, config) for parts in expanded for part in parts]
    if not isinstance(value, dict):
        return value
    name, value = _name(value), {key: _entry(part, config) for key, part in value.items()}
    if name in _ON_IMAGE:
        return {"_target_": None, "keys": "image"} | value
    if name == "RandPatchd":
        return {"_target_": None, "keys": ["image", "label"], "mode": entries.PATCH_MODES} | value
    if name == "Muon":  # its checkpoints have AdamW's state for the wider kernels
        return value | {"pretrained": entries.PRETRAINED_PARAMETERS, "widest": 192}
    steps = value.get("transforms", [])
    if restored := next((step for step in steps if _name(step) == "Restored"), None):
        new = entries.postprocessing(restored.get("threshold", 0.5))
        return new | {"transforms": [new["transforms"][0] if s is restored else s for s in steps]}
    return value


def _preparation(step: Config, config: Config) -> list[Config]:
    """Format 1 did all of this in one step, with a module that the step referred to."""
    module = step["preparation"]
    module = config[module[1:]] if isinstance(module, str) else module
    if _name(module) == "FundusPreparation":
        return [on_image(".transforms.NormalizeFundusd", diameter=module["diameter"])]
    steps = entries.to_spacing(step.get("spacing")) if config["spatial_dims"] == 3 else []
    sizing = {"spatial_size": module.get("size"), "scale": module.get("scale")}
    if sizing := {key: value for key, value in sizing.items() if value is not None}:
        sizing |= {"mode": "nearest"} if module.get("nearest") else {}
        steps.append(on_image(".transforms.ResizeImaged", **sizing))
    if _name(module) == "UnitRange":
        return steps + entries.to_unit_range(module["channels"])
    return steps + entries.normalising(module.get("window"), module["channels"])


def _is_wiring(value: Any) -> bool:
    return "wiring" in str(value)


def _name(entry: Any) -> str:
    """The class that `entry` builds, if it is one of this package's."""
    target = str(entry.get("_target_")) if isinstance(entry, dict) else ""
    return target.rpartition(".")[2] if target.startswith(_OURS) else ""
