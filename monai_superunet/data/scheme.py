"""What a dataset's label files mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_superunet.data.labels import read_label
from monai_superunet.io.scan import Scan


@dataclass(frozen=True)
class LabelOptions:
    """What the user said of the labels, as typed after --classes, --background and --ignore."""

    classes: str | None = None
    background: str | None = None
    ignore: str | None = None


@dataclass(frozen=True)
class LabelScheme:
    """The classes of a dataset, and what stands for each in its files.

    Attributes:
        names: by class number, background first.
        values: what stands for each class in the files.
    """

    names: tuple[str, ...]
    values: tuple[int, ...]

    @classmethod
    def from_values(cls, names: Sequence[str], values: Sequence[int]) -> "LabelScheme":
        return cls(tuple(names), tuple(values))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "LabelScheme":
        return cls.from_values(stored["names"], stored["values"])

    def to_json(self) -> dict[str, Any]:
        return {"names": list(self.names), "values": list(self.values)}

    @property
    def out_channels(self) -> int:
        """The network's outputs: one logit for two classes, and otherwise one for each."""
        return 1 if len(self.names) == 2 else len(self.names)

    @property
    def ignore_index(self) -> int | None:
        """The number that `read` gives to ignored pixels: one past the last class, if any."""
        return None

    def read(self, label: Any, image: Scan | None = None) -> np.ndarray:
        """The class number of each pixel of a case's label, as uint8 in (x, y[, z]) order."""
        return read_label(label, self.values, image)

    def read_mask(self, path: str | Path, image: Scan | None = None) -> np.ndarray:
        """Likewise, of a mask that `predict` wrote with this scheme."""
        return read_label(path, self.values, image)

    @staticmethod
    def probabilities(logits: torch.Tensor) -> torch.Tensor:
        """Each foreground class's probability, from a batch of logits."""
        return logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(dim=1)[:, 1:]

    @staticmethod
    def decide(probabilities: torch.Tensor, threshold: float) -> torch.Tensor:
        """Each pixel's class number, from a batch of the foreground classes' probabilities."""
        if probabilities.shape[1] == 1:
            return (probabilities[:, 0] >= threshold).to(torch.uint8)
        best, index = probabilities.max(dim=1)
        # At 0.5 this is the likeliest class; a higher threshold favours the background.
        wins = best * (1 - threshold) >= (1 - probabilities.sum(dim=1)) * threshold
        return ((index + 1) * wins).to(torch.uint8)
