"""Reads 2-D pictures as a viewer shows them."""

import math
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageOps

from monai_superunet.errors import InputError
from monai_superunet.io.scan import MAX_PIXELS, Scan, check_size

# Pillow's own guard would warn about pictures well below our limit.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or math.inf, MAX_PIXELS)  # type: ignore[assignment]

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "PPM", "WEBP")
# EXIF orientation -> (swap the axes, then reverse rows, then reverse columns)
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def picture_from_array(
    pixels: np.ndarray, *, indices: np.ndarray | None = None, lossy: bool = False
) -> Scan:
    """A scan of (height, width[, channels]) pixels. A second or fourth channel is opacity."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or not pixels.size:
        raise InputError(
            f"a picture is (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}"
        )
    check_size(pixels.shape[1::-1])
    alpha = None
    if pixels.shape[2] in (2, 4):
        pixels, opacity = pixels[..., :-1], pixels[..., -1]
        if opacity.min() != opacity.max():
            alpha = opacity.T.astype(np.float32) / float(opacity.max())
    return Scan(pixels.T, alpha=alpha, indices=None if indices is None else indices.T, lossy=lossy)


def read_picture(path: Path) -> Scan:
    try:
        picture = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError:
        raise InputError("its size is past the limit of 200 megapixels") from None
    with picture:
        check_size(picture.size)
        # Cameras store previews in a JPEG as further frames.
        if picture.format != "MPO":
            _check_one_page(getattr(picture, "n_frames", 1))
        lossy = picture.format in ("JPEG", "MPO", "WEBP")
        if _is_deep_colour_png(picture):
            return _read_deep_colour_png(path, picture)
        ImageOps.exif_transpose(picture, in_place=True)
        indices = np.asarray(picture) if picture.mode == "P" else None
        return picture_from_array(np.array(_plain(picture)), indices=indices, lossy=lossy)


def read_tiff(path: Path) -> Scan:
    """Pillow refuses or narrows several kinds of TIFF that tifffile reads whole."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        check_size((page.imagewidth, page.imagelength))
        further = sum(not other.aspage().is_reduced for other in tiff.pages[1:])
        _check_one_page(max(1 + further, tiff.series[0].size // page.size, page.imagedepth))
        kinds = tifffile.PHOTOMETRIC
        if page.photometric not in (kinds.MINISBLACK, kinds.RGB):
            # Palettes, inks and inverted greys need Pillow's conversion to colour.
            return read_picture(path)
        if page.samplesperpixel > 4:
            raise InputError(f"it has {page.samplesperpixel} channels, and a picture has up to 4")
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        upright = _upright(pixels, page.tags.valueof("Orientation", 1))
        return picture_from_array(upright, lossy=page.compression == tifffile.COMPRESSION.JPEG)


def _plain(picture: Image.Image) -> Image.Image:
    """`picture` in a mode whose numbers are brightness."""
    if picture.mode.startswith(("I", "F")) or picture.mode in ("L", "LA", "RGB", "RGBA"):
        return picture
    if picture.mode == "1":
        return picture.convert("L")
    return picture.convert("RGBA" if picture.has_transparency_data else "RGB")


def _is_deep_colour_png(picture: Image.Image) -> bool:
    tiles = getattr(picture, "tile", [])
    return picture.format == "PNG" and str(tiles[0][3]).startswith(("RGB;16", "RGBA;16", "LA;16"))


def _read_deep_colour_png(path: Path, picture: Image.Image) -> Scan:
    """Pillow keeps only the high byte, which is nearly black in a 12-bit photograph."""
    from imagecodecs import png_decode

    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return picture_from_array(_upright(png_decode(path.read_bytes()), orientation))


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, rows, columns = _ORIENTATIONS.get(int(orientation), (False, 1, 1))
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns])


def _check_one_page(pages: int) -> None:
    if pages > 1:
        raise InputError(
            f"it has {pages} pages. Save each as its own picture, or all as a NIfTI volume"
        )
