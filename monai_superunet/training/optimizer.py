"""Muon (Jordan et al. 2024) for convolutions, with AdamW for everything else."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn

# A quintic whose iteration drives singular values towards 1 in few steps.
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4
# Orthogonalising costs the cube of a kernel's width, so a wide one is taken in blocks of filters.
_BLOCK = 192


class Muon(torch.optim.AdamW):
    """Steps each convolution's kernel along its momentum, made orthogonal.

    Small segmentation networks need far fewer steps with it than with AdamW alone. It treats every
    network alike: kernels larger than one pixel get Muon, in blocks of at most 192 filters, and
    all other parameters get AdamW. `torch.optim.Muon` takes no convolutions, and works in a
    precision that is slow on a CPU.

    Args:
        params: the network's parameters.
        lr: the rate for all of them; orthogonal steps are scaled to the size of AdamW's.
        weight_decay: for the kernels.
        momentum: for the kernels.
        pretrained: those of `params` that are already trained; they get AdamW.
        pretrained_rate: their rate, as a share of `lr`.
        widest: leave kernels with more filters to AdamW. Runs of format 1 have 192 here.
    """

    def __init__(
        self,
        params: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float = 0.05,
        momentum: float = 0.9,
        pretrained: Iterable[nn.Parameter] = (),
        widest: float = math.inf,
        pretrained_rate: float = 0.1,
    ) -> None:
        trained = list(pretrained)
        kept = set(trained)
        params = [p for p in params if p not in kept]
        kernels = [p for p in params if p.dim() > 3 and p.shape[2:].numel() > 1]
        kernels = [kernel for kernel in kernels if len(kernel) <= widest]
        chosen = set(kernels)
        # Fused by group: a fused optimiser would be handed gradients that are still scaled.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in params if p not in chosen], "weight_decay": 0.01, "fused": True},
            {"params": trained, "lr": lr * pretrained_rate, "fused": True},
            {"params": kernels, "weight_decay": weight_decay, "momentum": momentum},
        ]
        super().__init__(groups, lr)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        *others, group = self.param_groups
        self.param_groups = others
        try:
            loss = super().step(closure)
        finally:
            self.param_groups = [*others, group]
        if kernels := [kernel for kernel in group["params"] if kernel.grad is not None]:
            self._step_kernels(kernels, group)
        return loss

    def _step_kernels(self, kernels: list[Any], group: dict[str, Any]) -> None:
        for kernel in kernels:
            if not self.state[kernel]:
                self.state[kernel].update(step=torch.zeros(()), velocity=torch.zeros_like(kernel))
        stepper = getattr(self, "_stepper", None)
        if stepper is None or stepper.places != [kernel.data_ptr() for kernel in kernels]:
            stepper = self._stepper = _OrthogonalStep(kernels)
        gradients = [kernel.grad for kernel in kernels]
        velocities = [self.state[kernel]["velocity"] for kernel in kernels]
        torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
        torch._foreach_copy_(stepper.directions, gradients)
        torch._foreach_lerp_(stepper.directions, velocities, group["momentum"])
        stepper.take(group["lr"], group["weight_decay"])


class _OrthogonalStep:
    """Moves kernels against `directions`, made orthogonal, with two operations for each.

    A kernel is much wider than it is tall, so the iteration runs on its small Gram matrix, and on
    all those of one size together.
    """

    def __init__(self, kernels: Sequence[torch.Tensor]) -> None:
        self.kernels = list(kernels)
        self.places = [kernel.data_ptr() for kernel in kernels]
        self.directions = [torch.empty_like(kernel) for kernel in kernels]
        by_height = defaultdict(list)
        for kernel, direction in zip(kernels, self.directions, strict=True):
            for block, along in zip(_blocks(kernel), _blocks(direction), strict=True):
                by_height[len(block)].append((block, along, along.T))
        self.stacks = []
        for height, blocks in by_height.items():
            stack = blocks[0][0].new_empty(len(blocks), height, height)
            self.stacks.append((stack, list(zip(stack, blocks, strict=True))))

    def take(self, rate: Any, weight_decay: float) -> None:
        """`rate` is a number, or in a CUDA graph a tensor."""
        torch._foreach_mul_(self.kernels, 1 - rate * weight_decay)
        for stack, blocks in self.stacks:
            for gram, (_, along, transposed) in blocks:
                torch.mm(along, transposed, out=gram)
            torch.mul(_orthogonalisers(stack), rate, out=stack)
            for factor, (block, along, _) in blocks:
                block.addmm_(factor, along, alpha=-0.2 * block.shape[1] ** 0.5)


def _blocks(kernel: torch.Tensor) -> Sequence[torch.Tensor]:
    """Views of `kernel` as wide matrices. The order of their columns makes no difference."""
    matrix = (kernel if kernel.is_contiguous() else kernel.movedim(1, -1)).view(len(kernel), -1)
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    return wide.tensor_split(math.ceil(len(wide) / _BLOCK))


def _orthogonalisers(grams: torch.Tensor) -> torch.Tensor:
    """For each Gram matrix, what brings its matrix's singular values near 1 (Newton-Schulz)."""
    linear, cubic, quintic = _QUINTIC
    scale = (grams.diagonal(0, 1, 2).sum(1).sqrt_() + 1e-12).reciprocal_().view(-1, 1, 1)
    grams, identity = grams * scale * scale, torch.eye(grams.shape[1], device=grams.device)
    product = scale
    for done in range(_ITERATIONS):
        factor = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic)
        factor.add_(identity, alpha=linear)
        product = factor.bmm(product) if done else factor * product
        grams = factor.bmm(grams).bmm(factor) if done < _ITERATIONS - 1 else grams
    return product
