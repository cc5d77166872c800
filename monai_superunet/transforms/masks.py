"""From a network's logits to a mask that lies on the image's own file."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Compose, MapTransform, SqueezeDimd

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.transforms.grids import Grid, axis_map, regrid, source_grid
from monai_superunet.transforms.large import DeferredProbabilities
from monai_superunet.transforms.tensors import Item, affine_of, plain, set_affine, with_meta

_MOST_AT_ONCE = 2**27


class LogitsToMaskd(MapTransform):
    """Turns logits into one channel of class numbers, on the grid that the image was loaded on.

    It finds the way back from the affine, so it undoes any crop, resize or turn of the
    preprocessing. What the network did not see is background. Each foreground class's probability
    is added to the item as `probabilities`. Where those would take over half a gigabyte, they are
    an object that gives one class at a time by its index, and all of them to `np.asarray`.

    Args:
        keys: of the logits.
        threshold: the probability from which a pixel is foreground. With several classes, 0.5
            takes the likeliest, and a higher value favours the background.
        image_key: of the network's input, whose geometry is used if the logits have none.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        threshold: float = 0.5,
        *,
        image_key: str = "image",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if not 0 < threshold < 1:
            raise InputError(f"The threshold must lie between 0 and 1, got {threshold}.")
        self.threshold = threshold
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        item = dict(data)
        for key in self.key_iterator(item):
            placed = self._placed(item[key], item.get(self.image_key))
            source = source_grid(placed)
            logits = plain(item[key]).detach().cpu()
            large = len(logits) > 2 and len(logits) * math.prod(source.size) > _MOST_AT_ONCE
            if large and axis_map(affine_of(placed), source):
                item["probabilities"] = DeferredProbabilities.of(logits, affine_of(placed), source)
                mask = item["probabilities"].mask(self.threshold)[None]
            else:
                coarse = LabelScheme.probabilities(logits[None].float())[0]
                chances = regrid(coarse, affine_of(placed), source)
                item["probabilities"] = _on_grid(chances, placed, source)
                mask = LabelScheme.decide(chances[None], self.threshold)
            item[key] = _on_grid(mask, placed, source)
        return item

    def _placed(self, logits: Any, image: Any) -> MetaTensor:
        for candidate in (logits, image):
            known = isinstance(candidate, MetaTensor) and "spatial_shape" in candidate.meta
            if known and candidate.shape[1:] == logits.shape[1:]:
                return candidate
        raise InputError(
            f"Logits of shape {tuple(logits.shape)} cannot be placed. They must be one item of a "
            f"batch, with the preprocessed image of their size under {self.image_key!r}."
        )


def _on_grid(values: torch.Tensor, image: MetaTensor, grid: Grid) -> MetaTensor:
    result = with_meta(values, image)
    result.applied_operations = []
    set_affine(result, grid.affine)
    return result


class ComposeMask(Compose):
    """MONAI's `Compose`, which ends by dropping the channel axis of `pred`.

    MONAI's transforms need that axis, and MONAI Label misreads a picture's mask that has it.

    Args:
        transforms: from logits to one channel of class numbers.
    """

    def __init__(self, transforms: Sequence[Callable]) -> None:
        super().__init__([*transforms, SqueezeDimd("pred")])
