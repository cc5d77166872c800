"""The contract that every network here keeps."""

from collections.abc import Sequence

import torch
from monai.utils import ensure_tuple_rep
from torch import nn
from torch.nn import functional

Logits = torch.Tensor | list[torch.Tensor]


class SegmentationNetwork(nn.Module):
    """Maps a batch of images of any size to logits of the same size.

    Subclasses call `pad` before their encoder and `crop` on what they return.

    Args:
        spatial_dims: 2 or 3.
        in_channels: channels of the image.
        out_channels: channels of the logits.
        width: filters of the first level.
        stride: the factor by which the encoder shrinks the image, or one for each axis.
    """

    gains_from_openvino = True

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        width: int,
        stride: int | Sequence[int],
    ) -> None:
        super().__init__()
        if spatial_dims not in (2, 3):
            raise ValueError(f"spatial_dims must be 2 or 3, got {spatial_dims}.")
        counts = {"in_channels": in_channels, "out_channels": out_channels, "width": width}
        for name, count in counts.items():
            if count < 1:
                raise ValueError(f"{name} must be at least 1, got {count}.")
        self.spatial_dims = spatial_dims
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.strides = list(ensure_tuple_rep(stride, spatial_dims))

    def pad(self, image: torch.Tensor) -> torch.Tensor:
        """Repeat the far edges up to a multiple of the stride, and at least twice the stride."""
        padding: list[int] = []
        for axis in range(self.spatial_dims):
            size, stride = image.shape[-1 - axis], self.strides[-1 - axis]
            cells = (size + stride - 1) // stride
            # Normalisation needs two values at the coarsest level. This is max(cells, 2) in
            # arithmetic, which a traced graph keeps for every size. ONNX Runtime would rewrite
            # 1 // cells as if it were a fraction.
            cells = cells + 2 // (cells + 1)
            padding += [0, cells * stride - size]
        return functional.pad(image, padding, mode="replicate")

    def crop(self, logits: torch.Tensor, image: torch.Tensor) -> torch.Tensor:
        """Undo `pad`."""
        for axis in range(2, 2 + self.spatial_dims):
            logits = logits.narrow(axis, 0, image.shape[axis])
        return logits

    def supervised(self, outputs: list[torch.Tensor], image: torch.Tensor) -> Logits:
        """All of `outputs` in training mode, and otherwise the first."""
        cropped = [self.crop(logits, image) for logits in outputs]
        return cropped if self.training and len(cropped) > 1 else cropped[0]
