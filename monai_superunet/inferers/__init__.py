"""Running a trained network over whole images, fast."""

from monai_superunet.inferers.windows import NetworkEnsemble, WindowInferer

__all__ = ["NetworkEnsemble", "WindowInferer"]
