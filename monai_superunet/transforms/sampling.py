"""Resizing, cropping and padding batches of (channels, x, y[, z]), in a form that exports to ONNX.

A box is a tensor of its starts and then its ends. Nothing here branches on the data.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch.nn import functional


def resize(image: torch.Tensor, size: Sequence[int], mode: str = "linear") -> torch.Tensor:
    """`image` as floats, at `size`. Shrinking a picture averages, so thin lines survive."""
    if mode == "linear":
        mode = "bilinear" if image.dim() == 4 else "trilinear"
    if torch.compiler.is_exporting():
        return functional.interpolate(
            image.float(), list(size), mode=mode, antialias=mode == "bilinear"
        )
    shrinks = any(new < old for new, old in zip(size, image.shape[2:], strict=True))
    resample = partial(functional.interpolate, mode=mode, antialias=shrinks and mode == "bilinear")
    if list(image.shape[2:]) == list(size):
        return image.float()
    if mode == "bilinear" and 1 in size:
        # With anti-aliasing, torch 2.13 repeats the first value down a result one pixel wide.
        return functional.adaptive_avg_pool2d(resize(image, [max(n, 2) for n in size]), list(size))  # type: ignore[arg-type]
    if image.dim() == 5 or image.is_contiguous():
        return resample(image.float(), list(size))
    # A picture lies in memory row by row, and resampling in that order is much faster.
    rows = image.transpose(2, 3).to(torch.float32, memory_format=torch.contiguous_format)
    return resample(rows, list(size)[::-1]).transpose(2, 3).contiguous()


def crop(image: torch.Tensor, box: torch.Tensor) -> torch.Tensor:
    axes = image.dim() - 2
    starts, sides = _sizes(box[:axes], 0), _sizes(box[axes:] - box[:axes], _least_side())
    for axis, (start, side) in enumerate(zip(starts, sides, strict=True), start=2):
        if torch.compiler.is_exporting():  # it cannot work out the length of a slice
            image = image.index_select(axis, torch.arange(side) + start)
        else:
            image = image.narrow(axis, start, side)
    return image


def paste(
    values: torch.Tensor,
    box: torch.Tensor,
    size: torch.Tensor,
    mode: str = "linear",
    fill: float = 0.0,
) -> torch.Tensor:
    """`values` stretched over `box`, in an image of `size` that is otherwise `fill`."""
    axes = values.dim() - 2
    values = resize(values, rounded(box[axes:] - box[:axes]), mode)
    margins = _sizes(torch.stack([box[:axes], size - box[axes:]], dim=1).flip(0).flatten(), 0)
    if not torch.compiler.is_exporting() and not any(margins):
        return values  # padding would copy it
    return functional.pad(values, margins, value=fill)


def size_of(image: torch.Tensor) -> torch.Tensor:
    return torch.stack([torch.full((), side, device=image.device) for side in image.shape[2:]])


def whole_box(image: torch.Tensor) -> torch.Tensor:
    size = size_of(image)
    return torch.cat([size * 0, size])


def rounded(sides: torch.Tensor) -> list[int]:
    return _sizes((sides + 0.5).long().clamp_min(1), _least_side())


def _least_side() -> int:
    # The exporter treats a side of 1 as a case apart. The graph that it writes does not.
    return 2 if torch.compiler.is_exporting() else 1


def _sizes(values: torch.Tensor, least: int) -> list[int]:
    sizes = values.tolist()
    for size in sizes:
        torch._check(size >= least)  # tells the exporter what it cannot work out
    return sizes
