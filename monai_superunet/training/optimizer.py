"""Muon (Jordan et al. 2024) for convolutions, with AdamW for everything else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

# A quintic whose iteration drives singular values towards 1 in few steps.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
# Orthogonalising costs the cube of a kernel's size, so wider ones are left to AdamW.
_WIDEST = 192
_PRETRAINED_RATE = 0.1


class Muon(torch.optim.AdamW):
    """Steps each convolution's kernel along its momentum, made orthogonal.

    Small segmentation networks need far fewer steps with it than with AdamW alone.
    `torch.optim.Muon` takes no convolutions, and works in a precision that is slow on a CPU.

    Args:
        params: the network's parameters.
        lr: the rate for all of them; orthogonal steps are scaled to the size of AdamW's.
        weight_decay: for the kernels.
        momentum: for the kernels.
        pretrained: those of `params` that are already trained; they get AdamW at 1/10 the rate.
    """

    def __init__(
        self,
        params: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float = 0.05,
        momentum: float = 0.9,
        pretrained: Iterable[nn.Parameter] = (),
    ) -> None:
        trained = list(pretrained)
        kept = set(trained)
        params = [p for p in params if p not in kept]
        kernels = [p for p in params if p.shape[2:].numel() > 1 and len(p) <= _WIDEST]
        chosen = set(kernels)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in params if p not in chosen], "weight_decay": 0.01},
            {"params": trained, "lr": lr * _PRETRAINED_RATE},
            {"params": kernels, "weight_decay": weight_decay, "momentum": momentum},
        ]
        super().__init__(groups, lr, foreach=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        *others, kernels = self.param_groups
        self.param_groups = others
        try:
            loss = super().step(closure)
        finally:
            self.param_groups = [*others, kernels]
        for kernel in kernels["params"]:
            if kernel.grad is not None:
                self._step_kernel(kernel, kernel.grad, kernels)
        return loss

    def _step_kernel(self, kernel: nn.Parameter, gradient: torch.Tensor, group: dict) -> None:
        state = self.state[kernel]
        if not state:
            state.update(step=torch.zeros(()), velocity=torch.zeros_like(kernel))
        velocity = state["velocity"].lerp_(gradient, 1 - group["momentum"])
        direction = orthogonalised(gradient.lerp(velocity, group["momentum"]).flatten(1))
        kernel.mul_(1 - group["lr"] * group["weight_decay"])
        step = group["lr"] * 0.2 * max(direction.shape) ** 0.5
        kernel.add_(direction.reshape(kernel.shape), alpha=-step)


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """`matrix` with its singular values brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    # A kernel is much wider than it is tall, so the iteration runs on its small Gram matrix.
    gram = matrix @ matrix.T
    product = torch.eye(len(gram), device=gram.device)
    for remaining in reversed(range(_ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal().add_(linear)
        product = factor @ product
        gram = factor @ gram @ factor if remaining else gram
    return product @ matrix
