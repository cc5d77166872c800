"""Mixed precision on a CPU. MONAI's trainer has it for a GPU alone."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer


class MixedPrecisionInferer(Inferer):
    """Runs a training step's network in bfloat16 on a CPU that has instructions for it.

    Elsewhere bfloat16 is emulated, and slower. Weights and the loss stay in float32.
    """

    def __init__(self) -> None:
        capabilities = torch.cpu.get_capabilities()
        self.native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.native):
            return network(inputs, *args, **kwargs)
