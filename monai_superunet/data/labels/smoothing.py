"""Tells smoothed or compressed edges from painted classes, and sharpens the former."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from monai_superunet.data.labels.values import CLASS_NUMBERS_BELOW, pack

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SAMPLE = 1000
_MOST_PIECES = 20
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)


@dataclass(frozen=True)
class Sharpened:
    """A picture of two paints, cut half way between them.

    Attributes:
        marked: where `paint` is.
        base: the value of the commoner paint.
        paint: the other's value, or None in a blank picture.
        solid: whether `paint` was seen at full strength, which a thin, blurred line never is.
    """

    marked: np.ndarray
    base: float
    paint: float | None = None
    solid: bool = True


def is_painted(values: np.ndarray, counts: dict[float, int]) -> bool:
    """Whether most of a picture's values fill regions or lines of their own.

    The values of a smoothed edge lie on a slope, with a third value always beside them.
    """
    if len(counts) <= 2:
        return True
    base = max(counts, key=counts.__getitem__)
    other = max(counts, key=lambda value: (abs(value - base), value))
    around = _neighbourhoods(values[None], (values != base) & (values != other), 30 * _SAMPLE)[0]
    plain = ((around == around.min(axis=0)) | (around == around.max(axis=0))).all(axis=0)
    _, inverse, totals = np.unique(around[4], return_inverse=True, return_counts=True)
    if np.mean(np.bincount(inverse, plain) > totals / 4) < 0.5:
        return False
    # A photograph has plain patches too, but scatters each of its many values everywhere.
    some = sorted(counts)[:: len(counts) // 5 + 1] if len(counts) > CLASS_NUMBERS_BELOW else []
    return sum(ndimage.label(values == value)[1] > _MOST_PIECES for value in some) <= len(some) / 2


def sharpen(colours: np.ndarray) -> Sharpened | None:
    """The two paints of a smoothed or compressed picture, or None if it has other than two."""
    white = 255
    if colours.dtype != np.uint8:
        top = float(colours.max())
        if colours.min() < 0:
            return None
        white = 65535 if top > 255 else 1 if top <= 1 and colours.dtype.kind == "f" else 255
        colours = np.rint(colours * (1 if white == 255 else 255 / max(top, 1))).astype(np.uint8)
    level = _level(colours)
    few = (slice(None, None, max(1, round((level.size / _SAMPLE) ** 0.5))),) * 2
    bands = level[few] // 16
    usual = bands == np.bincount(bands.ravel()).argmax()
    base = _rounded(np.median(colours[(slice(None), *few)][:, usual], axis=1))
    from_base = _distance(colours, base)
    if from_base.max() < CLASS_NUMBERS_BELOW:
        # Faint marks on black are class numbers, which compression has destroyed.
        faint = not base.any() and level.min() != level.max()
        return None if faint else Sharpened(np.zeros(level.shape, bool), _value(base, white))

    start = int(base[0]) if len(base) == 1 else int(np.median(level[few][usual]))
    strength = from_base if len(base) == 1 else _distance(level[None], np.array([start], np.uint8))
    highest, reach = int(strength.max()), max(start, 255 - start)
    if len(base) == 1 and highest >= reach - 15:  # white on black, or the reverse
        full, paint, solid = float(reach), np.array([255 * (start < 128)], np.uint8), True
    else:
        full, paint, solid = _paint(colours, strength, base)
    gap = int(np.abs(paint.astype(int) - base).max())
    stray = (from_base > gap // 5) & (_distance(colours, paint) > gap // 5)
    if gap < CLASS_NUMBERS_BELOW // 2 or _has_third_paint(colours, stray, base, paint, gap):
        return None
    return Sharpened(strength > int(full / 2), _value(base, white), _value(paint, white), solid)


def _paint(
    colours: np.ndarray, strength: np.ndarray, base: np.ndarray
) -> tuple[float, np.ndarray, bool]:
    """The paint's full strength and its colour, and whether it fills any region evenly."""
    around = _neighbourhoods(
        np.concatenate([strength[None], colours]), strength > strength.max() // 2
    )
    full = float(np.percentile(around[0, 4], 75))
    paint = _rounded(np.median(around[1:, 4, around[0, 4] >= 0.9 * full], axis=1))
    gap = int(np.abs(paint.astype(int) - base).max())
    return full, paint, bool(_flat(around[1:], gap).mean() > 0.3)


def _has_third_paint(
    colours: np.ndarray, stray: np.ndarray, base: np.ndarray, paint: np.ndarray, gap: int
) -> bool:
    count = int(np.count_nonzero(stray))
    if count < 25 or count > 0.35 * stray.size:
        return count >= 25
    around = _neighbourhoods(colours, stray)
    shares = [_flat(around, gap).mean()]
    if len(colours) == 3:
        shares.append(np.mean(_off_colour(around[:, 4].T, base, paint) > 0.35 * gap))
    return any(share > 0.15 and share * count >= 10 for share in shares)


def _off_colour(pixels: np.ndarray, base: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """How far each pixel is from a blend of two paints, whose luma and chroma blur separately."""
    offsets = np.vstack([paint, pixels]) - base.astype(float)
    luma = offsets @ _LUMA
    chroma = offsets - luma[:, None]
    along = (chroma[1:] @ chroma[0] / max(chroma[0] @ chroma[0], 1)).clip(min=0)
    other_hue = np.abs(chroma[1:] - np.outer(along, chroma[0])).max(axis=1)
    return np.maximum(other_hue, np.abs(luma[1:]) - abs(luma[0]))


def _level(colours: np.ndarray) -> np.ndarray:
    """The one channel to cut along. Compression blurs colour but keeps luma sharp."""
    if len(colours) == 1:
        return colours[0]
    luma = np.rint(np.tensordot(_LUMA, colours, axes=1)).astype(np.uint8)
    return luma if np.ptp(luma) >= 20 else max(colours, key=np.ptp)


def _distance(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    gaps = [
        channel ^ own if own in (0, 255) else np.maximum(channel, own) - np.minimum(channel, own)
        for channel, own in zip(colours, colour, strict=True)
    ]
    return gaps[0] if len(gaps) == 1 else np.maximum(np.maximum(gaps[0], gaps[1]), gaps[2])


def _neighbourhoods(channels: np.ndarray, where: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    """The 3×3 pixels around a sample of `where`, as (channels, 9, sample)."""
    places = np.flatnonzero(where.T)
    if len(places) > most:
        # Steps of the golden ratio fall in with no pattern of the picture's.
        places = places[(np.arange(most) * 0.6180339887 % 1 * len(places)).astype(int)]
    y, x = np.divmod(places, len(where))
    x, y = (np.clip(axis + _AROUND[n], 0, where.shape[n] - 1) for n, axis in enumerate((x, y)))
    return channels[:, x, y]


def _flat(around: np.ndarray, gap: int) -> np.ndarray:
    return np.ptp(around, axis=1).max(axis=0) <= gap / 10


def _rounded(colour: np.ndarray) -> np.ndarray:
    """Compression leaves black and white a little off, and tints greys."""
    if np.ptp(colour) < 16:
        colour = np.full_like(colour, colour.mean())
    return np.where(colour < 16, 0, np.where(colour >= 240, 255, colour)).astype(np.uint8)


def _value(colour: np.ndarray, white: int) -> float:
    value = pack(np.broadcast_to(colour, 3))
    return white if value == 255 else value
