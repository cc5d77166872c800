"""Writes one case's mask, overlay and probabilities."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_superunet.io.files import OVERLAYS, PROBABILITIES
from monai_superunet.io.scan import Scan
from monai_superunet.reports.overlays import draw_overlay
from monai_superunet.utils.storage import replacing


def output_paths(folder: Path, name: str, spatial_dims: int) -> tuple[Path, Path, Path]:
    """Where a case's mask, overlay and probabilities go."""
    mask, chances = (".png", ".tif") if spatial_dims == 2 else (".nii.gz", ".nii.gz")
    return (
        folder / f"{name}{mask}",
        folder / OVERLAYS / f"{name}.jpg",
        folder / PROBABILITIES / f"{name}{chances}",
    )


def write_overlay(path: Path, mask: np.ndarray, scan: Scan) -> None:
    with replacing(path) as draft:
        draw_overlay(scan, mask).save(draft, "JPEG", quality=90)


def measure(mask: np.ndarray, scan: Scan, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """A row of `summary.csv` for each foreground class."""
    count, size = ("pixels", "area_mm2") if mask.ndim == 2 else ("voxels", "volume_mm3")
    rows = []
    for value, name in enumerate(class_names[1:], start=1):
        found = int(np.count_nonzero(mask == value))
        real = found * math.prod(scan.spacing) if scan.spacing else None
        rows.append({"class": name, count: found, size: real, "share": found / mask.size})
    return rows
