"""The workflow that is running a config.

MONAI tells a config neither where it lies nor how it was overridden, so the workflow is found on
the call stack.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType

from monai.bundle import ConfigWorkflow

from monai_superunet.errors import InputError


def running_workflow() -> ConfigWorkflow:
    for frame in _frames():
        if frame.f_globals.get("__name__") == ConfigWorkflow.__module__:
            owner = frame.f_locals.get("self")
            if isinstance(owner, ConfigWorkflow):
                return owner
    raise InputError(
        "Set bundle_root to the bundle's folder. To train, use `python -m monai.bundle run` or "
        "MONAI's ConfigWorkflow."
    )


def called_by_monai_label() -> bool:
    """Whether MONAI Label started this run, and so expects its bundle's weights to change."""
    modules = (frame.f_globals.get("__name__") for frame in _frames())
    # With several GPUs it starts new processes, on a config of this name.
    return "monailabel.tasks.train.bundle" in modules or any(
        "monailabel_train.json" in argument for argument in sys.argv
    )


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame:
        yield frame
        frame = frame.f_back
