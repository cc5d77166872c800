"""An image's texture, and what a network's layers make of it, as about a thousand numbers.

They come from a pass of their own, in torch, over a small copy of the network's input. So they
are the same whichever runtime, windows or mirrors made the mask, and any network will do.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional

_SIDES = {2: 128, 3: 32}
_LAYERS = 12
_CHANNELS = 48
_KINDS = (nn.Conv2d, nn.Conv3d, nn.Linear)


@dataclass(frozen=True)
class FeatureProbe:
    """The size of the copy, and the names of the layers that are read."""

    size: Sequence[int]
    layers: Sequence[str]

    @classmethod
    def choose(
        cls, network: nn.Module, image: torch.Tensor, window: Sequence[int] | None = None
    ) -> "FeatureProbe":
        """Layers spread from input to output, as far as the network shows any.

        Args:
            network: in evaluation mode.
            image: an input, (channels, x, y[, z]).
            window: a size that the network takes, in case it takes no other.
        """
        dims = image.dim() - 1
        names = [name for name, layer in network.named_modules() if isinstance(layer, _KINDS)]
        # Most networks take any multiple of 32.
        side = min(_SIDES[dims], 32 * math.ceil(max(image.shape[1:]) / 32))
        for size in filter(None, ([side] * dims, [2 * side] * dims, window)):
            try:
                found = list(_read(network, _shrunk(image, size), names))
            except Exception:  # a network refuses a size in its own way
                continue
            picks = np.unique(np.linspace(0, len(found) - 1, _LAYERS).round().astype(int))
            return cls(list(size), [found[pick] for pick in picks if found])
        return cls([side] * dims, [])

    def __call__(self, network: nn.Module, image: torch.Tensor) -> list[np.ndarray]:
        """The image's texture, then each layer's means and log deviations by channel."""
        batch = _shrunk(image, self.size)
        texture = _texture(batch)  # first, since a network may alter its input
        found = _read(network, batch, self.layers) if self.layers else {}
        return [texture, *(found[name] for name in self.layers)]


def _shrunk(image: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    batch = image.as_subclass(torch.Tensor)[None].float()
    if batch.dim() == 4:
        return functional.interpolate(batch, list(size), mode="bilinear", antialias=True)
    smaller = list(map(min, size, batch.shape[2:]))
    batch = functional.interpolate(batch, smaller, mode="area")
    return functional.interpolate(batch, list(size), mode="trilinear")


def _texture(batch: torch.Tensor) -> np.ndarray:
    """The mean of the brightness and of each hue, and how much they vary at each scale."""
    axes, grey = [0, *range(2, batch.dim())], batch.mean(dim=1, keepdim=True)
    level = torch.cat([grey, (batch - grey)[:, :-1]], dim=1)[:, :8]
    mode = "bilinear" if batch.dim() == 4 else "trilinear"
    parts = [level.mean(axes)]
    while min(level.shape[2:]) >= 4:
        coarse = functional.interpolate(level, scale_factor=0.5, mode="area")
        detail = level - functional.interpolate(coarse, level.shape[2:], mode=mode)
        parts += [(size + 1e-3).log() for size in (detail.abs().mean(axes), detail.std(axes))]
        level = coarse
    return torch.cat(parts).cpu().numpy()


def _read(network: nn.Module, batch: torch.Tensor, names: Iterable[str]) -> dict[str, np.ndarray]:
    """In the order in which the layers ran. Those that give one value a channel are left out."""
    found: dict[str, np.ndarray] = {}
    thread = threading.get_ident()

    def record(name: str, layer: nn.Module, _: object, output: torch.Tensor) -> None:
        # A server may be running the same network on another image.
        if threading.get_ident() != thread or name in found:
            return
        maps = output.movedim(-1 if isinstance(layer, nn.Linear) else 1, 0)
        maps = maps[:: math.ceil(len(maps) / _CHANNELS)].float()
        if (maps := maps.reshape(len(maps), -1)).shape[1] > 1:
            mean = maps.mean(dim=1)
            deviation = (maps - mean[:, None]).square_().mean(dim=1).sqrt()
            found[name] = torch.cat([mean, (deviation + 1e-3).log()]).cpu().numpy()

    with ExitStack() as hooks, torch.no_grad():
        for name in names:
            layer = network.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        network(batch.to(next(network.parameters(), batch).device))
    return found
