"""The Ignite engine behind prediction, validation and evaluation."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ignite.engine import Events
from monai.data import Dataset
from monai.engines import Evaluator

from monai_superunet.errors import InputError, explain, listing
from monai_superunet.prediction.pipeline import Item, Model
from monai_superunet.utils.console import progress_bar
from monai_superunet.utils.processes import gather, own_share


class CaseEvaluator(Evaluator):
    """Segments one case at a time, while the next is read. Processes share the cases.

    A case that cannot be read does not stop the others: all such are reported at the end.
    Handlers find each segmented case in `state.output`, or None for one that failed.
    """

    def __init__(
        self, model: Model, dataset: Dataset, handlers: Sequence[Any] = (), task: str | None = None
    ) -> None:
        super().__init__(model.device, _ReadAhead(dataset), val_handlers=handlers, decollate=False)
        self.model = model
        self.network = model.network
        self.task = task
        self.problems: list[str] = []

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.problems = []
        bar = progress_bar()
        task = bar.add_task(self.task or "", total=self.state.epoch_length)
        advance = self.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.advance(task))
        with self.mode(self.network), advance:
            if not self.state.epoch_length:
                # MONAI would skip the handlers, and the other processes would wait for ever.
                self.fire_event(Events.STARTED)
                self.fire_event(Events.COMPLETED)
            elif self.task:
                with bar:
                    super().run(global_epoch)
            else:
                super().run(global_epoch)
        if problems := gather(self.problems):
            raise listing(f"{len(problems)} of the images could not be segmented:", problems)

    def _iteration(self, engine: Any, case: Any) -> Any:
        if isinstance(case, InputError):
            self.problems.append(str(case))
            return None
        return self.model.segment(case)


class _ReadAhead:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.indices = own_share(range(len(dataset)))

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Item | InputError]:
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self._read, self.indices[0])
            for index in self.indices[1:]:
                ready, coming = coming.result(), reader.submit(self._read, index)
                yield ready
            last = coming.result()
        yield last

    def _read(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except Exception as error:
            if message := explain(error):
                return InputError(message)
            raise
