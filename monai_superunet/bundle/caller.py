"""The two things that MONAI does not tell a config about itself: where it lies, and what it says.

Both are only read, and only as the defaults of arguments. Nothing else looks at its caller.
"""

import inspect
from pathlib import Path

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_superunet.bundle.config import Config
from monai_superunet.errors import InputError


def own_folder() -> Path:
    """The bundle whose config MONAI's workflow is running."""
    if (workflow := _caller(ConfigWorkflow)) is None:
        raise InputError("Set bundle_root to the bundle's folder.")
    return workflow.config_root_path.resolve().parent


def own_config() -> Config:
    """The text of the config that is being parsed, with its overlays and overrides.

    A run stores it. The objects that it describes cannot be turned back into text, and the file
    alone would give the run another network or preprocessing than the one it was trained with.
    """
    if (parser := _caller(ConfigParser)) is None:
        raise InputError("A bundle's config must be parsed by MONAI's ConfigParser.")
    return {key: value for key, value in parser.get().items() if key != "_meta_"}


def _caller[T](kind: type[T]) -> T | None:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        own = frame.f_globals.get("__name__") == kind.__module__
        if own and isinstance(frame.f_locals.get("self"), kind):
            return frame.f_locals["self"]
    return None
