"""MONAI dictionary transforms, from a file to the network's input and from its logits to a mask."""

from monai_superunet.transforms.appearance import (
    RandBlurd,
    RandColourd,
    RandGraind,
    RandReflexd,
    RandSpotsd,
)
from monai_superunet.transforms.calibrated import NormalizeChannelsd, RestoreHounsfieldd
from monai_superunet.transforms.components import RemoveComponentsd
from monai_superunet.transforms.enhancement import (
    Bilateral,
    Bilaterald,
    Clahe,
    Clahed,
    Grey,
    Greyd,
)
from monai_superunet.transforms.fundus import NormalizeFundusd, StandardizeFundusd
from monai_superunet.transforms.intensity import MatchChannelsd, StandardizeIntensityd
from monai_superunet.transforms.masks import ComposeMask, LogitsToMaskd
from monai_superunet.transforms.patches import RandPatchd
from monai_superunet.transforms.reading import ReadImaged
from monai_superunet.transforms.resizing import ResizeImaged
from monai_superunet.transforms.surrounds import RandRimd

__all__ = [
    "Bilateral",
    "Bilaterald",
    "Clahe",
    "Clahed",
    "ComposeMask",
    "Grey",
    "Greyd",
    "LogitsToMaskd",
    "MatchChannelsd",
    "NormalizeChannelsd",
    "NormalizeFundusd",
    "RandBlurd",
    "RandColourd",
    "RandGraind",
    "RandPatchd",
    "RandReflexd",
    "RandRimd",
    "RandSpotsd",
    "ReadImaged",
    "RemoveComponentsd",
    "ResizeImaged",
    "RestoreHounsfieldd",
    "StandardizeFundusd",
    "StandardizeIntensityd",
]
