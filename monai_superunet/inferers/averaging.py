"""Averaging logits over mirror images and over networks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import torch
from torch import nn

Mirrors = list[list[int]]


class NetworkEnsemble(nn.Module):
    """Several networks that take the same input; their logits are averaged."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return mean_of(member(image) for member in self.members)


def mirrors_along(axes: Sequence[int]) -> Mirrors:
    """The dimensions of a batch that each pass reverses. The first pass reverses none."""
    dims = [axis + 2 for axis in axes]
    return [list(some) for count in range(len(dims) + 1) for some in combinations(dims, count)]


def mirrored(batches: Iterable[torch.Tensor], mirrors: Mirrors) -> Iterator[torch.Tensor]:
    """Each of `batches` in its own mirror. Doing it twice gives them back."""
    for dims, batch in zip(mirrors, batches, strict=False):
        yield batch.flip(dims) if dims else batch


def mean_of(batches: Iterable[torch.Tensor]) -> torch.Tensor:
    """The mean, with only one of `batches` in memory beside the sum."""
    remaining = iter(batches)
    total, count = next(remaining), 1
    for batch in remaining:
        total, count = total + batch, count + 1
    return total / count if count > 1 else total
