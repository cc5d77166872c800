"""Another bundle, whose probabilities a run learns from."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.prediction.pipeline import Item, Model

_ANY = LabelScheme.from_values(("background", "marked"), (0, 1))
_LABELLED_PER_TAUGHT = 1.5


@dataclass(frozen=True)
class Teacher:
    """Labels cases with a model.

    Attributes:
        threshold: its bundle's. Its probabilities are shifted so that this comes to lie at 0.5.
        share: its weight beside the label, in a case that has one.
    """

    model: Model
    threshold: float
    share: float

    def probabilities(self, case: Item) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Of each foreground class on the image's own grid, and 0 on the case's `known_background`.

        With them come the pixels that it took for foreground there, if the case has any such mask.
        """
        result = self.model.segment(self.model.read({"image": case["image"]}))
        chances = torch.from_numpy(np.asarray(result["probabilities"]))
        background = (1 - chances.sum(dim=0)).clamp_min(0)
        chances = chances / (
            chances.sum(dim=0) + background * self.threshold / (1 - self.threshold)
        )
        masks = [_ANY.read(mask, result["scan"]) for mask in case.get("known_background", ())]
        if not masks:
            return chances, None
        known = torch.from_numpy(np.any(masks, axis=0))
        return chances * ~known, known & (chances.sum(dim=0, keepdim=True) > 0.25)


def turns(labelled: int, taught: int) -> list[int]:
    """A round of cases, in which the labelled ones come often enough to stay the greater part."""
    repeats = max(1, math.ceil(_LABELLED_PER_TAUGHT * taught / labelled))
    return [*range(labelled)] * repeats + [*range(labelled, labelled + taught)]
