"""Pictures of a mask on its image."""

import numpy as np
from nibabel import orientations
from PIL import Image

from monai_superunet.io.masks import PALETTE
from monai_superunet.io.scan import Scan

Window = tuple[float, float]
LONGEST_SIDE = 1600
_WINDOW_SAMPLES = 250_000
# In Hounsfield units.
_AIR = (-3100, -900)
_SOFT_TISSUE = (-160.0, 240.0)


def draw_overlay(
    scan: Scan, mask: np.ndarray, longest: int = LONGEST_SIDE, guide: np.ndarray | None = None
) -> Image.Image:
    """A picture with its mask; for a volume, the slice along each axis where `guide` is fullest.

    `guide` is by default the mask itself.
    """
    if scan.spatial_dims == 2:
        return paint(fitted_picture(scan, longest), mask)
    (volume, mask, guide), extent = upright(
        scan, scan.values[0], mask, mask if guide is None else guide
    )
    window, panels = volume_window(volume, guide), []
    for axis in range(3):
        index = fullest_slice(guide, axis)
        grey, plane = (array.take(index, axis)[:, ::-1] for array in (volume, mask))
        size = np.delete(extent, axis) * (longest // 3) / extent.max()
        panels.append(paint(_resized(as_bytes(grey.T, window), size), plane))
    sheet = Image.new("RGB", (sum(p.width for p in panels), max(p.height for p in panels)))
    left = 0
    for panel in panels:
        sheet.paste(panel, (left, (sheet.height - panel.height) // 2))
        left += panel.width
    return sheet


def fitted_picture(scan: Scan, longest: int = LONGEST_SIDE) -> Image.Image:
    """A 2-D scan in RGB, with no side over `longest`."""
    pixels = scan.values.T if len(scan.values) == 3 else scan.values[0].T
    if pixels.dtype != np.uint8:
        pixels = as_bytes(pixels, window_of(pixels))
    return _resized(pixels, np.array(scan.size) * min(1, longest / max(scan.size)))


def paint(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    """A copy of `picture` with each class of an (x, y) `mask` tinted and outlined."""
    classes = np.asarray(class_picture(mask, picture.size))
    painted = np.array(picture)
    # Most of a mask is background, so only the rest is blended.
    inside = np.flatnonzero(classes > 0)
    opacity = np.where(_outline(classes).take(inside), np.uint16(220), np.uint16(70))[:, None]
    pixels = painted.reshape(-1, 3)
    colours = PALETTE.take(classes.take(inside), axis=0)
    pixels[inside] = (pixels.take(inside, axis=0) * (256 - opacity) + colours * opacity) >> 8
    return Image.fromarray(painted)


def class_picture(mask: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """An (x, y) mask's class numbers as a grey picture of `size`."""
    # Resized as it lies in memory, and turned once it is small.
    if mask.T.flags.c_contiguous:
        return Image.fromarray(mask.T).resize(size, Image.Resampling.NEAREST)
    turned = Image.fromarray(mask).resize(size[::-1], Image.Resampling.NEAREST)
    return turned.transpose(Image.Transpose.TRANSPOSE)


def upright(scan: Scan, *volumes: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """`volumes` on the scan's grid, turned to RAS, and their length along each axis."""
    turn = orientations.io_orientation(np.eye(4) if scan.affine is None else scan.affine)
    turned = [orientations.apply_orientation(volume, turn) for volume in volumes]
    return turned, np.array(scan.spacing or (1, 1, 1))[np.argsort(turn[:, 0])] * turned[0].shape


def fullest_slice(mask: np.ndarray, axis: int) -> int:
    areas = np.count_nonzero(mask, axis=tuple(other for other in range(3) if other != axis))
    return int(areas.argmax()) if areas.any() else len(areas) // 2


def volume_window(volume: np.ndarray, mask: np.ndarray) -> Window:
    """One window for all slices. Across a CT's whole range, all soft tissue is the same grey."""
    window = window_of(volume)
    if _AIR[0] <= window[0] <= _AIR[1] and (inside := volume[mask > 0]).size:
        return _SOFT_TISSUE if _SOFT_TISSUE[0] < np.median(inside) < _SOFT_TISSUE[1] else window
    return window


def window_of(values: np.ndarray) -> Window:
    """The values to show as black and as white, from an even sample of all."""
    step = max(1, round((values.size / _WINDOW_SAMPLES) ** 0.5))
    low, high = np.percentile(values[::step, ::step], (0.1, 99.9))
    # A small object on an even background lies wholly outside those percentiles.
    return (float(low), float(high)) if high > low else (float(values.min()), float(values.max()))


def as_bytes(values: np.ndarray, window: Window) -> np.ndarray:
    low, high = window
    scaled = (values.astype(np.float32) - low) * (255 / (high - low or 1))
    return scaled.clip(0, 255).astype(np.uint8)


def _resized(pixels: np.ndarray, size: np.ndarray) -> Image.Image:
    width, height = np.rint(size).clip(min=1).astype(int).tolist()
    picture = Image.fromarray(pixels)
    if picture.size != (width, height):
        picture = picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _outline(classes: np.ndarray) -> np.ndarray:
    # Twenty times as fast as scikit-image's `find_boundaries`.
    around = np.pad(classes, 1, mode="edge")
    sides = around[2:, 1:-1], around[:-2, 1:-1], around[1:-1, 2:], around[1:-1, :-2]
    return np.any([side != classes for side in sides], axis=0) & (classes > 0)
