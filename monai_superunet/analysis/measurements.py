"""The size and shape of each class in a mask."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from monai_superunet.io.scan import Scan
from monai_superunet.metrics.scores import is_thin

THIN_COLUMNS = ("density", "length", "calibre", "tortuosity", "fractal_dimension", "branch_points")


def measure_mask(
    mask: np.ndarray,
    class_names: Sequence[str],
    *,
    scan: Scan | None = None,
    image: Scan | np.ndarray | None = None,
    pixel_size: float | Sequence[float] | None = None,
    thin: Collection[str] | None = None,
) -> list[dict[str, Any]]:
    """A row of `summary.csv` for each foreground class. A measure that is undefined is None."""
    count, size = ("pixels", "area_mm2") if mask.ndim == 2 else ("voxels", "volume_mm3")
    spacing = scan.spacing if scan else None
    if pixel_size is not None:
        spacing = tuple(np.broadcast_to(pixel_size, mask.ndim))
    thin = thin_classes([mask], class_names) if thin is None else thin
    rows = []
    for value, name in enumerate(class_names[1:], start=1):
        found = int(np.count_nonzero(mask == value))
        real = found * math.prod(spacing) if spacing else None
        row = {"class": name, count: found, size: real, "share": found / mask.size}
        if mask.ndim == 3:
            row["volume_ml"] = None if real is None else real / 1000
        row |= {"components": None, "longest_diameter": None, "unit": "mm" if spacing else "px"}
        rows.append(row | dict.fromkeys(THIN_COLUMNS if thin and mask.ndim == 2 else ()))
    return rows


def thin_classes(masks: Iterable[np.ndarray], class_names: Sequence[str]) -> list[str]:
    """The classes that are thin, like vessels, in most of the pictures that have them."""
    votes = dict.fromkeys(class_names[1:], 0)
    for mask in masks:
        for value, name in enumerate(class_names[1:], start=1):
            if mask.ndim == 2 and (found := mask == value).any():
                votes[name] += 1 if is_thin(found) else -1
    return [name for name, lead in votes.items() if lead > 0]
