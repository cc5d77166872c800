"""The stream of training samples. A batch is fixed by its place, so resuming repeats none."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import Compose, Randomizable
from torch.utils.data import DataLoader, DistributedSampler

from monai_superunet.transforms.patches import CONTENT, FOREGROUND
from monai_superunet.transforms.tensors import plain
from monai_superunet.utils.console import progress_bar
from monai_superunet.utils.processes import process_count, rank

Item = dict[str, Any]
Step = Callable[[Item], Any]
_KEYS = ("image", "label")


class PreparedCases(Dataset):
    """Cases after their fixed transforms. Those that fit in `room` bytes are prepared only once."""

    def __init__(self, data: Sequence[Item], prepare: Step, room: int = 4 * 2**30) -> None:
        super().__init__(data)
        self.prepare = prepare
        self.kept: list[Item] = []
        with progress_bar() as bar:
            for case in bar.track(data, description="Preparing the data"):
                self.kept.append(prepare(case))
                room -= sum(getattr(value, "nbytes", 0) for value in self.kept[-1].values())
                if room < 0:
                    break

    def keep_on(self, device: torch.device, room: int) -> bool:
        """Move the images and labels to `device`, if all of them fit in `room` bytes there."""
        size = sum(item[key].nbytes for item in self.kept for key in _KEYS)
        if fits := len(self.kept) == len(self.data) and size <= room:
            self.kept = [item | {key: item[key].to(device) for key in _KEYS} for item in self.kept]
        return fits

    def _transform(self, index: int) -> Item:
        return self.kept[index] if index < len(self.kept) else self.prepare(self.data[index])


class SampleDataset(Dataset):
    """Maps a sample's number to an augmented sample, going through the cases in shuffled rounds.

    A transform that has `on_batch` takes a batch's samples together. One such as
    MONAI's `RandCropByPosNegLabeld` makes a list of samples from one.

    Args:
        cases: each with a plain `image` and `label`.
        augmentation: the random transforms.
        finish_label: brings a batch of augmented labels to the form that the loss takes.
        seed: of the order and the augmentation.
        pool: make only this many distinct samples, and go through those in shuffled rounds.
        turns: the cases in a round, by their numbers; by default each one once.
    """

    def __init__(
        self,
        cases: Any,
        augmentation: Sequence[Step] | Step,
        finish_label: Callable[[torch.Tensor], torch.Tensor],
        seed: int = 0,
        pool: int | None = None,
        turns: Sequence[int] | None = None,
    ) -> None:
        super().__init__(getattr(cases, "data", cases))
        self.cases = cases
        self.augmentation = [augmentation] if callable(augmentation) else augmentation
        self.finish_label = finish_label
        self.seed = seed
        self.pool = pool
        self.turns = turns or range(len(self.data))
        # One generator for all: seeding it is far cheaper than making one for each transform.
        self.random = np.random.RandomState()
        for transform in self.augmentation:
            if isinstance(transform, Randomizable):
                transform.set_random_state(state=self.random)

    def __len__(self) -> int:
        return self.pool or len(self.data)

    @property
    def runs_on_any_device(self) -> bool:
        return all(hasattr(transform, "on_batch") for transform in self.augmentation)

    def __getitems__(self, numbers: Sequence[int]) -> Item:
        """The batch of those samples. Torch's `DataLoader` asks for it by this name."""
        if self.pool:  # a sample is then the same in whichever batch it comes
            parts = [self._augmented([self._shuffled(number, self.pool)]) for number in numbers]
        else:
            parts = [self._augmented(numbers)]
        image, label = (
            torch.stack([plain(item[key]) for part in parts for item in part]) for key in _KEYS
        )
        return {"image": image, "label": self.finish_label(label)}

    def _transform(self, number: int) -> Item | list[Item]:
        batch = self.__getitems__([number])
        samples = [
            dict(zip(_KEYS, pair, strict=True)) for pair in zip(*batch.values(), strict=True)
        ]
        return samples if len(samples) > 1 else samples[0]

    def _augmented(self, numbers: Sequence[int]) -> list[Item]:
        items = [self.cases[self.turns[self._shuffled(n, len(self.turns))]] for n in numbers]
        prepared = {_storage(item[key]) for item in items for key in _KEYS}
        self.random.seed([self.seed, numbers[0]])
        for transform in self.augmentation:
            if isinstance(transform, Compose):  # it gives each of its transforms a generator
                transform.set_random_state(state=self.random)
            if hasattr(transform, "on_batch"):
                items = transform.on_batch(items)
            else:
                items = [made for item in items for made in _applied(transform, item, prepared)]
        return items

    def _shuffled(self, number: int, count: int) -> int:
        return int(_order(self.seed, number // count, count)[number % count])


class _Numbers(DistributedSampler):
    """This process's sample numbers for the epoch, which MONAI's trainer sets."""

    def __iter__(self) -> Iterator[int]:
        first = max(self.epoch - 1, 0) * self.total_size
        return (first + offset for offset in super().__iter__())


def sample_loader(
    dataset: SampleDataset, batch_size: int, steps: int, device: torch.device
) -> DataLoader:
    """`steps` batches an epoch for each process.

    Where it can, a GPU holds the cases and augments them itself. Otherwise workers feed it. A CPU
    has no cores to spare for workers.
    """
    numbers: Any = range(steps * batch_size * process_count())
    fed = device.type == "cuda" and not (
        dataset.runs_on_any_device
        and dataset.cases.keep_on(device, torch.cuda.mem_get_info(device)[0] // 3)
    )
    workers = min(8, max(1, torch.get_num_threads() - 1)) if fed else 0
    return DataLoader(
        dataset,
        batch_size,
        sampler=_Numbers(numbers, process_count(), rank(), shuffle=False),
        num_workers=workers,
        collate_fn=dict,
        persistent_workers=workers > 0,
        pin_memory=fed,
        generator=torch.Generator(),
    )


def _applied(transform: Step, item: Item, prepared: set[int]) -> list[Item]:
    home = type(transform).__module__
    if not home.startswith("monai_superunet."):  # it may move the label from under its points
        item = {key: value for key, value in item.items() if key not in (FOREGROUND, CONTENT)}
    if not home.startswith(("monai_superunet.", "monai.transforms.croppad")):
        # Some of MONAI's transforms work in place, and must not change the prepared case.
        item |= {key: item[key].clone() for key in _KEYS if _storage(item[key]) in prepared}
    made = transform(item)
    return made if isinstance(made, list) else [made]


def _storage(values: Any) -> int:
    return plain(values).untyped_storage().data_ptr()


@lru_cache(maxsize=8)
def _order(seed: int, cycle: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, cycle, count]).permutation(count)
