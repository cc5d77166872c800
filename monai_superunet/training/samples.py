"""The stream of training samples. Each is fixed by its number, so a resumed run repeats none."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import Compose, Randomizable
from torch.utils.data import DataLoader, DistributedSampler

from monai_superunet.transforms.patches import FOREGROUND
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

    def _transform(self, index: int) -> Item:
        return self.kept[index] if index < len(self.kept) else self.prepare(self.data[index])


class SampleDataset(Dataset):
    """Maps a sample's number to an augmented sample, going through the cases in shuffled rounds.

    A transform such as MONAI's `RandCropByPosNegLabeld` makes a list of samples from one.

    Args:
        cases: each with a plain `image` and `label`.
        augmentation: the random transforms.
        finish_label: brings an augmented label to the form that the loss takes.
        seed: of the order and the augmentation.
        pool: make only this many distinct samples, and go through those in shuffled rounds.
    """

    def __init__(
        self,
        cases: Any,
        augmentation: Sequence[Step] | Step,
        finish_label: Callable[[torch.Tensor], torch.Tensor],
        seed: int = 0,
        pool: int | None = None,
    ) -> None:
        super().__init__(getattr(cases, "data", cases))
        self.cases = cases
        self.augmentation = [augmentation] if callable(augmentation) else augmentation
        self.finish_label = finish_label
        self.seed = seed
        self.pool = pool
        # One generator for all: seeding it is far cheaper than making one for each transform.
        self.random = np.random.RandomState()
        for transform in self.augmentation:
            if isinstance(transform, Randomizable):
                transform.set_random_state(state=self.random)

    def __len__(self) -> int:
        return self.pool or len(self.data)

    def _transform(self, number: int) -> Item | list[Item]:
        if self.pool:
            number = self._shuffled(number, self.pool)
        case = self.cases[self._shuffled(number, len(self.data))]
        items = [case]
        self.random.seed([self.seed, number])
        for transform in self.augmentation:
            if isinstance(transform, Compose):  # it gives each of its transforms a generator
                transform.set_random_state(state=self.random)
            items = [made for item in items for made in _applied(transform, item, case)]
        samples = [
            {"image": plain(item["image"]), "label": self.finish_label(plain(item["label"]))}
            for item in items
        ]
        return samples if len(samples) > 1 else samples[0]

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
    """`steps` batches an epoch for each process. Workers feed a GPU; a CPU has no spare cores."""
    numbers: Any = range(steps * batch_size * process_count())
    on_gpu = device.type == "cuda"
    workers = min(8, max(1, torch.get_num_threads() - 1)) if on_gpu else 0
    return DataLoader(
        dataset,
        batch_size,
        sampler=_Numbers(numbers, process_count(), rank(), shuffle=False),
        num_workers=workers,
        collate_fn=_collated,
        persistent_workers=workers > 0,
        pin_memory=on_gpu,
        generator=torch.Generator(),
    )


def _applied(transform: Step, item: Item, case: Item) -> list[Item]:
    home = type(transform).__module__
    if not home.startswith("monai_superunet."):  # it may move the label from under its points
        item = {key: value for key, value in item.items() if key != FOREGROUND}
    if not home.startswith(("monai_superunet.", "monai.transforms.croppad")):
        # Some of MONAI's transforms work in place, and must not change the prepared case.
        item |= {key: item[key].clone() for key in _KEYS if _shares_memory(item[key], case[key])}
    made = transform(item)
    return made if isinstance(made, list) else [made]


def _shares_memory(one: Any, other: torch.Tensor) -> bool:
    return plain(one).untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def _collated(batch: list[Any]) -> Item:
    samples = [one for some in batch for one in (some if isinstance(some, list) else [some])]
    return torch.utils.data.default_collate(samples)


@lru_cache(maxsize=8)
def _order(seed: int, cycle: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, cycle, count]).permutation(count)
