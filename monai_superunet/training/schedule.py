"""Sets the learning rate, validates each epoch, and decides when training is over."""

import math
import time

import torch
from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import distributed
from torch.nn.modules.batchnorm import _BatchNorm

from monai_superunet.errors import InputError
from monai_superunet.prediction.calibration import TIME_SHARE
from monai_superunet.training.state import EpochRecord, TrainingState, top_epoch
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import process_count
from monai_superunet.utils.weights import is_finite

_WARM_UP = 0.03
_DECAY = 0.7
# Reading a loss waits for the device to finish, so it is done for this many steps together.
READ_EVERY = 10
_NORM_MOMENTUM, _STEPS_TO_SETTLE = 0.1, 200
# One or two cases show too little of how Dice varies.
_ERROR_OF_ONE_CASE = 0.05
# A test case is read, fully scored and saved, which takes about this many validations of one.
_TEST_COST = 5


class Schedule:
    """Follows the trainer's `max_epochs` or a time budget, whichever runs out first.

    Args:
        validator: gives `val_dice` after each epoch.
        state: the run's, whose `began` the budget counts from.
        rate_factor: on the optimiser's own rates, which are the peak.
        anneal: warm up, hold, then decay to zero. Otherwise the rate is constant.
        minutes: the budget, which includes the review flag's reference and the final scoring.
        patience: stop after this many epochs without a better validation Dice. With `anneal`,
            one more epoch takes the rate to zero first, since that often brings the best weights.
        test_cases: how many cases the final scoring has.
    """

    def __init__(
        self,
        validator: Evaluator,
        state: TrainingState,
        *,
        rate_factor: float = 1.0,
        anneal: bool = True,
        minutes: float | None = None,
        patience: int | None = None,
        test_cases: int = 0,
    ) -> None:
        self.validator = validator
        self.state = state
        self.rate_factor = rate_factor
        self.anneal = anneal
        self.budget = None if minutes is None else 60 * minutes * (1 - TIME_SHARE)
        self.patience = patience
        self.test_cases = test_cases
        self.reserve = 0.0
        self.unread: list[torch.Tensor] = []

    def attach(self, trainer: SupervisedTrainer) -> None:
        self.peaks = [group["lr"] * self.rate_factor for group in trainer.optimizer.param_groups]
        layers = trainer.network.modules()
        self.norms = [
            m for m in layers if isinstance(m, _BatchNorm) and m.momentum == _NORM_MOMENTUM
        ]
        trainer.add_event_handler(Events.STARTED, self._stop_if_over)
        trainer.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set_rate)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._validate)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._stop_if_over)

    def _start_epoch(self, trainer: SupervisedTrainer) -> None:
        self.state.losses.clear()
        # So that dropout in a resumed run is that of an unbroken one.
        torch.manual_seed(trainer.state.epoch)

    def _set_rate(self, trainer: SupervisedTrainer) -> None:
        done = self.state.progress
        factor = min(done / _WARM_UP + 0.05, 1, (1 - done) / _DECAY) if self.anneal else 1
        if self._has_stalled(self.state.history):
            factor *= 1 - (len(self.state.losses) + len(self.unread)) / trainer.state.epoch_length
        for group, peak in zip(trainer.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * factor
        # As a long run settles, statistics average more batches; ten small ones are too noisy.
        share = min(1, max(factor, 0.15, _STEPS_TO_SETTLE / trainer.state.iteration))
        for norm in self.norms if self.anneal else ():
            norm.momentum = _NORM_MOMENTUM * share

    def _advance(self, trainer: SupervisedTrainer) -> None:
        self.unread.append(trainer.state.output["loss"].detach())
        step, done = trainer.state.iteration, self._done(trainer)
        ends = step % trainer.state.epoch_length == 0
        reads = ends or step % READ_EVERY == 0
        # Processes must agree on the clock, and among GPUs that takes a wait too.
        if reads or process_count() == 1 or self.unread[0].is_cpu:
            (self.state.progress,) = _mean(trainer, done)
        if reads or self.state.progress >= 1:
            losses = _mean(trainer, *torch.stack(self.unread).tolist())
            self.unread.clear()
            self.state.losses += losses
            if failed := [n for n, loss in enumerate(losses, 1) if not math.isfinite(loss)]:
                raise _diverged(step - len(losses) + failed[0], self.state)
        if self.state.progress >= 1 and not ends:
            trainer.terminate_epoch()

    def _done(self, trainer: SupervisedTrainer) -> float:
        steps = trainer.state.iteration / (trainer.state.max_epochs * trainer.state.epoch_length)
        if self.budget is None:
            return steps
        return max(steps, self.state.seconds / max(self.budget - self.reserve, self.budget / 2))

    def _validate(self, trainer: SupervisedTrainer) -> None:
        if not is_finite(trainer.network):
            raise _diverged(trainer.state.iteration, self.state)
        before = time.monotonic()
        # Each process has its own batch statistics; validate the ones that will be saved.
        for buffer in trainer.network.buffers() if process_count() > 1 else ():
            distributed.broadcast(buffer, 0)
        self.validator.run(trainer.state.epoch)
        taken = time.monotonic() - before
        reserve = taken * (1 + _TEST_COST * self.test_cases / self.validator.state.metrics["cases"])
        # The first validation also pays for starting the runtime.
        self.reserve = min(reserve, self.reserve or (self.budget or 0) / 10)
        # On resuming, the trainer's own count takes a shortened epoch as a whole one.
        earlier = self.state.history[-1]["step"] if self.state.history else 0
        self.state.history.append(
            {
                "step": earlier + len(self.state.losses),
                "seconds": self.state.seconds,
                "loss": sum(self.state.losses) / len(self.state.losses),
                "dice": self.validator.state.metrics["val_dice"],
            }
        )
        if self.anneal:
            metrics = self.validator.state.metrics
            least = _ERROR_OF_ONE_CASE / metrics["cases"]
            self.state.history[-1]["error"] = max(metrics["val_error"], least)

    def _stop_if_over(self, trainer: SupervisedTrainer) -> None:
        if not self.state.history:
            return
        if not self.state.losses:  # just resumed, perhaps with a longer schedule
            (self.state.progress,) = _mean(trainer, self._done(trainer))
        if self.state.progress >= 1:
            trainer.terminate()
        elif self._has_stalled(self.state.history[:-1] if self.anneal else self.state.history):
            say(f"Stopping early: validation Dice stalled for {self.patience} epochs.")
            trainer.terminate()

    def _has_stalled(self, history: list[EpochRecord]) -> bool:
        return self.patience is not None and len(history) - top_epoch(history) >= self.patience


def _mean(trainer: SupervisedTrainer, *values: float) -> list[float]:
    """`values` averaged over the processes, so that all take the same decisions."""
    if process_count() == 1:
        return list(values)
    total = torch.tensor(values, dtype=torch.float64, device=trainer.state.device)
    distributed.all_reduce(total)
    return (total / process_count()).tolist()


def _diverged(step: int, state: TrainingState) -> InputError:
    kept = "The last good checkpoint is kept. " if state.history else ""
    return InputError(
        f"The loss became NaN at step {step}. {kept}Train again with a lower learning_rate."
    )
