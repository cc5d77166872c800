"""Training against the paper's recipe, and where a step's time goes."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.timing import Row, ratio_row
from monai_superunet.bundle.locate import find_bundle
from monai_superunet.utils.console import only_progress
from monai_superunet.utils.storage import read_json

_CONFIGS = find_bundle("chase_db1") / "configs"
_DICE = 0.75
_PATIENCE = 8


def time_to_dice(data: Path) -> Iterator[Row]:
    """Training time, less validation, until the validation child's Dice reaches 0.75."""
    config = read_json(_CONFIGS / "train.json")
    # The same schedule as ever, validated more often.
    epochs = config["recipe_epochs"] * config["steps_per_epoch"] // 20
    ours, reached = _seconds_to_dice(data, [], 600, epochs=epochs, steps_per_epoch=20)
    if not reached:
        raise RuntimeError(f"The default recipe did not reach Dice {_DICE}.")
    paper, reached = _seconds_to_dice(data, ["beeche2022"], _PATIENCE * ours, steps_per_epoch=40)
    yield ratio_row(f"Training to Dice {_DICE}, against beeche2022", (ours, paper), 5, not reached)


def operations(data: Path) -> Iterator[Row]:
    """The calls into torch's kernels in one step: forward, loss, backward and optimiser."""
    with chase_trainer(data, [], epochs=1, steps_per_epoch=3) as trainer:
        step, counts = trainer._process_function, []

        def counted_step(*arguments: Any) -> Any:
            with _Counter() as counter:
                output = step(*arguments)
            counts.append(counter)
            return output

        trainer._process_function = counted_step
        trainer.run()
    work, views = counts[-1].work, counts[-1].views
    each = f"{work}, and {views} views"
    yield Row("Tensor operations in a step", each, "", f"{work}", "under 1,000", work < 1000)


class _Counter(TorchDispatchMode):
    """A view only describes memory anew, and so is no work for a device."""

    work = views = 0

    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.views += function.is_view
        self.work += not function.is_view
        return function(*args, **(kwargs or {}))


def waiting(data: Path) -> Iterator[Row]:
    """The share of an epoch's steps that is not forward, backward or optimiser."""
    with chase_trainer(data, [], epochs=1) as trainer:
        working, ends = [], []
        step = trainer._process_function

        def timed_step(*arguments: Any) -> Any:
            began = time.perf_counter()
            output = step(*arguments)
            output["loss"].item()
            ends.append(time.perf_counter())
            working.append(ends[-1] - began)
            return output

        trainer._process_function = timed_step
        trainer.run()
    share = 1 - sum(working[1:]) / (ends[-1] - ends[0])
    each = f"{(ends[-1] - ends[0]) / (len(ends) - 1):.3g} s a step"
    yield Row(
        "A step's time in data and handlers", each, "", f"{share:.1%}", "under 10%", share < 0.1
    )


def _seconds_to_dice(
    data: Path, overlays: list[str], limit: float, **overrides: Any
) -> tuple[float, bool]:
    with chase_trainer(data, overlays, patience=None, **overrides) as trainer:
        marks: list[float] = []
        last_step = Events.ITERATION_COMPLETED(every=overrides["steps_per_epoch"])
        trainer.add_event_handler(
            Events.EPOCH_STARTED | last_step, lambda: marks.append(time.perf_counter())
        )

        def outcome() -> tuple[float, bool]:
            return sum(marks[1::2]) - sum(marks[::2]), trainer.training_state.history[-1][
                "dice"
            ] >= _DICE

        @trainer.on(Events.EPOCH_COMPLETED)
        def _stop_when_there() -> None:
            seconds, reached = outcome()
            if reached or seconds > limit:
                trainer.terminate()

        trainer.run()
        return outcome()


@contextmanager
def chase_trainer(data: Path, overlays: list[str], **overrides: Any) -> Iterator[Any]:
    files = [str(_CONFIGS / f"{name}.json") for name in ("train", *overlays)]
    with tempfile.TemporaryDirectory() as run, only_progress():
        workflow = ConfigWorkflow(files, dataset_dir=data, output_dir=Path(run), **overrides)
        workflow.initialize()
        yield workflow.trainer
