"""Runs the parts of a batch side by side, each on its own share of a CPU's threads.

A small network's operations are too short for torch to spread well over several cores.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import torch
from torch import nn

from monai_superunet.networks import SegmentationNetwork
from monai_superunet.networks.outputs import all_outputs
from monai_superunet.training.precision import MixedPrecisionInferer

# Batch norm sees only its own shard, and needs a few samples.
_LEAST_SAMPLES = 3


class ShardedInferer(MixedPrecisionInferer):
    """`MixedPrecisionInferer`, with the batch split among a CPU's cores.

    The loss and the optimiser still see the whole batch. As with several processes, batch norm is
    over each shard, and the statistics that are kept are those of the first.
    """

    def __init__(self) -> None:
        super().__init__()
        self.copies: list[nn.Module] = []
        self.workers: list[ThreadPoolExecutor] = []

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        threads = torch.get_num_threads()
        count = min(threads, len(inputs) // _LEAST_SAMPLES)
        if count < 2 or not inputs.is_cpu or not isinstance(network, SegmentationNetwork):
            return super().__call__(inputs, network, *args, **kwargs)
        if len(self.copies) != count or self.copies[0] is not network:
            shared = {id(parameter): parameter for parameter in network.parameters()}
            self.copies = [network, *(deepcopy(network, dict(shared)) for _ in range(count - 1))]
            self.parameters = [p for p in network.parameters() if p.requires_grad]
            self.workers = [_worker(threads // count) for _ in range(count)]
            torch.set_num_threads(threads)  # the workers have changed the default for new threads
        return list(_Step.apply(self, inputs, *self.parameters))

    def each(self, work: Callable[..., Any], *parts: Sequence[Any]) -> list[Any]:
        started = [w.submit(work, *own) for w, *own in zip(self.workers, *parts, strict=True)]
        return [future.result() for future in started]

    def forward(self, shard: torch.Tensor, network: nn.Module) -> list[torch.Tensor]:
        return all_outputs(super().__call__(shard, network), shard.dim())


class _Step(torch.autograd.Function):
    """To autograd, all the shards' passes are one operation."""

    @staticmethod
    def forward(
        ctx: Any, inferer: ShardedInferer, inputs: torch.Tensor, *_: nn.Parameter
    ) -> tuple[torch.Tensor, ...]:
        shards = inputs.tensor_split(len(inferer.copies))
        ctx.inferer, ctx.outputs = inferer, inferer.each(inferer.forward, shards, inferer.copies)
        return tuple(map(torch.cat, zip(*ctx.outputs, strict=True)))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        def of_shard(outputs: list[torch.Tensor], own: Sequence[torch.Tensor]) -> Any:
            return torch.autograd.grad(outputs, ctx.inferer.parameters, own, materialize_grads=True)

        split = zip(*(whole.tensor_split(len(ctx.outputs)) for whole in gradients), strict=True)
        total, *others = ctx.inferer.each(of_shard, ctx.outputs, list(split))
        for other in others:
            total = torch._foreach_add(total, other)
        return None, None, *total


def _worker(threads: int) -> ThreadPoolExecutor:
    worker = ThreadPoolExecutor(1)
    worker.submit(torch.get_num_threads)  # a thread's first call resets its count to the default
    worker.submit(torch.set_num_threads, threads).result()
    return worker
