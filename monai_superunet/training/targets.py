"""A case's label, from its own grid to the one that the loss compares with the logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.prediction.pipeline import CaseReader
from monai_superunet.training.teacher import Teacher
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
        teacher: labels the cases that have no label. With "linear" it has a say in the others too.
    """

    read: CaseReader
    mode: str
    teacher: Teacher | None = None

    @property
    def _numbers(self) -> int:
        return len(self.read.scheme.names) + (self.read.scheme.ignore_index is not None)

    def prepare(self, case: dict[str, Any]) -> dict[str, torch.Tensor]:
        """A case as plain tensors on the network's grid, for augmentation."""
        read = self.read(case)
        image = read["image"]
        move = partial(regrid, affine=source_grid(image).affine, target=own_grid(image))
        classes: Any = read.get("label")
        taught = mistakes = None
        if self.teacher and (classes is None or (self.teacher.share and self.mode != "nearest")):
            taught, mistakes = self.teacher.probabilities(case)
        if self.mode == "nearest":
            classes = classes[None] if taught is None else LabelScheme.decide(taught[None], 0.5)
            label = move(classes, mode="nearest-exact").to(torch.uint8)
        else:
            label = self._shares(classes, taught, move)
            label = label if len(label) == 1 else _with_background(label[None])[0]
        # What misled the teacher is rare, and is what the student most needs to see.
        sought = label if mistakes is None else move(mistakes)
        points = foreground_points(sought, len(self.read.scheme.names))
        values = plain(image).float().contiguous()
        return {"image": values, "label": label, FOREGROUND: points, CONTENT: values[0] != 0}

    def _shares(self, classes: Any, taught: Any, move: Callable) -> torch.Tensor:
        """Each foreground class's share of a pixel, by the label, the teacher or both."""
        numbers = range(1, self._numbers) if classes is not None else ()
        own = [move(classes[None] == number) for number in numbers]
        if taught is None:
            return torch.cat(own)
        taught = move(taught)
        if len(taught) < self._numbers - 1:  # it ignores no pixel
            taught = torch.cat([taught, torch.zeros_like(taught[:1])])
        return torch.cat(own).lerp(taught, cast(Teacher, self.teacher).share) if own else taught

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
