"""Running a trained network over whole images, fast."""

from monai_superunet.inferers.windows import Ensemble, WindowInferer

__all__ = ["Ensemble", "WindowInferer"]
