"""Keeps fine-tuning gentle, and its result no worse than its start."""

from collections.abc import Mapping

from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from monai_superunet.training.state import TrainingState
from monai_superunet.utils.console import say
from monai_superunet.utils.weights import blended, copied_weights

RATE_FACTOR = 0.15
# Of the starting weights in the result, in the order of preference.
_START_SHARES = (0.0, 0.5, 1.0)


class FineTuning:
    """Scores the starting weights, and holds the batch statistics fixed.

    A few images would otherwise replace statistics that came from many.
    """

    def __init__(self, network: nn.Module, validator: Evaluator, state: TrainingState) -> None:
        self.network = network
        self.validator = validator
        self.state = state
        state.start_weights = copied_weights(network)

    def attach(self, trainer: SupervisedTrainer) -> None:
        self.hook = self.network.register_forward_pre_hook(_hold_statistics)
        trainer.add_event_handler(Events.STARTED, self._score_start)

    def _score_start(self) -> None:
        if not self.state.history:
            say(f"The starting weights have validation Dice {self._dice():.4f}.")

    def settle(self) -> None:
        """Give the network whichever validates best: the kept weights, the first, or their mean."""
        self.hook.remove()
        state, scores = self.state, {}
        if not state.start_weights:  # an older checkpoint has none
            return
        for share in _START_SHARES:
            self.network.load_state_dict(blended(state.best_weights, state.start_weights, share))
            scores[share] = self._dice()
        share = max(scores, key=scores.__getitem__)
        self.network.load_state_dict(blended(state.best_weights, state.start_weights, share))
        state.finetuning = {"start_dice": scores[1], "start_share": share, "dice": scores[share]}

    def _dice(self) -> float:
        self.validator.run()
        return self.validator.state.metrics["val_dice"]


def _hold_statistics(network: nn.Module, _: object) -> None:
    """Before each pass, since MONAI's trainer turns training mode on again at each step."""
    for layer in network.modules():
        if isinstance(layer, _BatchNorm):
            layer.training = False


def describe_finetuning(result: Mapping[str, float]) -> str:
    """A sentence on what `FineTuning.settle` found."""
    before, after = f"{result['start_dice']:.3f}", f"{result['dice']:.3f}"
    if result["start_share"] == 1:
        return f"The starting weights are kept: nothing beat their validation Dice of {before}."
    mixed = ", once averaged with the starting weights" * bool(result["start_share"])
    return f"Fine-tuning took the validation Dice from {before} to {after}{mixed}."
