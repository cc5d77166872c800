"""MONAI transforms, and the torch modules under them."""

from monai_superunet.transforms.appearance import RandColourd, RandGraind, RandReflexd, RandSpotsd
from monai_superunet.transforms.augmentation import RandPatchd
from monai_superunet.transforms.enhancement import (
    Bilateral,
    Bilaterald,
    Clahe,
    Clahed,
    Grey,
    Greyd,
)
from monai_superunet.transforms.loading import (
    Prepared,
    PrepareLabeld,
    ReadImaged,
    ReadLabeld,
    Restored,
)
from monai_superunet.transforms.preparation import FundusPreparation, Preparation, UnitRange

__all__ = [
    "Bilateral",
    "Bilaterald",
    "Clahe",
    "Clahed",
    "FundusPreparation",
    "Grey",
    "Greyd",
    "Preparation",
    "PrepareLabeld",
    "Prepared",
    "RandColourd",
    "RandGraind",
    "RandPatchd",
    "RandReflexd",
    "RandSpotsd",
    "ReadImaged",
    "ReadLabeld",
    "Restored",
    "UnitRange",
]
