"""Super U-Net and its baselines as MONAI networks and bundles."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monai_superunet.networks import SuperUNet
    from monai_superunet.workflows.segmenter import Segmenter

__version__ = "0.2.0"
__all__ = ["Segmenter", "SuperUNet", "__version__"]

# ONNX Runtime's official builds report usage unless this is set before they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# An operation that Apple's GPUs lack then runs on the CPU, in place of raising an error.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")

_HOMES = {"Segmenter": "workflows.segmenter", "SuperUNet": "networks"}


def __getattr__(name: str) -> Any:
    # Importing torch and MONAI takes seconds, which `superunet --help` must not pay.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
