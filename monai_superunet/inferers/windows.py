"""The inferer of every bundle."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import torch
from monai.inferers import SlidingWindowInferer
from torch import nn

from monai_superunet.inferers.runtime import Forward, accelerated


class NetworkEnsemble(nn.Module):
    """Several networks that take the same input; their logits are averaged."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return torch.stack([member(image) for member in self.members]).mean(dim=0)


class WindowInferer(SlidingWindowInferer):
    """MONAI's sliding window, with as little repeated work as it can and the fastest runtime.

    Args:
        roi_size: the largest window. An image that fits goes through in one piece, and a larger
            one is cut into the fewest equal windows.
        sw_batch_size: windows at a time.
        overlap: share of a window that its neighbour covers.
        fixed: always use windows of exactly `roi_size`, as a network trained on small patches
            may need.
        mirror: average over every mirror image along `mirror_axes`; each axis doubles the passes.
        mirror_axes: the spatial axes that training mirrored. Along any other, the network would
            swap left and right or front and back. By default a picture's two, and no volume's.
        accelerate: use ONNX Runtime on a CPU and mixed precision on a GPU.
    """

    def __init__(
        self,
        roi_size: Sequence[int],
        sw_batch_size: int = 1,
        overlap: float = 0.125,
        *,
        fixed: bool = False,
        mirror: bool = False,
        mirror_axes: Sequence[int] | None = None,
        accelerate: bool = True,
    ) -> None:
        super().__init__(roi_size, sw_batch_size, overlap, "gaussian", padding_mode="replicate")
        self.largest = list(roi_size)
        self.share = overlap
        self.fixed = fixed
        self.mirror = mirror
        usual = (0, 1) if len(roi_size) == 2 else ()
        self.mirror_axes = usual if mirror_axes is None else mirror_axes
        self.accelerate = accelerate

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        inputs = inputs.as_subclass(torch.Tensor)
        members = network.members if isinstance(network, NetworkEnsemble) else [network]
        forwards = [
            accelerated(member, inputs) if self.accelerate else member for member in members
        ]
        mirrors = self.mirrors()
        passes = (self._mirrored(inputs, forward, some) for forward in forwards for some in mirrors)
        total = next(passes)
        count = len(forwards) * len(mirrors)
        return total if count == 1 else sum(passes, total) / count

    def mirrors(self) -> list[list[int]]:
        """The dimensions of a batch that each pass reverses. The first pass reverses none."""
        axes = [axis + 2 for axis in self.mirror_axes] if self.mirror else []
        return [list(some) for n in range(len(axes) + 1) for some in combinations(axes, n)]

    def _mirrored(self, inputs: torch.Tensor, forward: Forward, axes: list[int]) -> torch.Tensor:
        if axes:
            return self._stitched(inputs.flip(axes), forward).flip(axes)
        return self._stitched(inputs, forward)

    def _stitched(self, inputs: torch.Tensor, forward: Forward) -> torch.Tensor:
        size = list(inputs.shape[2:])
        window = self.largest if self.fixed else list(map(self._fitted, size, self.largest))
        if window == size:
            return forward(inputs)
        # A copy, since servers call one inferer from several threads.
        stitcher = SlidingWindowInferer(
            window, self.sw_batch_size, self.share, self.mode, padding_mode=self.padding_mode
        )
        return torch.as_tensor(stitcher(inputs, forward))

    def _fitted(self, side: int, largest: int) -> int:
        if side <= largest:
            return side
        count = math.ceil((side / largest - self.share) / (1 - self.share))
        # The margin keeps MONAI's rounding of the step from adding a window.
        return math.ceil(side / (count * (1 - self.share) + self.share)) + 1
