"""A mask's pixels as plain values: a number, or a colour packed into one."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan

_COLOUR = 1 << 24
# Black paint beside other colours on a transparent sheet, where 0 is the sheet.
_OPAQUE_BLACK = _COLOUR
WHITES = (253, 254, 255, 65535)
CLASS_NUMBERS_BELOW = 32
# How far compression moves a colour, in its worst channel.
_SAME_PAINT = 48


def parse_value(text: str) -> float | None:
    """The value that a number or a colour such as #ff0000 stands for; None for any other text."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return pack(bytes.fromhex(text[1:]))
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return _plain(float(text))
    return _OPAQUE_BLACK if text == "opaque-black" else None


def show_value(value: float) -> str:
    if value == _OPAQUE_BLACK:
        return "opaque-black"
    return f"#{int(value) - _COLOUR:06x}" if is_colour(value) else f"{value:.12g}"


def listed(values: Iterable[float]) -> str:
    return shortened([show_value(value) for value in sorted(values)])


def shortened(words: list[str]) -> str:
    return ", ".join(words if len(words) <= 12 else [*words[:8], "…", *words[-3:]])


def is_colour(value: float) -> bool:
    return _COLOUR <= value < 2 * _COLOUR


def are_class_numbers(values: Collection[float]) -> bool:
    """Whether these are counted out from 1, unlike greys, which are spread out to be seen."""
    limit = max(CLASS_NUMBERS_BELOW, 2 * len(values) + 1)
    return all(value in range(limit) for value in values)


def pack(colour: Iterable[int]) -> int:
    red, green, blue = map(int, colour)
    return red if red == green == blue else _COLOUR | red << 16 | green << 8 | blue


def nearest(value: float, candidates: Iterable[float], *, anywhere: bool = False) -> float | None:
    """The candidate that compression or smoothing could have turned into `value`."""
    gaps = {
        other: max(abs(a - b) for a, b in zip(_unpack(value), _unpack(other), strict=True))
        for other in candidates
    }
    best = min(gaps, key=gaps.__getitem__, default=None)
    return best if best is not None and (anywhere or gaps[best] <= _SAME_PAINT) else None


def shown_colours(mask: Scan) -> np.ndarray:
    """The mask's one grey channel or three colour channels, with transparent parts black."""
    colours = mask.values
    if mask.alpha is not None:
        paint = colours[:, mask.alpha > 0.1]
        one_paint = (paint == paint[:, :1]).all()
        shown = mask.alpha > (0.5 if one_paint else 0)
        colours = colours * shown if paint.any() else shown[None] * np.uint8(255)
    if len(colours) == 3 and mask.spatial_dims == 2:
        # Planes are several times faster to work on than interleaved channels.
        colours = np.ascontiguousarray(colours.swapaxes(1, 2)).swapaxes(1, 2)
    if all(np.array_equal(colours[0], channel) for channel in colours[1:]):
        return colours[:1]
    if len(colours) != 3 or mask.spatial_dims == 3:
        raise InputError(f"it has {len(colours)} channels, and a label has one")
    if colours.dtype == np.uint8:
        return colours
    top = colours.max()
    scale = 255 / 65535 if top > 255 else 255 if colours.dtype.kind == "f" and top <= 1 else 1
    return np.rint(colours * scale).astype(np.uint8)


def pixel_values(mask: Scan, colours: np.ndarray) -> np.ndarray:
    """One value a pixel, from the mask's `shown_colours`."""
    values = colours[0]
    if len(colours) == 3:
        red, green, blue = colours.astype(np.int32)
        packed = _COLOUR | red << 16 | green << 8 | blue
        values = np.where((red == green) & (green == blue), red, packed)
    elif values.dtype.kind == "f":
        whole = np.rint(values)
        if np.abs(values - whole).max() <= 0.01:
            values = whole
        elif mask.spatial_dims == 3:
            raise InputError(f"its values, {listed(count_values(values))}, are not whole numbers")
    if mask.alpha is not None and (black := (values == 0) & (mask.alpha == 1)).any():
        return np.where(black, np.int32(_OPAQUE_BLACK), values)
    return values


def count_values(values: np.ndarray) -> dict[float, int]:
    """How many pixels have each value."""
    found, inverse, lengths = _runs(values.ravel("K"))
    counts: dict[float, int] = {}
    for value, count in zip(found, np.bincount(inverse, lengths).tolist(), strict=True):
        counts[value] = counts.get(value, 0) + int(count)
    return counts


def count_border(values: np.ndarray) -> dict[float, int]:
    """Likewise, along the edges of a picture or the faces of a volume."""
    faces = [np.moveaxis(values, axis, 0)[[0, -1]].ravel() for axis in range(values.ndim)]
    return count_values(np.concatenate(faces))


def recode(values: np.ndarray, table: Mapping[float, int], rest: int | None) -> np.ndarray | None:
    """Each pixel's entry in `table`, or else `rest`, as uint8. None if some pixel has neither."""
    order: str = "F" if values.strides[0] < values.strides[-1] else "C"
    found, inverse, lengths = _runs(values.T.ravel() if order == "F" else values.ravel())
    entries = [table.get(value, rest) for value in found]
    if None in entries:
        return None
    flat = np.repeat(np.array(entries, np.uint8)[inverse], lengths)
    return flat.reshape(values.shape[::-1]).T if order == "F" else flat.reshape(values.shape)


def _runs(flat: np.ndarray) -> tuple[list[float], np.ndarray, np.ndarray]:
    """The distinct values, then each run's place among them, and its length.

    A mask is mostly long runs of one value, so it has far fewer runs to sort than pixels.
    """
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    heads = flat[starts]
    if flat.dtype == np.uint8:
        found = np.flatnonzero(np.bincount(heads))
        inverse = np.searchsorted(found, np.arange(256))[heads]
    else:
        found, inverse = np.unique(heads, return_inverse=True)
    return [_plain(value) for value in found.tolist()], inverse, np.diff(starts, append=len(flat))


def _plain(value: float) -> float:
    """Whole numbers as integers, and fractions without the noise of single precision."""
    return int(value) if value == math.floor(value) else round(value, 4)


def _unpack(value: float) -> tuple[float, ...]:
    return tuple(int(value).to_bytes(4)[1:]) if is_colour(value) else (value,) * 3
