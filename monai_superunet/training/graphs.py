"""A whole training step as one CUDA graph.

A GPU finishes each of a step's small operations sooner than Python can start the next. A graph is
recorded once, and then started with one call.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from monai.engines import SupervisedTrainer, default_prepare_batch
from monai.inferers import SimpleInferer
from torch.nn.modules.batchnorm import _BatchNorm

from monai_superunet.networks import NETWORKS
from monai_superunet.training.losses import SegmentationLoss
from monai_superunet.training.optimizer import Muon
from monai_superunet.training.precision import MixedPrecisionInferer

Batch = dict[str, torch.Tensor]
Step = Callable[[SupervisedTrainer, Batch], dict[str, Any]]


def can_record(trainer: SupervisedTrainer) -> bool:
    """A replay runs no Python, so each part must be known to do the same at every step."""
    return (
        torch.device(trainer.state.device).type == "cuda"
        and type(trainer.network) in NETWORKS.values()
        and type(getattr(trainer.loss_function, "loss", None)) is SegmentationLoss
        and type(trainer.optimizer) is Muon
        and type(trainer.inferer) in (MixedPrecisionInferer, SimpleInferer)
        and trainer.prepare_batch is default_prepare_batch
        and trainer.accumulation_steps == 1
        and not trainer.amp
    )


class GraphedStep:
    """Takes the place of `step`, the trainer's own, for batches of the first one's shape."""

    def __init__(self, trainer: SupervisedTrainer, step: Step) -> None:
        self.step = step
        self.device = torch.device(trainer.state.device)
        self.stream = torch.cuda.Stream(self.device)
        self.norms = [m for m in trainer.network.modules() if isinstance(m, _BatchNorm)][:1]
        self.batch: Batch = {}
        self.momenta: list[int] | None = None

    def __call__(self, trainer: SupervisedTrainer, batch: Batch) -> dict[str, Any]:
        with torch.cuda.device(self.device):
            if not self.batch:
                self.batch = {key: part.to(self.device, copy=True) for key, part in batch.items()}
            elif all(part.shape == self.batch[key].shape for key, part in batch.items()):
                return self._replayed(trainer, batch)
            return self._unrecorded(trainer, batch)

    def _unrecorded(self, trainer: SupervisedTrainer, batch: Batch) -> dict[str, Any]:
        """Torch must have met the step on the graph's stream before it can record it."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            output = self.step(trainer, batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return output

    def _replayed(self, trainer: SupervisedTrainer, batch: Batch) -> dict[str, Any]:
        # A graph holds the momentum of the batch statistics fixed, and the schedule lowers it.
        momenta = [round(math.log2(norm.momentum or 1)) for norm in self.norms]
        if momenta != self.momenta:
            self._record(trainer)
            self.momenta = momenta
        for key, part in batch.items():
            self.batch[key].copy_(part, non_blocking=True)
        for rate, group in zip(self.rates, trainer.optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        self.graph.replay()
        return self.output | {"loss": self.output["loss"].detach().clone()}

    def _record(self, trainer: SupervisedTrainer) -> None:
        trainer.optimizer.zero_grad()
        self.output: dict[str, Any] = {}  # with the gradients, it held the last graph's memory
        self.graph = torch.cuda.CUDAGraph()
        # Other threads, such as a server's or a loader's, may use the GPU meanwhile.
        recording = torch.cuda.graph(
            self.graph, stream=self.stream, capture_error_mode="thread_local"
        )
        with _rates_on(self.device, trainer.optimizer) as self.rates, recording:
            self.output = self.step(trainer, self.batch)


@contextmanager
def _rates_on(device: torch.device, optimizer: Any) -> Iterator[list[torch.Tensor]]:
    """Inside the block, `optimizer` reads its rates from tensors, so a replay can have others."""
    groups = optimizer.param_groups
    usual = [{key: group[key] for key in ("lr", "capturable")} for group in groups]
    for group in groups:
        group.update(lr=torch.zeros((), device=device), capturable=True)
    try:
        yield [group["lr"] for group in groups]
    finally:
        for group, settings in zip(groups, usual, strict=True):
            group.update(settings)
