"""The stream of training samples. Each is fixed by its number, so a resumed run repeats none."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from monai_superunet.utils.console import progress_bar
from monai_superunet.utils.processes import process_count, rank

Item = dict[str, Any]
_CACHE_BYTES = 4 * 2**30


class SampleDataset(Dataset):
    """Maps a sample's number to an augmented sample, going through the cases in shuffled rounds.

    Args:
        data: the cases.
        prepare: the fixed transforms, whose results are kept in memory up to 4 GB.
        augment: the random transforms.
        seed: of the order and the augmentation.
        pool: make only this many distinct samples, and go through those in shuffled rounds.
    """

    def __init__(
        self,
        data: Sequence[Item],
        prepare: Callable[[Item], Item],
        augment: Sequence[Callable[[Item], Item]],
        seed: int = 0,
        pool: int | None = None,
    ) -> None:
        self.data = data
        self.prepare = prepare
        self.augment = augment
        self.seed = seed
        self.pool = pool
        # One generator for all: seeding it is far cheaper than making one for each transform.
        self.random = np.random.RandomState()
        for transform in augment:
            if isinstance(transform, Randomizable):
                transform.set_random_state(state=self.random)
        self.prepared: list[Item] = []
        room = _CACHE_BYTES
        with progress_bar() as bar:
            for case in bar.track(data, description="Preparing the data"):
                self.prepared.append(prepare(case))
                room -= sum(tensor.nbytes for tensor in self.prepared[-1].values())
                if room < 0:
                    break

    def __len__(self) -> int:
        return self.pool or len(self.data)

    def __getitem__(self, number: int) -> Item:
        if self.pool:
            number = self._shuffled(number, self.pool)
        index = self._shuffled(number, len(self.data))
        item = (
            self.prepared[index] if index < len(self.prepared) else self.prepare(self.data[index])
        )
        self.random.seed([self.seed, number])
        for transform in self.augment:
            item = transform(item)
        return {key: item[key].as_subclass(torch.Tensor) for key in ("image", "label")}

    def _shuffled(self, number: int, count: int) -> int:
        return int(_order(self.seed, number // count, count)[number % count])


class _Numbers(DistributedSampler):
    """This process's sample numbers for the epoch, which MONAI's trainer sets."""

    def __iter__(self) -> Iterator[int]:
        first = max(self.epoch - 1, 0) * self.total_size
        return (first + offset for offset in super().__iter__())


def sample_loader(
    dataset: SampleDataset, batch_size: int, steps: int, device: torch.device | str
) -> DataLoader:
    """`steps` batches an epoch for each process. Workers feed a GPU; a CPU has no spare cores."""
    numbers: Any = range(steps * batch_size * process_count())
    on_gpu = torch.device(device).type == "cuda"
    workers = min(8, max(1, torch.get_num_threads() - 1)) if on_gpu else 0
    return DataLoader(
        dataset,
        batch_size,
        sampler=_Numbers(numbers, process_count(), rank(), shuffle=False),
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=on_gpu,
        generator=torch.Generator(),
    )


@lru_cache(maxsize=8)
def _order(seed: int, cycle: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, cycle, count]).permutation(count)
