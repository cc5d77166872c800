"""Training on a CUDA GPU, against the same network in a stock MONAI pipeline."""

import time
from collections.abc import Iterator
from copy import deepcopy
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedTrainer
from monai.losses import DiceCELoss

from benchmarks.timing import Row
from benchmarks.training import chase_trainer

_KEYS = ["image", "label"]
_WARM_UP, _STEPS = 30, 150
# As the plan sizes this recipe for a large GPU.
_BATCH, _WIDTH = 24, 32


def patches(data: Path) -> Iterator[Row]:
    """Patches a second, from prepared cases to the optimiser's step. Without a GPU, no row."""
    if not torch.cuda.is_available():
        return
    sizes: dict[str, Any] = {"batch_size": _BATCH, "network_def::width": _WIDTH}
    sizes["train::trainer::cuda_graph"] = True
    with chase_trainer(data, [], epochs=1, steps_per_epoch=_WARM_UP + _STEPS, **sizes) as trainer:
        stock = _stock_trainer(trainer)
        trainer.recorder.finish = lambda _: None
        ours = _patches_a_second(trainer)
    theirs = _patches_a_second(stock)
    rates, ratio = (f"{ours:.0f} a second", f"{theirs:.0f} a second"), ours / theirs
    yield Row("Training patches, against stock MONAI", *rates, f"{ratio:.3g}×", "5×", ratio >= 5)


def _stock_trainer(ours: Any) -> SupervisedTrainer:
    """Cached cases, MONAI's transforms in eight workers, mixed precision and AdamW."""
    cases = [
        {key: case[key].cpu() for key in _KEYS} for case in ours.data_loader.dataset.cases.kept
    ]
    augment = transforms.Compose(
        [
            transforms.RandSpatialCropd(_KEYS, 160),
            transforms.RandAffined(
                _KEYS, (96, 96), 0.9, rotate_range=3.14, scale_range=(0.15, 0.15), cache_grid=True
            ),
            transforms.RandFlipd(_KEYS, 0.5, 0),
            transforms.RandScaleIntensityd("image", 0.15, 1.0),
        ]
    )
    samples = Dataset(list(islice(cycle(cases), _BATCH * (_WARM_UP + _STEPS))), augment)
    network = deepcopy(ours.network).to(memory_format=torch.contiguous_format)
    return SupervisedTrainer(
        ours.state.device,
        1,
        DataLoader(samples, num_workers=8, batch_size=_BATCH, pin_memory=True),
        network,
        torch.optim.AdamW(network.parameters()),
        DiceCELoss(sigmoid=True),
        non_blocking=True,
        amp=True,
        decollate=False,
    )


def _patches_a_second(trainer: SupervisedTrainer) -> float:
    marks = []

    @trainer.on(Events.ITERATION_COMPLETED(once=[_WARM_UP, _WARM_UP + _STEPS]))
    def _mark() -> None:
        torch.cuda.synchronize()
        marks.append(time.perf_counter())

    trainer.run()
    return _BATCH * _STEPS / (marks[1] - marks[0])
