"""Runs one of a bundle's configs, as MONAI's own command would."""

from monai.bundle import ConfigParser

from monai_superunet.bundle import settings
from monai_superunet.bundle.config import Config


def overridden(config: Config, overrides: Config) -> Config:
    """`config` with `overrides` applied in order. One of something that it lacks is refused."""
    parser = ConfigParser(config)
    for key, value in overrides.items():
        settings.check_key(config, key)
        parser[key] = value
    return config


def run_config(parser: ConfigParser) -> None:
    for step in ("initialize", "run"):
        parser.get_parsed_content(step)
