"""Checks that a network fits its samples and classes, before anything is written."""

from dataclasses import dataclass
from typing import Any

import torch
from monai.networks import eval_mode
from torch import nn

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, explain
from monai_superunet.io.scan import describe_size
from monai_superunet.networks import SegmentationNetwork
from monai_superunet.networks.outputs import main_output


@dataclass(frozen=True)
class Fit:
    """What a network takes and gives in training."""

    in_channels: int
    out_channels: int
    patch_size: tuple[int, ...]


def check_fit(network: nn.Module, sample: Any, scheme: LabelScheme, device: torch.device) -> Fit:
    image = (sample[0] if isinstance(sample, list) else sample)["image"]
    name, size = type(network).__name__, tuple(image.shape[1:])
    if isinstance(network, SegmentationNetwork):  # it takes any size
        channels = network.out_channels
    else:
        channels = _tried(network, image[None].to(device))
    if channels not in (scheme.out_channels, len(scheme.names)):
        raise InputError(
            f"{name} has {channels} output channel{'s' * (channels > 1)}, and the labels have "
            f"{len(scheme.names)} classes. Set out_channels to {scheme.out_channels}."
        )
    return Fit(len(image), channels, size)


def _tried(network: nn.Module, batch: torch.Tensor) -> int:
    name, shape = type(network).__name__, describe_size(batch.shape[2:])
    advice = "Change patch_size, or the network's arguments under network_def."
    try:
        with eval_mode(network):
            logits = main_output(network(batch))
    except (RuntimeError, ValueError) as error:
        cause = explain(error) or str(error).splitlines()[0]
        raise InputError(f"{name} cannot take patches of {shape}: {cause} {advice}") from None
    if logits.shape[2:] != batch.shape[2:]:
        found = describe_size(logits.shape[1:])
        raise InputError(f"{name} gives {found} for patches of {shape}, not their logits. {advice}")
    return logits.shape[1]
