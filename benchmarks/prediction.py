"""Prediction against stock MONAI and nnU-Net's network, and the command's start."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import torch
from monai.inferers import SlidingWindowInferer

from benchmarks.timing import Row, in_turn, python, ratio_row, superunet
from monai_superunet.data.layouts import find_cases
from monai_superunet.networks import create_network
from monai_superunet.workflows.segmenter import Segmenter


def predict(data: Path) -> Iterator[Row]:
    photographs = cycle(case.image for case in find_cases(data, "chase_db1"))
    segmenter = Segmenter("chase_db1")
    device = segmenter.device
    prepared = segmenter.preprocessing({"image": next(photographs)})["image"][None].to(device)
    windows = SlidingWindowInferer((48, 48), 32, overlap=0.25, mode="gaussian")
    nnunet = create_network("dynunet", 2, 3, 2, levels=8).to(device).eval()
    window = torch.randn(1, 3, 640, 640, device=device)

    def ours() -> None:
        segmenter(next(photographs))

    def stock() -> None:
        torch.as_tensor(windows(prepared, segmenter.network)).cpu()

    def mirrored() -> None:
        for axes in ([], [2], [3], [2, 3]):
            nnunet(window.flip(axes)).cpu()

    with torch.no_grad():
        yield ratio_row("File to mask, against 48×48 windows", in_turn(28, ours, stock), 4)
        yield ratio_row("File to mask, against nnU-Net's network", in_turn(2, ours, mirrored), 15)


def start(_: Path) -> Iterator[Row]:
    seconds = in_turn(5, lambda: superunet("--help"), lambda: python("-c", "import torch"))
    yield ratio_row("superunet --help, against importing torch", seconds, 1)
