"""Pictures of a mask on its image."""

import numpy as np
from nibabel import orientations
from PIL import Image

from monai_superunet.io.masks import PALETTE
from monai_superunet.io.scan import Scan


def draw_overlay(
    scan: Scan, mask: np.ndarray, longest: int = 1600, guide: np.ndarray | None = None
) -> Image.Image:
    """A picture with its mask; for a volume, the slice along each axis where `guide` is fullest.

    `guide` is by default the mask itself.
    """
    if scan.spatial_dims == 2:
        factor = min(1, longest / max(scan.size))
        return paint(as_picture(scan.values, np.array(scan.size) * factor), mask)
    panels = [
        paint(picture, plane) for picture, plane in _fullest_slices(scan, mask, longest // 3, guide)
    ]
    sheet = Image.new("RGB", (sum(p.width for p in panels), max(p.height for p in panels)))
    left = 0
    for panel in panels:
        sheet.paste(panel, (left, (sheet.height - panel.height) // 2))
        left += panel.width
    return sheet


def _fullest_slices(
    scan: Scan, mask: np.ndarray, longest: int, guide: np.ndarray | None
) -> list[tuple[Image.Image, np.ndarray]]:
    """The sagittal, coronal and axial slices in which `guide`, or else `mask`, is largest."""
    turn = orientations.io_orientation(np.eye(4) if scan.affine is None else scan.affine)
    volume, mask, guide = (
        orientations.apply_orientation(array, turn)
        for array in (scan.values[0], mask, mask if guide is None else guide)
    )
    extent = np.array(scan.spacing or (1, 1, 1))[np.argsort(turn[:, 0])] * volume.shape
    slices = []
    for axis in range(3):
        others = tuple(other for other in range(3) if other != axis)
        areas = np.count_nonzero(guide, axis=others)
        index = areas.argmax() if areas.any() else len(areas) // 2
        grey, plane = (array.take(index, axis)[:, ::-1] for array in (volume, mask))
        size = extent[list(others)] * longest / extent.max()
        slices.append((as_picture(grey[None].astype(np.float32), size), plane))
    return slices


def as_picture(values: np.ndarray, size: np.ndarray) -> Image.Image:
    """(channels, x, y) values as an RGB picture of `size`."""
    pixels = values.T if len(values) == 3 else values[0].T
    if pixels.dtype != np.uint8:
        low, high = np.percentile(pixels[:: len(pixels) // 256 + 1], (0.1, 99.9))
        pixels = ((pixels.astype(np.float32) - low) * (255 / (high - low or 1))).clip(0, 255)
    width, height = np.rint(size).clip(min=1).astype(int).tolist()
    picture = Image.fromarray(pixels.astype(np.uint8, copy=False))
    return picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1).convert("RGB")


def paint(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    """Tint and outline each class of an (x, y) `mask`."""
    classes = Image.fromarray(mask.T).resize(picture.size, Image.Resampling.NEAREST)
    values = np.asarray(classes)
    opacity = (values > 0) * np.uint8(70) + _outline(values) * np.uint8(150)
    classes.putpalette(PALETTE.tobytes())
    return Image.composite(classes.convert("RGB"), picture, Image.fromarray(opacity))


def _outline(classes: np.ndarray) -> np.ndarray:
    around = np.pad(classes, 1, mode="edge")
    sides = around[2:, 1:-1], around[:-2, 1:-1], around[1:-1, 2:], around[1:-1, :-2]
    return np.any([side != classes for side in sides], axis=0) & (classes > 0)
