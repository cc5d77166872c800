"""Averages a run's last weights with its best ones, where validation favours that."""

from pathlib import Path

from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import nn

from monai_superunet.training.state import course_of
from monai_superunet.utils.processes import decided_once
from monai_superunet.utils.weights import load_tensors, plain_weights


class BlendWithBest:
    """Makes that average the last epoch's result if it beats every epoch.

    A small validation set often favours an epoch whose rate was still high, and the average keeps
    some of what the decay added. Attach it between `Schedule` and `SaveCheckpoints`.
    """

    def __init__(self, folder: Path, network: nn.Module, validator: Evaluator) -> None:
        self.best = folder / "models" / "model.pt"
        self.network = network
        self.validator = validator

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._blend)

    def _blend(self, trainer: SupervisedTrainer) -> None:
        course = course_of(trainer)
        if not trainer.should_terminate or course.best_epoch == len(course.history):
            return
        decided_once(lambda: None)  # waits until the first process has saved the best weights
        last = {name: tensor.clone() for name, tensor in plain_weights(self.network).items()}
        best = load_tensors(self.best)
        self.network.load_state_dict({name: (last[name] + best[name]) / 2 for name in last})
        self.validator.run(trainer.state.epoch)
        dice = self.validator.state.metrics["val_dice"]
        if dice > course.history[course.best_epoch - 1]["dice"]:
            course.history[-1] |= {"dice": dice, "blended_with": course.best_epoch}
        else:
            self.network.load_state_dict(last)
