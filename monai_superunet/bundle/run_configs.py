"""The configs that a run stores: its bundle's, with every overlay and override applied."""

import json
import re
from pathlib import Path

from monai.bundle import ConfigParser

from monai_superunet.authoring.spec import Config
from monai_superunet.bundle import locate

# These belong to one call, not to the recipe, so a run's config keeps the bundle's own values.
_PER_CALL = ("dataset_dir", "output_dir", "bundle_root", "device", "resume", "update_bundle")
_PER_WORKFLOW = (*_PER_CALL, "network", "initialize", "run")
_MAY_CHANGE_ON_RESUMING = {"epochs", "minutes", "patience"}


def train_config(parser: ConfigParser, source: Path, by_monai_label: bool) -> Config:
    own = ConfigParser.load_config_file(source / "configs" / "train.json")
    config = {key: value for key, value in parser.get().items() if key != "_meta_"}
    config |= {key: own[key] for key in _PER_CALL}
    config["pretrained"] = bool(config["pretrained"])
    config = json.loads(json.dumps(config, default=str))
    if by_monai_label:  # its overrides name paths
        config["start_weights"] = own["start_weights"]
        config["train"]["handlers"] = own["train"]["handlers"]
    return config


def inference_config(training: Config, source: Path) -> Config:
    own = ConfigParser.load_config_file(source / "configs" / "inference.json")
    config = own | {k: v for k, v in training.items() if k in own and k not in _PER_WORKFLOW}
    # A recipe's preprocessing may read settings of its own.
    while needed := {key for key in training if key not in config and _refers_to(config, key)}:
        config = {key: training[key] for key in sorted(needed)} | config
    return config


def metadata(parser: ConfigParser, source: Path) -> Config:
    about = locate.read_metadata(source)
    image = about["network_data_format"]["inputs"]["image"]
    channels = parser.get_parsed_content("in_channels")
    if channels != image["num_channels"]:
        image |= {"num_channels": channels, "channel_def": {"0": "grey"}}
    return about


def changes(stored: Config, now: Config) -> list[str]:
    """The settings that differ, and would make a resumed run another run."""
    keys = (stored.keys() | now.keys()) - _MAY_CHANGE_ON_RESUMING
    return sorted(key for key in keys if stored.get(key) != now.get(key))


def _refers_to(config: Config, key: str) -> bool:
    return re.search(rf"@{re.escape(key)}\b", json.dumps(config)) is not None
