"""A case's label, from its own grid to the one that the loss compares with the logits."""

from dataclasses import dataclass
from typing import Any

import torch

from monai_superunet.prediction.pipeline import CaseReader
from monai_superunet.transforms.grids import own_grid, regrid, source_grid
from monai_superunet.transforms.patches import CONTENT, FOREGROUND, foreground_points
from monai_superunet.transforms.tensors import plain


@dataclass(frozen=True)
class LabelTargets:
    """The two forms of a label in training.

    Attributes:
        read: preprocesses a case, and reads its label's classes.
        mode: with "linear", augmentation sees each class's share of a pixel, which keeps thin
            structures. That is one channel for two classes, and otherwise one for each class,
            then one for any ignored pixels. With "nearest" it sees one channel of class numbers.
    """

    read: CaseReader
    mode: str

    @property
    def _numbers(self) -> int:
        return len(self.read.scheme.names) + (self.read.scheme.ignore_index is not None)

    def prepare(self, case: dict[str, Any]) -> dict[str, torch.Tensor]:
        """A case as plain tensors on the network's grid, for augmentation."""
        case = self.read(case)
        image, classes = case["image"], case["label"][None]
        affine, grid = source_grid(image).affine, own_grid(image)
        if self.mode == "nearest":
            label = regrid(classes, affine, grid, "nearest-exact").to(torch.uint8)
        else:
            shares = [regrid(classes == n, affine, grid) for n in range(1, self._numbers)]
            label = shares[0] if len(shares) == 1 else _with_background(torch.cat(shares)[None])[0]
        points = foreground_points(label, len(self.read.scheme.names))
        values = plain(image).float().contiguous()
        return {"image": values, "label": label, FOREGROUND: points, CONTENT: values[0] != 0}

    def for_loss(self, label: torch.Tensor) -> torch.Tensor:
        """A batch of augmented labels with the scheme's `out_channels`, and any ignored pixels."""
        if self.mode == "nearest":
            empty = label.new_zeros(
                len(label), self._numbers, *label.shape[2:], dtype=torch.float32
            )
            label = empty.scatter_(1, label.round().long(), 1)
        # Padding leaves every channel at zero, and is background.
        marked = label[:, 1 - self._numbers :].float()
        return marked if self.read.scheme.out_channels == 1 else _with_background(marked)


def _with_background(marked: torch.Tensor) -> torch.Tensor:
    return torch.cat([(1 - marked.sum(dim=1, keepdim=True)).clamp_min(0), marked], dim=1)
