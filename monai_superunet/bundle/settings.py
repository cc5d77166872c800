"""Checks a config's settings before any work starts."""

import inspect
import math
import re
from collections.abc import Callable, Collection
from pydoc import locate
from typing import Any

from monai.bundle import ComponentLocator
from monai.engines import SupervisedTrainer
from monai.utils import ensure_tuple

from monai_superunet.bundle.config import Config, referred_to
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import make_importable, network_class, takes
from monai_superunet.errors import InputError, unknown

# What MONAI's tracking adds to a config.
_TRACKING = {"tracking_uri", "experiment_name", "run_name", "save_execute_config", "is_not_rank0"}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and isinstance(value, int) and value > 0


def _is_size(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(map(_is_count, value))


_OPTIONAL = {"epochs", "minutes", "patience", "pool_size", "steps_per_epoch"}
_RULES: list[tuple[str, str, Callable[[Any], bool]]] = [
    (
        "epochs recipe_epochs steps_per_epoch batch_size patience pool_size",
        "a whole number above 0",
        _is_count,
    ),
    ("minutes scale", "a number above 0", lambda v: _is_number(v) and v > 0),
    ("learning_rate", "a number, 0 or above", lambda v: _is_number(v) and v >= 0),
    ("seed", "a whole number from 0 to 2^32 - 1", lambda v: type(v) is int and 0 <= v < 2**32),
    ("threshold validation_share", "between 0 and 1", lambda v: _is_number(v) and 0 < v < 1),
    ("teacher_share", "from 0 to 1", lambda v: _is_number(v) and 0 <= v <= 1),
    ("test_share", "0 or above, and below 1", lambda v: _is_number(v) and 0 <= v < 1),
    ("patch_size window_size", "a list of whole numbers, one for each axis", _is_size),
    ("working_size", "a whole number, or a list of them", lambda v: _is_count(v) or _is_size(v)),
    (
        "resume overwrite anneal tta probabilities enhance",
        "True or False",
        lambda v: v in (True, False),
    ),
    ("label_mode", "linear or nearest", lambda v: v in ("linear", "nearest")),
    (
        "finetune",
        "True, False or a file in models/",
        lambda v: v in (True, False) or str(v).endswith(".pt"),
    ),
]


def check(config: Config, bundle: Bundle, name: str) -> None:
    """Refuse `bundle`'s config `name` if an override has left it with a wrong or stray setting."""
    read = referred_to(config) | _TRACKING
    plain = [key for key, value in config.items() if _is_plain(value) and str(value)[:1] != "@"]
    own = bundle.config(name)
    # A misspelt override leaves a value behind that nothing reads.
    if stray := [key for key in plain if key not in read and key not in own]:
        raise unknown("setting", stray[0], _settings(config, stray))
    check_values(config)
    make_importable(config["network_def"], bundle.root)
    network_class(config["network_def"])


def check_values(config: Config) -> None:
    for names, wanted, is_valid in _RULES:
        for name in set(names.split()) & set(config):
            value = config[name]
            if (value is None and name in _OPTIONAL) or str(value).startswith(("$", "@")):
                continue
            axes = len(value) if isinstance(value, list | tuple) else config["spatial_dims"]
            if not is_valid(value) or axes != config["spatial_dims"]:
                raise InputError(f"{name} must be {wanted}, got {value!r}.")
    shares = config.get("least_component") or 0
    if not all(_is_number(share) and 0 <= share <= 1 for share in ensure_tuple(shares)):
        raise InputError(f"least_component must be from 0 to 1, or a list of such, got {shares!r}.")
    mirrored, known = config.get("mirror_axes", []), list(range(config["spatial_dims"]))
    if not isinstance(mirrored, list | tuple) or sum(a in mirrored for a in known) != len(mirrored):
        raise InputError(f"mirror_axes must be a list of some of {known}, got {mirrored!r}.")


def check_key(config: Config, key: str) -> None:
    """Refuse an override of something that `config` does not have."""
    parent: Any = config
    for name in re.split("::|#", key):
        if isinstance(parent, list) and name.isdigit() and int(name) < len(parent):
            parent = parent[int(name)]
        elif isinstance(parent, dict) and (name in parent or _takes(parent, name, config)):
            parent = parent.get(name)
        elif parent is config:
            raise unknown("setting", name, _settings(config))
        else:
            raise unknown("setting", key, parent if isinstance(parent, dict) else [])


def _takes(entry: Config, argument: str, config: Config) -> bool:
    if entry is config["network_def"]:
        return takes(entry, argument)
    name = str(entry.get("_target_", ""))
    if name == "$@workflow.trainer":  # it passes further arguments on
        return (
            argument == "cuda_graph" or argument in inspect.signature(SupervisedTrainer).parameters
        )
    module = ComponentLocator().get_component_module_name(name) if name.isidentifier() else None
    target: Any = name and locate(f"{module}.{name}" if module else name)
    return bool(target) and argument in inspect.signature(target).parameters


def _settings(config: Config, without: Collection[str] = ()) -> list[str]:
    names = [key for key, value in config.items() if _is_plain(value) and key not in without]
    return [*names, "device", "bundle_root"]


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return not isinstance(value, dict) and not str(value).startswith(("$", "%"))
