"""Every network of both papers, in 2-D and 3-D, by name.

Each takes `spatial_dims, in_channels, out_channels` and a `width`, accepts any input size, and in
evaluation mode returns logits of that size. In training mode a network with side outputs returns
a list of such logits, the main output first.
"""

from typing import Any

from monai_superunet.errors import InputError, unknown
from monai_superunet.networks.base import SegmentationNetwork
from monai_superunet.networks.blocks import (
    DynamicReceptiveField,
    FusionUpsampling,
    ResidualConvBlock,
    SqueezeExcitation,
)
from monai_superunet.networks.caranet import CaraNet
from monai_superunet.networks.configured import AttentionUNet, NnUNet, PlainUNet, UNetPlusPlus
from monai_superunet.networks.dinov2 import SuperUNetDinoV2
from monai_superunet.networks.full_scale import FullScaleResUNet, UNet3Plus
from monai_superunet.networks.pre_activation import ResUNet, ResUNetPlusPlus
from monai_superunet.networks.resnet18 import LinkNet, SuperUNetResNet18
from monai_superunet.networks.segnet import SegNet
from monai_superunet.networks.super_unet import SuperUNet, SuperUNetPlain, UNetDRF, UNetFusion
from monai_superunet.networks.u_shaped import AttentionResUNet, InceptionUNet, R2UNet

NETWORKS: dict[str, type[SegmentationNetwork]] = {
    "super_unet": SuperUNet,
    "unet_drf": UNetDRF,
    "unet_fusion": UNetFusion,
    "super_unet_plain": SuperUNetPlain,
    "super_unet_resnet18": SuperUNetResNet18,
    "super_unet_dinov2": SuperUNetDinoV2,
    "full_scale_res_unet": FullScaleResUNet,
    "unet": PlainUNet,
    "res_unet": ResUNet,
    "inception_unet": InceptionUNet,
    "r2_unet": R2UNet,
    "unet_plus_plus": UNetPlusPlus,
    "attention_unet": AttentionUNet,
    "attention_res_unet": AttentionResUNet,
    "res_unet_plus_plus": ResUNetPlusPlus,
    "segnet": SegNet,
    "linknet": LinkNet,
    "unet3_plus": UNet3Plus,
    "caranet": CaraNet,
    "dynunet": NnUNet,
}

__all__ = [
    "NETWORKS",
    "DynamicReceptiveField",
    "FusionUpsampling",
    "ResidualConvBlock",
    "SegmentationNetwork",
    "SqueezeExcitation",
    "SuperUNet",
    "are_same_family",
    "create_network",
]


def are_same_family(name: str, other: str) -> bool:
    """Whether two networks take the same setting: Super U-Net and its ablations do."""
    return name == other or all(
        issubclass(NETWORKS.get(member, object), SuperUNet) for member in (name, other)
    )


def create_network(
    name: str, spatial_dims: int, in_channels: int, out_channels: int, **options: Any
) -> SegmentationNetwork:
    """The network called `name` in `NETWORKS`, at its published size unless `width` is given."""
    if name not in NETWORKS:
        raise unknown("network", name, NETWORKS)
    try:
        return NETWORKS[name](spatial_dims, in_channels, out_channels, **options)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot build {name}: {error}") from error
