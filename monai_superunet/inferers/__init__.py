"""Running a trained network over whole images, fast."""

from monai_superunet.inferers.averaging import NetworkEnsemble
from monai_superunet.inferers.windows import WindowInferer

__all__ = ["NetworkEnsemble", "WindowInferer"]
