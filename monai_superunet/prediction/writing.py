"""Writes one case's mask, overlay and probabilities."""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tifffile
from einops import rearrange
from PIL import Image

from monai_superunet.data.files import OVERLAYS, PROBABILITIES
from monai_superunet.data.scan import Scan
from monai_superunet.prediction.overlays import PALETTE, draw_overlay
from monai_superunet.storage import replacing


def output_paths(folder: Path, name: str, spatial_dims: int) -> tuple[Path, Path, Path]:
    """Where a case's mask, overlay and probabilities go."""
    mask, chances = (".png", ".tif") if spatial_dims == 2 else (".nii.gz", ".nii.gz")
    return (
        folder / f"{name}{mask}",
        folder / OVERLAYS / f"{name}.jpg",
        folder / PROBABILITIES / f"{name}{chances}",
    )


def write_mask(path: Path, mask: np.ndarray, scan: Scan, label_values: Sequence[int]) -> None:
    with replacing(path) as draft:
        if scan.spatial_dims == 3:
            values = np.array(label_values, np.min_scalar_type(max(label_values)))
            _write_volume(draft, values[mask], scan)
        elif len(label_values) == 2:
            Image.fromarray(mask.T * np.uint8(255)).save(draft, "PNG", compress_level=3)
        else:
            picture = Image.fromarray(mask.T)
            picture.putpalette(PALETTE.tobytes())
            picture.save(draft, "PNG", compress_level=3)


def write_overlay(path: Path, mask: np.ndarray, scan: Scan) -> None:
    with replacing(path) as draft:
        draw_overlay(scan, mask).save(draft, "JPEG", quality=90)


def write_probabilities(path: Path, chances: np.ndarray, scan: Scan) -> None:
    """Each foreground class's probability: a page of a TIFF, or a NIfTI's fourth axis."""
    with replacing(path) as draft:
        if scan.spatial_dims == 3:
            _write_volume(
                draft, chances[0] if len(chances) == 1 else np.moveaxis(chances, 0, -1), scan
            )
        else:
            pages = rearrange(chances, "c x y -> c y x")
            tifffile.imwrite(
                draft, pages[0] if len(pages) == 1 else pages, photometric="minisblack"
            )


def read_probabilities(path: Path, size: tuple[int, ...]) -> np.ndarray:
    if len(size) == 2:
        return rearrange(tifffile.imread(path).reshape(-1, *size[::-1]), "c y x -> c x y")
    image: Any = nibabel.load(path)
    return np.moveaxis(image.get_fdata(dtype=np.float32).reshape(*size, -1), -1, 0)


def measure(mask: np.ndarray, scan: Scan, class_names: Sequence[str]) -> list[dict[str, Any]]:
    """A row of `summary.csv` for each foreground class."""
    count, size = ("pixels", "area_mm2") if mask.ndim == 2 else ("voxels", "volume_mm3")
    rows = []
    for value, name in enumerate(class_names[1:], start=1):
        found = int(np.count_nonzero(mask == value))
        real = found * math.prod(scan.spacing) if scan.spacing else None
        rows.append({"class": name, count: found, size: real, "share": found / mask.size})
    return rows


def _write_volume(path: Path, values: np.ndarray, scan: Scan) -> None:
    image = nibabel.Nifti1Image(values, scan.affine)
    image.set_qform(scan.affine, "scanner")
    image.set_sform(scan.affine, "scanner")
    image.header.set_xyzt_units(scan.unit)
    path.write_bytes(gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
