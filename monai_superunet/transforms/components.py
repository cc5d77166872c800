"""Removes a mask's small or extra connected components."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform

from monai_superunet.errors import InputError
from monai_superunet.transforms.tensors import Item, like, plain
from monai_superunet.utils.runs import join_runs, runs_of

# In an item: the largest component that was removed, as a share of its class's largest.
REMOVED = "largest_removed"


class RemoveComponentsd(MapTransform):
    """Removes each component that is smaller than a share of the largest one of its class.

    Unlike MONAI's `KeepLargestConnectedComponentd`, it takes all the classes in one pass.

    Args:
        keys: of masks with one channel of class numbers.
        least_share: for all foreground classes, or for each. 0 keeps every component, and 1 only
            the largest. None keeps all too, and asks a training run to choose on validation.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        least_share: float | Sequence[float] | None,
        *,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.least_share = least_share

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        if self.least_share is None or not np.any(self.least_share):
            return item
        for key in self.key_iterator(item):
            mask = plain(item[key])[0].numpy(force=True)
            components = Components(mask)
            removed = components.smaller_than(self.least_share)
            item[REMOVED] = float(components.shares[removed].max(initial=0))
            item[key] = like(torch.from_numpy(components.without(removed))[None], item[key])
        return item


class Components:
    """A mask's connected components. Pixels of one class join even at a corner.

    Attributes:
        classes: each component's class number.
        sizes: each one's pixel count.
        shares: each one's size over that of its class's largest.
    """

    def __init__(self, mask: np.ndarray) -> None:
        self._order = np.argsort(np.abs(mask.strides))[::-1]
        self._mask = mask.transpose(self._order)
        first, last, values = runs_of(self._mask)
        self._lengths = last[:, -1] - first[:, -1] + 1
        shape = np.array(self._mask.shape)
        self._component = join_runs(first, last, values, shape) if len(values) else first[:, 0]
        self.sizes = np.bincount(self._component, self._lengths)
        self.classes = np.zeros(len(self.sizes), int)
        self.classes[self._component] = values
        largest = np.zeros(self.classes.max(initial=0) + 1)
        np.maximum.at(largest, self.classes, self.sizes)
        self.shares = self.sizes / largest[self.classes]

    def smaller_than(self, least_share: float | Sequence[float]) -> np.ndarray:
        """Which components `RemoveComponentsd` removes."""
        least = np.asarray(least_share)
        if least.ndim and len(least) < self.classes.max(initial=0):
            raise InputError("least_component must be one number, or one for each class.")
        return self.shares < (least[self.classes - 1] if least.ndim else least)

    def without(self, removed: np.ndarray) -> np.ndarray:
        """The mask, with background in place of the components that `removed` marks."""
        mask = self._mask.copy()
        mask[self._mask > 0] *= np.repeat(~removed[self._component], self._lengths)
        return mask.transpose(np.argsort(self._order))
