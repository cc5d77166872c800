"""Finds the logits in whatever a network returns."""

from collections.abc import Mapping
from typing import Any

import torch


def all_outputs(returned: Any, dims: int) -> list[torch.Tensor]:
    """Every batch of logits with `dims` dimensions, the main one first.

    Side outputs come as a list, a dictionary, or stacked along the second axis as in `DynUNet`.
    """
    if isinstance(returned, torch.Tensor):
        return list(returned.unbind(1)) if returned.dim() > dims else [returned]
    parts = returned.values() if isinstance(returned, Mapping) else returned
    return [part for part in parts if isinstance(part, torch.Tensor) and part.dim() == dims]


def main_output(returned: Any) -> torch.Tensor:
    """The logits of a network in evaluation mode, where some still return their side outputs."""
    if isinstance(returned, torch.Tensor):
        return returned
    return next(iter(returned.values() if isinstance(returned, Mapping) else returned))
