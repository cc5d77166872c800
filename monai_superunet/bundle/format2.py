"""All the plumbing that a config of format 2 names, as `superunet.<name>`."""

from monai_superunet.bundle.caller import own_config, own_folder
from monai_superunet.bundle.prediction import Prediction
from monai_superunet.bundle.training import Training
from monai_superunet.errors import hide_tracebacks
from monai_superunet.utils.processes import pick_device

__all__ = ["Prediction", "Training", "hide_tracebacks", "own_config", "own_folder", "pick_device"]
