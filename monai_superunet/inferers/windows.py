"""The inferer of every bundle."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import torch
from monai.inferers import SlidingWindowInferer

from monai_superunet.inferers.averaging import (
    Mirrors,
    NetworkEnsemble,
    mean_of,
    mirrored,
    mirrors_along,
)
from monai_superunet.inferers.runtime import Forward, Runtime
from monai_superunet.networks import SegmentationNetwork
from monai_superunet.networks.outputs import main_output
from monai_superunet.transforms.tensors import like, plain

_PATCH_OVERLAP = 0.25
_PIXELS_AT_A_TIME = 150_000
_MANY_CLASSES, _MOST_LOGITS = 20, 2**24


class WindowInferer(SlidingWindowInferer):
    """MONAI's sliding window, with as little repeated work as it can and the fastest runtime.

    The logits carry the input's metadata. Keep one inferer for many images: it holds the runtime
    that it has built for each network, and builds it again when the weights change.

    Args:
        roi_size: the largest window. An image that fits goes through in one piece, and a larger
            one is cut into the fewest equal windows. With over 20 classes, a volume's are smaller.
        sw_batch_size: windows at a time.
        overlap: share of a window that its neighbour covers.
        fixed: always use windows of exactly `roi_size`, as a network trained on small patches
            may need.
        patch_size: the size that the network was trained at. A network from outside this package
            gets windows of exactly this size, since it may take no other.
        mirror: average over every mirror image along `mirror_axes`; each axis doubles the passes.
        mirror_axes: the spatial axes that training mirrored. Along any other, the network would
            swap left and right or front and back. By default a picture's two, and no volume's.
        accelerate: use OpenVINO on a CPU and mixed precision on a GPU. A warning is logged
            for a network that has to run in plain PyTorch instead. A network in evaluation
            mode then gets no gradients, unless the input requires them.
    """

    def __init__(
        self,
        roi_size: Sequence[int],
        sw_batch_size: int = 1,
        overlap: float = 0.125,
        *,
        fixed: bool = False,
        patch_size: Sequence[int] | None = None,
        mirror: bool = False,
        mirror_axes: Sequence[int] | None = None,
        accelerate: bool = True,
    ) -> None:
        super().__init__(roi_size, sw_batch_size, overlap, "gaussian", padding_mode="replicate")
        self.largest = list(roi_size)
        self.share = overlap
        self.fixed = fixed
        self.patch_size = patch_size
        self.mirror = mirror
        usual = (0, 1) if len(roi_size) == 2 else ()
        self.mirror_axes = usual if mirror_axes is None else mirror_axes
        self.accelerate = accelerate
        self.runtime = Runtime()

    def __call__(
        self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> torch.Tensor:
        members = network.members if isinstance(network, NetworkEnsemble) else [network]
        learns = getattr(network, "training", True) or inputs.requires_grad or not self.accelerate
        with torch.set_grad_enabled(learns and torch.is_grad_enabled()):
            logits = mean_of(self._logits(plain(inputs), member) for member in members)
        return like(logits, inputs)

    def mirrors(self) -> Mirrors:
        return mirrors_along(self.mirror_axes if self.mirror else ())

    def _logits(self, inputs: torch.Tensor, network: Callable[..., Any]) -> torch.Tensor:
        run = self.runtime.forward_of(network, inputs) if self.accelerate else network
        stitch = self._stitcher(list(inputs.shape[2:]), network, lambda x: main_output(run(x)))
        mirrors = self.mirrors()
        return mean_of(mirrored(map(stitch, mirrored(repeat(inputs), mirrors)), mirrors))

    def _stitcher(self, size: list[int], network: Any, forward: Forward) -> Callable[..., Any]:
        count, overlap = self.sw_batch_size, self.share
        if self.fixed:
            window = self.largest
        elif self.patch_size and not isinstance(network, SegmentationNetwork):
            window, overlap = list(self.patch_size), max(overlap, _PATCH_OVERLAP)
            count = max(count, _PIXELS_AT_A_TIME // math.prod(window))
        else:
            window = list(map(self._fitted, size, self._largest_for(network)))
        if window == size:
            return forward
        # A copy, since servers call one inferer from several threads.
        windows = SlidingWindowInferer(
            window, count, overlap, self.mode, padding_mode=self.padding_mode
        )
        return partial(windows, network=forward)

    def _largest_for(self, network: Any) -> list[int]:
        """A runtime holds a window's logits several times over, so many classes get small ones."""
        classes = getattr(network, "out_channels", 1)
        if len(self.largest) == 2 or classes <= _MANY_CLASSES:
            return self.largest
        return [min(side, int((_MOST_LOGITS / classes) ** (1 / 3))) for side in self.largest]

    def _fitted(self, side: int, largest: int) -> int:
        if side <= largest:
            return side
        count = math.ceil((side / largest - self.share) / (1 - self.share))
        # The margin keeps MONAI's rounding of the step from adding a window.
        return math.ceil(side / (count * (1 - self.share) + self.share)) + 1
