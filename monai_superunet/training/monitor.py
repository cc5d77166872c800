"""Shows training on the terminal and in TensorBoard."""

from datetime import timedelta
from pathlib import Path
from typing import cast

import numpy as np
from ignite.engine import Engine, Events
from monai.engines import SupervisedTrainer
from torch.utils.tensorboard import SummaryWriter

from monai_superunet.reports.overlays import draw_overlay
from monai_superunet.training.schedule import READ_EVERY
from monai_superunet.training.state import TrainingState
from monai_superunet.utils.console import progress_bar, say
from monai_superunet.utils.processes import rank


class Monitor:
    """A progress bar, a line for each epoch, and scalars and an overlay under `folder/logs`."""

    def __init__(self, folder: Path, validator: Engine, state: TrainingState) -> None:
        self.folder = folder
        self.state = state
        self.validator = validator
        self.bar = progress_bar()
        self.task = self.bar.add_task("Training", total=1)

    def attach(self, trainer: SupervisedTrainer) -> None:
        if rank() == 0:
            trainer.add_event_handler(Events.STARTED, self._open)
            trainer.add_event_handler(Events.ITERATION_COMPLETED(every=READ_EVERY), self._show_step)
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._show_epoch)
            first = Events.ITERATION_COMPLETED(event_filter=lambda _, iteration: iteration == 1)
            self.validator.add_event_handler(first, self._show_overlay)

    def _open(self, trainer: SupervisedTrainer) -> None:
        # Steps that a killed run logged after its last checkpoint are dropped.
        self.writer = SummaryWriter(self.folder / "logs", purge_step=trainer.state.iteration + 1)
        self.trainer = trainer
        self.bar.start()

    def _show_step(self, trainer: SupervisedTrainer) -> None:
        step = trainer.state.iteration
        loss = float(np.mean(self.state.losses[-READ_EVERY:]))
        self.writer.add_scalar("train/loss", loss, step)
        self.writer.add_scalar("train/rate", trainer.optimizer.param_groups[0]["lr"], step)
        description = f"Epoch {trainer.state.epoch}  loss {loss:.3f}"
        self.bar.update(self.task, completed=self.state.progress, description=description)

    def _show_overlay(self, validator: Engine) -> None:
        if (case := cast(dict | None, validator.state.output)) is None or not hasattr(
            self, "writer"
        ):
            return
        overlay = draw_overlay(case["scan"], case["pred"].numpy(), longest=512)
        step = self.trainer.state.iteration
        self.writer.add_image("validation/overlay", np.array(overlay), step, dataformats="HWC")

    def _show_epoch(self, trainer: SupervisedTrainer) -> None:
        epoch = self.state.history[-1]
        self.writer.add_scalar("validation/dice", epoch["dice"], trainer.state.iteration)
        self.writer.add_scalar("train/epoch_loss", epoch["loss"], trainer.state.iteration)
        self.writer.flush()
        left = timedelta(seconds=round(self.state.seconds * max(1 / self.state.progress - 1, 0)))
        best = " (kept)" if self.state.last_is_best else ""
        say(
            f"Epoch {len(self.state.history):3}  {left} left  loss {epoch['loss']:.3f}  "
            f"validation Dice {epoch['dice']:.4f}{best}"
        )

    def close(self) -> None:
        self.bar.stop()
        if hasattr(self, "writer"):
            self.writer.close()
            del self.writer
