"""Training in bfloat16. Unlike float16 it needs no loss scaling, which waits for the device."""

from contextlib import ExitStack
from typing import Any

import torch
from monai.inferers import Inferer
from monai.networks import eval_mode
from torch import nn

from monai_superunet.utils.precision import has_bfloat16

_CONVS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class MixedPrecisionInferer(Inferer):
    """Runs a training step's network in bfloat16 on a device that has instructions for it.

    Weights and the loss stay in float32.
    """

    def __init__(self) -> None:
        self.safe: dict[torch.Size, bool] = {}

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        size = inputs.shape[2:]
        if size not in self.safe:
            native = has_bfloat16(inputs.device)
            self.safe[size] = native and (inputs.is_cuda or _kernels_fit(network, inputs[:1]))
        if not self.safe[size]:
            return network(inputs, *args, **kwargs)
        with torch.autocast(inputs.device.type, torch.bfloat16):
            return network(inputs, *args, **kwargs)


def _kernels_fit(network: nn.Module, image: torch.Tensor) -> bool:
    """In bfloat16 on a CPU, torch 2.13 gets a gradient wrong if a kernel outgrows its input."""
    fits: list[bool] = []

    def measure(conv: Any, given: tuple[torch.Tensor, ...]) -> None:
        fits.extend(side >= k for side, k in zip(given[0].shape[2:], conv.kernel_size, strict=True))

    with ExitStack() as hooks, eval_mode(network):
        for module in network.modules():
            if isinstance(module, _CONVS):
                hooks.enter_context(module.register_forward_pre_hook(measure))
        network(image)
    return all(fits)
