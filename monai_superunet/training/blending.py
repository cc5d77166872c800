"""Averages a run's last weights with its best ones, where validation favours that."""

from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import nn

from monai_superunet.training.state import TrainingState
from monai_superunet.utils.weights import blended, copied_weights


class BlendWithBest:
    """Makes that average the last epoch's result if it beats every epoch.

    A small validation set often favours an epoch whose rate was still high, and the average keeps
    some of what the decay added. Attach it between `Schedule` and `Checkpoints`.
    """

    def __init__(self, network: nn.Module, validator: Evaluator, state: TrainingState) -> None:
        self.network = network
        self.validator = validator
        self.state = state

    def attach(self, trainer: SupervisedTrainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._blend)

    def _blend(self, trainer: SupervisedTrainer) -> None:
        state = self.state
        if not trainer.should_terminate or state.last_is_best:
            return
        last, best_epoch = copied_weights(self.network), state.best_epoch
        self.network.load_state_dict(blended(last, state.best_weights, 0.5))
        self.validator.run(trainer.state.epoch)
        dice = self.validator.state.metrics["val_dice"]
        if dice > max(epoch["dice"] for epoch in state.history):
            state.history[-1].update({"dice": dice, "blended_with": best_epoch})
        else:
            self.network.load_state_dict(last)
