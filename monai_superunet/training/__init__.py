"""What a bundle's trainer is made of."""

from monai_superunet.training.losses import SegmentationLoss
from monai_superunet.training.optimizer import Muon
from monai_superunet.training.precision import MixedPrecisionInferer

__all__ = ["MixedPrecisionInferer", "Muon", "SegmentationLoss"]
