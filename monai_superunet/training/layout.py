"""The memory layout in which a network trains fastest."""

import torch
from torch import nn

from monai_superunet.networks import SegmentationNetwork


def fastest_layout(network: nn.Module, device: torch.device | None = None) -> torch.memory_format:
    """Channels last, in which convolutions need no reordering, wherever that is safe."""
    convs = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Conv3d)]
    # torch 2.13 on a CPU corrupts memory in the channels-last backward pass of a strided 1x1
    # convolution that has fewer input channels than a vector register holds.
    unsafe = (max(c.kernel_size) == 1 < max(c.stride) and c.in_channels < 16 for c in convs)
    if device and device.type == "mps":  # it has not been tried there
        return torch.contiguous_format
    # Another author's network may call `view`, which needs the usual layout.
    if not isinstance(network, SegmentationNetwork) or any(unsafe):
        return torch.contiguous_format
    return torch.channels_last if isinstance(convs[0], nn.Conv2d) else torch.channels_last_3d
