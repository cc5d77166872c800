"""What a bundle's trainer is made of."""

from monai_superunet.training.blending import BlendWithBest
from monai_superunet.training.checkpoints import ResumeCheckpoint, SaveCheckpoints
from monai_superunet.training.losses import SegmentationLoss
from monai_superunet.training.monitor import Monitor
from monai_superunet.training.optimizer import Muon
from monai_superunet.training.precision import MixedPrecisionInferer
from monai_superunet.training.samples import SampleDataset, sample_loader
from monai_superunet.training.schedule import Schedule

__all__ = [
    "BlendWithBest",
    "MixedPrecisionInferer",
    "Monitor",
    "Muon",
    "ResumeCheckpoint",
    "SampleDataset",
    "SaveCheckpoints",
    "Schedule",
    "SegmentationLoss",
    "sample_loader",
]
