"""One case through a bundle's preprocessing, inferer and postprocessing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from monai_superunet.analysis.review import Reviewer
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.scan import describe_size
from monai_superunet.transforms import LogitsToMaskd, ReadImaged
from monai_superunet.transforms.components import REMOVED
from monai_superunet.transforms.reading import open_image
from monai_superunet.transforms.tensors import plain

Item = dict[Any, Any]
Steps = Callable[[Any], Any]


@dataclass(frozen=True)
class CaseReader:
    """Preprocesses a case's `image`, and keeps its `scan`, its `source` and its `label`'s classes.

    The label stays on the image's own grid, and never goes through the preprocessing.
    """

    preprocessing: Steps
    spatial_dims: int
    scheme: LabelScheme

    @property
    def takes_scans(self) -> bool:
        """Whether the preprocessing starts with our reader, which need not read a file again."""
        return self._reader is not None

    @property
    def _reader(self) -> ReadImaged | None:
        first = self.preprocessing
        while isinstance(first, Compose) and first.transforms:
            first = first.transforms[0]
        return first if isinstance(first, ReadImaged) else None

    def __call__(self, case: Item) -> Item:
        channels = self._reader.channels if self._reader else None
        opened = open_image(case["image"], self.spatial_dims, channels)
        prepared = self.preprocessing({"image": opened if self.takes_scans else case["image"]})
        item = case | prepared | {"scan": opened.scan, "source": opened.name}
        if "label" in case:
            classes = self.scheme.read(case["label"], opened.scan)
            item["label"] = torch.from_numpy(classes.copy(order="K"))
        return item


@dataclass(frozen=True)
class Model:
    """A bundle's parts, built. Everything that predicts goes through `read` and then `segment`."""

    network: nn.Module
    read: CaseReader
    inferer: Inferer
    postprocessing: Steps
    device: torch.device
    reviewer: Reviewer | None = None

    @property
    def scheme(self) -> LabelScheme:
        return self.read.scheme

    @property
    def spatial_dims(self) -> int:
        return self.read.spatial_dims

    def segment(self, case: Item) -> Item:
        """`case` with a plain `pred`, and array-like `probabilities`, on its image's own grid.

        With a reviewer it also gets its `review`, and the names of the `thin` classes. The network
        must be in evaluation mode.
        """
        with torch.no_grad():
            logits = self.inferer(case["image"][None].to(self.device), self.network)
        item = case | {"pred": logits[0]}
        result = self.postprocessing(item)
        if "probabilities" not in result:  # MONAI's own transforms leave none
            result["probabilities"] = LogitsToMaskd("pred")(item)["probabilities"]
        chances, mask = result["probabilities"], plain(result["pred"]).cpu()
        chances = chances.numpy(force=True) if isinstance(chances, torch.Tensor) else chances
        size = tuple(chances.shape[1:])
        whole = not mask.is_floating_point() or bool((mask == mask.round()).all())
        if tuple(mask.shape) not in (size, (1, *size)) or not whole:
            raise InputError(
                "The postprocessing must end in one channel of class numbers at the image's size, "
                f"{describe_size(size)}. It gave {describe_size(mask.shape)} of {mask.dtype}."
            )
        mask = mask.reshape(size).to(torch.uint8)
        if self.reviewer:
            seen = (case["scan"], case["image"], chances, mask.numpy())
            result["review"] = self.reviewer(*seen, removed=result.get(REMOVED, 0))
            result["thin"] = self.reviewer.reference.thin
        return result | {"pred": mask, "probabilities": chances}
