"""Keeps a run's best weights, and all that it needs to go on after a kill."""

import time
from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn

from monai_superunet.errors import InputError
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.training.state import TrainingState
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import rank
from monai_superunet.utils.weights import copied_weights, load_tensors, save_tensors

FORMAT_VERSION = 2


class Checkpoints:
    """Writes `checkpoint.pt` after each epoch, and `models/model.pt` after the best so far.

    The checkpoint holds the best weights too, so a kill between the two files changes nothing.
    """

    def __init__(self, folder: RunFolder, network: nn.Module, state: TrainingState) -> None:
        self.folder = folder
        self.network = network
        self.state = state

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self.save)

    def save(self, trainer: SupervisedTrainer) -> None:
        weights = copied_weights(self.network)
        if self.state.last_is_best:
            self.state.best_weights = weights
        if rank() == 0:
            checkpoint = {
                "format_version": FORMAT_VERSION,
                "network": weights,
                "best": self.state.best_weights,
                "start": self.state.start_weights,
                "optimizer": trainer.optimizer.state_dict(),
                "history": self.state.history,
            }
            save_tensors(self.folder.checkpoint, checkpoint)
            if self.state.history and self.state.last_is_best:
                save_tensors(self.folder.weights, weights)

    def restore(self, trainer: SupervisedTrainer) -> None:
        checkpoint = self._read()
        self.network.load_state_dict(checkpoint["network"])
        trainer.optimizer.load_state_dict(checkpoint["optimizer"])
        history = self.state.history = checkpoint["history"]
        self.state.best_weights = checkpoint["best"]
        self.state.start_weights = checkpoint.get("start", {})
        trainer.state.epoch = len(history)
        trainer.state.iteration = len(history) * trainer.state.epoch_length
        if history:
            self.state.began = time.monotonic() - history[-1]["seconds"]
        if history and rank() == 0:
            save_tensors(self.folder.weights, checkpoint["best"])
        say(f"Resuming after epoch {len(history)}." if history else "Resuming from the start.")

    def _read(self) -> dict[str, Any]:
        checkpoint = load_tensors(self.folder.checkpoint)
        version = checkpoint.get("format_version")
        if version == 1:
            return checkpoint | {"best": load_tensors(self.folder.weights)}
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.folder.checkpoint} is not a checkpoint that this release can read."
            )
        return checkpoint
