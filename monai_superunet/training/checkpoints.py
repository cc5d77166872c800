"""Keeps a run's best weights, and all that it needs to go on after a kill."""

import time
from pathlib import Path

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn

from monai_superunet.errors import InputError
from monai_superunet.training.state import course_of
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import rank
from monai_superunet.utils.weights import load_tensors, plain_weights, save_tensors

FORMAT_VERSION = 1
_NAME = "checkpoint.pt"


class SaveCheckpoints:
    """After each epoch writes `checkpoint.pt`, and `models/model.pt` if it is the best so far."""

    def __init__(self, folder: Path, network: nn.Module) -> None:
        self.checkpoint = folder / _NAME
        self.best = folder / "models" / "model.pt"
        self.network = network

    def attach(self, trainer: SupervisedTrainer) -> None:
        if rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _save(self, trainer: SupervisedTrainer) -> None:
        course, weights = course_of(trainer), plain_weights(self.network)
        # The best weights first: a kill between the two files only repeats this epoch.
        if course.best_epoch == len(course.history):
            save_tensors(self.best, weights)
        state = {
            "format_version": FORMAT_VERSION,
            "network": weights,
            "optimizer": trainer.optimizer.state_dict(),
            "history": course.history,
        }
        save_tensors(self.checkpoint, state)


class ResumeCheckpoint:
    """Starts training from the checkpoint in `folder`, if there is one."""

    def __init__(self, folder: Path, network: nn.Module) -> None:
        self.checkpoint = folder / _NAME
        self.network = network

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._restore)

    def _restore(self, trainer: SupervisedTrainer) -> None:
        if not self.checkpoint.exists():
            return
        state = load_tensors(self.checkpoint)
        if state.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{self.checkpoint} is not a checkpoint that this release can read.")
        self.network.load_state_dict(state["network"])
        trainer.optimizer.load_state_dict(state["optimizer"])
        course = course_of(trainer)
        course.history = state["history"]
        course.began = time.monotonic() - course.history[-1]["seconds"]
        trainer.state.epoch = len(course.history)
        trainer.state.iteration = trainer.state.epoch * trainer.state.epoch_length
        say(f"Resuming after epoch {trainer.state.epoch}.")
