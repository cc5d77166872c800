"""Turns label files, however they were saved, into class numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel import affines, orientations
from scipy import ndimage

from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_scan
from monai_superunet.io.scan import Scan, describe_size

LUMA = (0.299, 0.587, 0.114)
_COLOUR_FLAG = 1 << 24
_DARK, _BRIGHT = 32, 224


def read_label(
    path: str | Path, values: Sequence[int], image: Scan | None = None, other: str = "image"
) -> np.ndarray:
    """The class of each pixel as uint8, in (x, y[, z]) order.

    Args:
        path: the label file.
        values: what stands for each class in the files. Two-class pictures are read by
            brightness instead, which copes with any scale, smoothing and compression.
        image: the image whose grid the label must share.
        other: what to call `image` in a message.
    """
    label = read_scan(path)
    try:
        classes = to_classes(label, values)
        return classes if image is None else _on_grid(classes, label, image, other)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def to_classes(label: Scan, values: Sequence[int]) -> np.ndarray:
    if len(values) == 2 and label.spatial_dims == 2:
        return _two_classes(label).astype(np.uint8)
    codes = label_codes(label)
    present = distinct(codes)
    if len(values) == 2 and np.count_nonzero(present) == 1:
        return (codes != 0).astype(np.uint8)
    if set(present) <= set(values):
        order = np.argsort(values).astype(np.uint8)
        return order[np.searchsorted(values, codes, sorter=order)]
    if set(present) <= set(range(len(values))):
        return codes.astype(np.uint8)  # class numbers, as `predict` and MONAI Label write them
    # A palette only shows class numbers, unless its colours are what names the classes.
    by_colour = set(present) & set(values) - set(range(len(values)))
    if label.indices is not None and label.indices.max() < len(values) and not by_colour:
        return label.indices
    raise InputError(f"its values are {listed(present)}, and the classes are {listed(values)}")


def label_codes(label: Scan) -> np.ndarray:
    """One integer a pixel: its grey, or its packed colour."""
    values = label.values if label.alpha is None else label.values * (label.alpha > 0.5)
    if values.dtype.kind == "f":
        rounded = np.rint(values)
        if np.abs(values - rounded).max() > 0.01:
            raise InputError(f"its values, {listed(distinct(values))}, are not whole numbers")
        values = rounded.astype(np.int32)
    if _is_grey(values):
        return values[0]
    if len(values) != 3 or label.spatial_dims == 3:
        raise InputError(f"it has {len(values)} channels, and a label has one")
    red, green, blue = values.astype(np.int32)
    packed = _COLOUR_FLAG | red << 16 | green << 8 | blue
    return np.where((red == green) & (green == blue), red, packed)


def distinct(values: np.ndarray) -> list:
    if values.dtype == np.uint8:
        return np.flatnonzero(np.bincount(values.ravel(order="K"))).tolist()
    return np.unique(values).tolist()


def _two_classes(label: Scan) -> np.ndarray:
    level = _brightness(label)
    present = distinct(level)
    low, high = present[0], present[-1]
    if high == 0 or low >= _BRIGHT or present == [1]:
        return level > 0
    if len(present) == 1 and 2 < high < _DARK:
        return level > high  # the background grey of an otherwise empty label
    if len(present) == 2 and low <= high / 8 and not (label.lossy and high < _DARK):
        return level == high
    if len(present) > 2 and high >= _DARK and _is_smoothed(level, present, label.lossy):
        top = 255 if high >= 240 else np.percentile(level[level > high / 2], 75)
        return level > top / 2
    raise InputError(f"its values, {listed(present)}, are not one structure on a dark background")


def _brightness(label: Scan) -> np.ndarray:
    """How strongly each pixel is marked, as uint8."""
    values = label.values
    if label.alpha is not None:
        shown = values[:, label.alpha > 0.5]
        if (shown == shown[:, :1]).all():  # one colour of paint on a clear sheet
            return np.rint(label.alpha * 255).astype(np.uint8)
        values = np.rint(values * label.alpha).astype(values.dtype)
    level = values[0] if _is_grey(values) else _paint(values)
    if level.dtype == np.uint8:
        return level
    if level.min() < 0:
        raise InputError(f"its values, {listed(distinct(level))}, include negative ones")
    top = float(level.max())
    if top > 255 or (top <= 1 and level.dtype.kind == "f"):
        level = level * (255 / max(top, 1))
    return np.rint(level).astype(np.uint8)


def _paint(colours: np.ndarray) -> np.ndarray:
    """The strength of the one colour that marks the structure."""
    strongest = colours.max(axis=0)
    if len(colours) != 3:
        raise InputError(f"it has {len(colours)} channels, and a label has one or three")
    marked = strongest > 0.4 * strongest.max()
    hues = np.tensordot(np.array([4, 2, 1], np.uint8), colours > 0.6 * strongest, axes=1) * marked
    painted = [hue for hue in distinct(hues) if hue and _is_solid(hues == hue)]
    rivals = painted if len(distinct(strongest)) > 8 else [hue for hue in distinct(hues) if hue]
    if len(rivals) > 1:
        found = [colours[:, hues == hue][:, 0].astype(int) for hue in rivals]
        names = ", ".join("#{:02x}{:02x}{:02x}".format(*colour) for colour in found)
        raise InputError(f"it has several colours ({names}), and two classes need one on black")
    # Compression blurs colour but keeps luma sharp.
    luma = np.tensordot(np.array(LUMA, np.float32), colours, axes=1)
    return luma * (float(strongest.max()) / luma.max())


def _is_smoothed(level: np.ndarray, present: list[int], lossy: bool) -> bool:
    """Whether the values between the extremes come from edges and noise, not further classes."""
    low, high = present[0], present[-1]
    between = (level > high / 4) & (level < high * 3 / 4)
    if low > high / 4 or between.mean() > 0.25:
        return False
    if len(present) == 3 and not lossy and between.any():
        return False
    if lossy or len(present) > 8:
        margin = max(high // 8, 1)
        bands = (np.abs(level.astype(np.int16) - k * margin) <= margin // 2 for k in range(2, 7))
    else:
        bands = (level == value for value in present[1:-1])
    return not any(map(_is_solid, bands))


def _is_solid(region: np.ndarray) -> bool:
    """Whether `region` has an inside, as a painted area does and an edge or noise does not."""
    area = np.count_nonzero(region)
    return bool(area >= 25 and np.count_nonzero(ndimage.minimum_filter(region, 5)) > 0.15 * area)


def _is_grey(values: np.ndarray) -> bool:
    return all(np.array_equal(values[0], channel) for channel in values[1:])


def _on_grid(classes: np.ndarray, label: Scan, image: Scan, other: str) -> np.ndarray:
    affine = label.affine
    if affine is not None and image.affine is not None:
        turn = orientations.ornt_transform(
            *map(orientations.io_orientation, (affine, image.affine))
        )
        affine = affine @ orientations.inv_ornt_aff(turn, classes.shape)
        classes = orientations.apply_orientation(classes, turn)
    if classes.shape != image.size:
        sizes = describe_size(classes.shape), describe_size(image.size)
        raise InputError("it is {}, and its {other} is {}".format(*sizes, other=other))
    if affine is not None and image.affine is not None:
        corners = np.array(np.meshgrid(*[(0, side) for side in image.size], [1])).reshape(4, -1)
        drift = np.linalg.norm((affine - image.affine) @ corners, axis=0).max()
        if drift > 0.25 * affines.voxel_sizes(image.affine).min():
            raise InputError(
                f"its spacing, origin or direction differs from its {other}'s, by {drift:.3g} mm"
            )
    return classes


def listed(values: Sequence[float]) -> str:
    names = [
        f"#{int(value) - _COLOUR_FLAG:06x}" if value >= _COLOUR_FLAG else f"{value:g}"
        for value in values
    ]
    return ", ".join(names if len(names) <= 12 else [*names[:8], "…", *names[-3:]])
