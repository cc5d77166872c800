"""What a dataset's label files mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_superunet.data.label_sources import LabelSource
from monai_superunet.data.labels.doubts import DOUBTS
from monai_superunet.data.labels.encoding import IGNORED, MaskEncoding, StructureEncoding, name_key
from monai_superunet.data.labels.grids import on_grid
from monai_superunet.data.labels.options import LabelOptions
from monai_superunet.data.labels.sources import blaming, kind_of, own_grid, read_structures
from monai_superunet.data.labels.values import pack, parse_value, show_value
from monai_superunet.errors import InputError
from monai_superunet.io.masks import PALETTE
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan

__all__ = ["LabelOptions", "LabelScheme"]


@dataclass(frozen=True)
class LabelScheme:
    """The classes of a dataset, and what stands for each in its files.

    `data.survey.settle_labels` makes one for a dataset, and a bundle stores it.

    Attributes:
        names: by class number, background first.
        values: what `predict` writes for each class in a volume's mask.
        masks: what the pixel values of the labels stand for.
        structures: what their named structures stand for.
        border: the value that filled the labels' borders.
        doubts: the ambiguities that those labels had, which this scheme answers. Labels with the
            same border and no others need not be asked about again.
    """

    names: tuple[str, ...]
    values: tuple[int, ...]
    masks: MaskEncoding
    structures: StructureEncoding = field(default_factory=StructureEncoding)
    border: float = 0
    doubts: tuple[str, ...] = ()

    @classmethod
    def from_values(cls, names: Sequence[str], values: Sequence[int]) -> "LabelScheme":
        """A scheme with one value a class. (0, 1) means one structure, at any brightness."""
        table: dict[float, int] = {value: number for number, value in enumerate(values)}
        if tuple(values) == (0, 1):
            return cls(tuple(names), (0, 1), MaskEncoding(table, smoothed=True, one_mark=True))
        masks = MaskEncoding(table, indexed=list(values) == list(range(len(values))))
        return cls(tuple(names), tuple(values), masks, doubts=DOUBTS)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "LabelScheme":
        if "masks" not in stored:
            return cls.from_values(stored["names"], stored["values"])
        return cls(
            tuple(stored["names"]),
            tuple(stored["values"]),
            MaskEncoding.from_json(stored["masks"]),
            StructureEncoding(stored["structures"], tuple(stored["overlap_order"])),
            parse_value(stored["border"]) or 0,
            tuple(stored["doubts"]),
        )

    def to_json(self) -> dict[str, Any]:
        stored = {"names": list(self.names), "values": list(self.values)}
        if self == self.from_values(self.names, self.values):
            return stored
        return stored | {
            "masks": self.masks.to_json(),
            "structures": dict(self.structures.classes),
            "overlap_order": list(self.structures.order),
            "border": show_value(self.border),
            "doubts": list(self.doubts),
        }

    @property
    def out_channels(self) -> int:
        """The network's outputs: one logit for two classes, and otherwise one for each."""
        return 1 if len(self.names) == 2 else len(self.names)

    @property
    def ignore_index(self) -> int | None:
        """The number that `read` gives to ignored pixels: one past the last class, if any."""
        numbers = (*self.masks.classes.values(), *self.structures.classes.values())
        return len(self.names) if IGNORED in numbers else None

    def read(
        self, label: LabelSource | str, image: Scan | None = None, *, other: str = "image"
    ) -> np.ndarray:
        """The class number of each pixel of a case's label, as uint8 in (x, y[, z]) order.

        Args:
            label: a mask, or any source of named structures.
            image: the scan whose grid the label must share.
            other: what to call `image` in a message.
        """
        label = Path(label) if isinstance(label, str) else label
        with blaming(label):
            if isinstance(label, Path) and kind_of(label) == "mask":
                return self._decoded(read_scan(label), self.masks, image, other)
            if (grid := image or own_grid(label)) is None:
                raise InputError("it has no grid of its own, so it needs its image")
            return self._painted(label, grid)

    def read_mask(
        self, path: str | Path, image: Scan | None = None, *, other: str = "image"
    ) -> np.ndarray:
        """Likewise, of a mask that `predict` wrote with this scheme, even once it is corrected."""
        mask = read_scan(path)
        count = len(self.names)
        if mask.as_volume().spatial_dims == 3:
            encoding = self.from_values(self.names, self.values).masks
        elif count == 2:
            encoding = self.from_values(self.names, (0, 1)).masks
        else:
            # An editor may save the palette's colours, or reorder it.
            colours: dict[float, int] = {pack(PALETTE[n]): n for n in range(count)}
            encoding = MaskEncoding(colours | {n: n for n in range(count)})
        with blaming(path):
            return self._decoded(mask, encoding, image, other)

    def _decoded(
        self, mask: Scan, encoding: MaskEncoding, image: Scan | None, other: str
    ) -> np.ndarray:
        classes = encoding.decode(mask, len(self.names))
        return classes if image is None else on_grid(classes, mask, image, other=other)

    def _painted(self, label: LabelSource, image: Scan) -> np.ndarray:
        numbers = {
            name_key(name): n for n, name in enumerate(self.names)
        } | self.structures.by_key()
        order = list(dict.fromkeys([0, *self.structures.order, *range(len(self.names))]))
        order += [IGNORED] if self.ignore_index else []
        single = self.masks.for_one_structure()

        def wanted(name: str) -> bool:
            if name_key(name) not in numbers:
                raise InputError(f"its structure {name!r} is not one of the classes")
            return numbers[name_key(name)] != 0

        ranks = np.zeros(image.size, np.uint8, order="F")
        for name, mask in read_structures(label, image, wanted, lambda _, m: single.decode(m, 2)):
            rank = np.uint8(order.index(numbers[name_key(name)]))
            np.maximum(ranks, rank, out=ranks, where=mask)
        return np.array([len(self.names) if n == IGNORED else n for n in order], np.uint8)[ranks]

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
