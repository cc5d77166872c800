"""Writes masks and probabilities in their image's own geometry."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tifffile
from einops import rearrange
from PIL import Image

from monai_superunet.io.nifti import write_nifti
from monai_superunet.io.scan import Scan
from monai_superunet.utils.storage import replacing

_COLOURS = [(0, 255, 160), (255, 200, 0), (0, 160, 255), (255, 80, 200), (170, 110, 255)]
# Black for the background, then a colour for each class, darker on each pass through the list.
PALETTE = np.array(
    [(0, 0, 0)] + [np.array(_COLOURS[n % 5]) * (1 - n // 5 / 80) for n in range(255)], np.uint8
)


def write_mask(path: Path, mask: np.ndarray, scan: Scan, label_values: Sequence[int]) -> None:
    with replacing(path) as draft:
        if scan.spatial_dims == 3:
            values = np.array(label_values, np.min_scalar_type(max(label_values)))
            write_nifti(draft, values[mask], scan)
        elif len(label_values) == 2:
            draft.write_bytes(_two_class_png(mask))
        else:
            picture = Image.fromarray(mask.T)
            picture.putpalette(PALETTE.tobytes())
            picture.save(draft, "PNG", compress_level=3)


def write_probabilities(path: Path, chances: np.ndarray, scan: Scan) -> None:
    """Each foreground class's probability: a page of a TIFF, or a NIfTI's fourth axis."""
    with replacing(path) as draft:
        if scan.spatial_dims == 3:
            write_nifti(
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


def _two_class_png(mask: np.ndarray) -> bytes:
    """Run-length coding suits a mask, and is about three times as fast as Pillow's."""
    from imagecodecs import PNG, png_encode

    pixels = np.ascontiguousarray(mask.T) * np.uint8(255)
    return bytes(png_encode(pixels, strategy=PNG.STRATEGY.RLE, filter=PNG.FILTER.NONE))
