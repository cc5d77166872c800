"""Mixed precision on a CPU. MONAI's trainer has it for a GPU alone."""

from contextlib import ExitStack
from typing import Any

import torch
from monai.inferers import Inferer
from monai.networks import eval_mode
from torch import nn

_CONVS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


class MixedPrecisionInferer(Inferer):
    """Runs a training step's network in bfloat16 on a CPU that has instructions for it.

    Elsewhere bfloat16 is emulated, and slower. Weights and the loss stay in float32.
    """

    def __init__(self) -> None:
        capabilities = torch.cpu.get_capabilities()
        self.native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
        self.safe: dict[torch.Size, bool] = {}

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        size = inputs.shape[2:]
        if size not in self.safe:
            self.safe[size] = self.native and inputs.is_cpu and _kernels_fit(network, inputs[:1])
        with torch.autocast("cpu", torch.bfloat16, enabled=self.safe[size]):
            return network(inputs, *args, **kwargs)


def _kernels_fit(network: nn.Module, image: torch.Tensor) -> bool:
    """In bfloat16, torch 2.13 gives a wrong gradient for a kernel that is larger than its input."""
    fits: list[bool] = []

    def measure(conv: Any, given: tuple[torch.Tensor, ...]) -> None:
        fits.extend(side >= k for side, k in zip(given[0].shape[2:], conv.kernel_size, strict=True))

    with ExitStack() as hooks, eval_mode(network):
        for module in network.modules():
            if isinstance(module, _CONVS):
                hooks.enter_context(module.register_forward_pre_hook(measure))
        network(image)
    return all(fits)
