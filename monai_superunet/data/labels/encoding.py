"""How a dataset's files stand for its classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from monai_superunet.data.labels.smoothing import Sharpened, is_painted, sharpen
from monai_superunet.data.labels.values import (
    count_values,
    listed,
    nearest,
    parse_value,
    pixel_values,
    recode,
    show_value,
    shown_colours,
)
from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan

# In a table of class numbers, this marks what counts in neither loss nor scores.
IGNORED = -1


@dataclass(frozen=True)
class MaskEncoding:
    """What the pixel values of masks stand for.

    Attributes:
        classes: each value's class number, or `IGNORED`.
        rest: the class of every other value. Without one, another value is an error.
        indexed: whether a palette picture's values are its indices, not its colours.
        smoothed: whether a picture may be smoothed or compressed, and is then sharpened first.
        one_mark: whether a file's one mark on a dark ground is class 1, whatever its value.
    """

    classes: Mapping[float, int] = field(default_factory=dict)
    rest: int | None = None
    indexed: bool = False
    smoothed: bool = False
    one_mark: bool = False

    def decode(self, mask: Scan, ignore_index: int) -> np.ndarray:
        """The class number of each pixel, as uint8."""
        table = {value: ignore_index if n == IGNORED else n for value, n in self.classes.items()}
        if self.indexed and mask.indices is not None:
            return self._look_up(mask.indices, table)
        colours = shown_colours(mask)
        if mask.lossy:
            return self._two_paints(sharpen_or_refuse(colours), table)
        values = pixel_values(mask, colours)
        if (classes := recode(values, table, None)) is not None:
            return classes
        blurred = (
            self.smoothed and values.ndim == 2 and not is_painted(values, count_values(values))
        )
        if blurred and (sharp := sharpen(colours)):
            if not sharp.solid and sharp.base == 0 and 255 in table and values.dtype == np.uint8:
                # Too thin to reach white here, it is cut where the dataset's other files are.
                sharp = replace(sharp, marked=values > 127, paint=255)
            return self._two_paints(sharp, table)
        return self._look_up(values, table)

    def renumbered(self, numbers: Sequence[int]) -> "MaskEncoding":
        """With class n as `numbers[n]`."""
        classes = {value: n if n == IGNORED else numbers[n] for value, n in self.classes.items()}
        return replace(self, classes=classes, rest=self.rest and numbers[self.rest])

    def for_one_structure(self) -> "MaskEncoding":
        """For a file that holds one structure: all is that but the background and the ignored."""
        classes = {value: min(n, 1) for value, n in self.classes.items()}
        return MaskEncoding(classes, rest=1, smoothed=True)

    def values_of(self, number: int) -> list[float]:
        return [value for value, n in self.classes.items() if n == number]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"classes": {show_value(v): n for v, n in self.classes.items()}}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "MaskEncoding":
        classes = {parse_value(value) or 0: n for value, n in stored["classes"].items()}
        return replace(cls(**stored), classes=classes)

    def _look_up(self, values: np.ndarray, table: dict[float, int]) -> np.ndarray:
        if (classes := recode(values, table, self.rest)) is not None:
            return classes
        found = sorted(count_values(values))
        if self.one_mark and len(found) <= 2 and 0 <= found[0] <= min(found[-1], 255) / 8:
            return (values > values.min()).astype(np.uint8)
        if self.one_mark and len(found) == 1 and found[0] > 2:
            return np.full(values.shape, found[0] > 127, np.uint8)
        raise self._unknown(found)

    def _two_paints(self, sharp: Sharpened, table: dict[float, int]) -> np.ndarray:
        rest = 1 if self.one_mark else self.rest
        # A faint paint could be any class's, unless there is only one.
        anywhere = not sharp.solid and rest is None and len(set(table.values())) == 2
        matches = match_paints(sharp, table, anywhere=anywhere)
        numbers = [rest if value is None else table[value] for value in matches]
        if None in numbers or (self.one_mark and numbers == [1, 1]):
            raise self._unknown([value for value in (sharp.base, sharp.paint) if value is not None])
        base, paint = np.array(numbers, np.uint8)[[0, -1]]
        # Arithmetic wraps around in uint8, and is several times faster than np.where.
        return sharp.marked * np.subtract(paint, base) + base

    def _unknown(self, found: Collection[float]) -> InputError:
        if self.one_mark:
            return InputError(
                f"its values, {listed(found)}, are not one structure on a dark background"
            )
        return InputError(
            f"its values are {listed(found)}, and the classes are {listed(self.classes)}"
        )


def sharpen_or_refuse(colours: np.ndarray) -> Sharpened:
    """For a lossy picture, which can hold no more than two paints."""
    if sharp := sharpen(colours):
        return sharp
    raise InputError(
        f"its values, {listed(count_values(colours))}, are not one structure on a plain "
        "background, and a lossy format such as JPEG can hold no more. Export it as PNG"
    )


def match_paints(
    sharp: Sharpened, known: Collection[float], *, anywhere: bool = False
) -> list[float | None]:
    """The known value, if any, of the base and then of the paint."""
    base = nearest(sharp.base, known)
    if sharp.paint is None:
        return [base]
    others = [value for value in known if value != base]
    return [base, nearest(sharp.paint, others, anywhere=anywhere)]


def name_key(name: str) -> str:
    """The same for names that differ only in letter case or in what parts their words."""
    return " ".join(name.casefold().replace("_", " ").replace(",", " ").split())


@dataclass(frozen=True)
class StructureEncoding:
    """What named structures stand for.

    Attributes:
        classes: each structure's class number, 0 if it is left out, or `IGNORED`.
        order: of class numbers. Where structures overlap, the later class wins.
    """

    classes: Mapping[str, int] = field(default_factory=dict)
    order: tuple[int, ...] = ()

    def by_key(self) -> dict[str, int]:
        return {name_key(name): n for name, n in self.classes.items()}

    def renumbered(self, numbers: Sequence[int]) -> "StructureEncoding":
        classes = {name: n if n == IGNORED else numbers[n] for name, n in self.classes.items()}
        return StructureEncoding(classes, tuple(numbers[n] for n in self.order if numbers[n]))

    def winner(self, numbers: Collection[int]) -> int:
        """The class of a pixel that all these classes claim."""
        return next((n for n in (IGNORED, *self.order[::-1]) if n in numbers), 0)
