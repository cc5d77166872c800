"""Saving and loading tensors, without ever running code from a file."""

import io
from pathlib import Path
from typing import Any

import torch
from torch import nn

from monai_superunet.errors import InputError
from monai_superunet.utils.storage import write_bytes


def save_tensors(path: Path, content: Any) -> None:
    # Through memory, since torch reports a full disk as an obscure internal error.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    write_bytes(path, buffer.getvalue())


def load_tensors(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # torch fails on a damaged file in many ways
            raise InputError(f"{path} is cut short, damaged or not a file of weights.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not hold a state dict.")
    return content


def load_weights(network: nn.Module, path: Path) -> None:
    """Fill every parameter of `network` from `path`, or refuse the file."""
    try:
        network.load_state_dict(load_tensors(path), strict=True)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:160]
        raise InputError(f"{path} does not fit the network in the config: {detail}") from None
    if not is_finite(network):
        raise InputError(f"{path} holds weights that are NaN or infinite.")


def copied_weights(network: nn.Module) -> dict[str, torch.Tensor]:
    """A copy of `network`'s state dict, on the CPU and in the usual layout."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in network.state_dict().items()
    }


def blended(
    weights: dict[str, torch.Tensor], other: dict[str, torch.Tensor], share: float
) -> dict[str, torch.Tensor]:
    """A weighted mean of two state dicts, of which `other` has `share`."""
    return {name: (1 - share) * weights[name] + share * other[name] for name in weights}


def is_finite(network: nn.Module) -> bool:
    return all(tensor.isfinite().all() for tensor in network.state_dict().values())
