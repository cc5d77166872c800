"""Reads 2-D pictures as a viewer shows them."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    WebPImagePlugin,
)

from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan, check_size

# `Image.open` warns about pictures well below our limit, and its own limit is a global setting.
_OPENERS: dict[bytes, Callable[[str], Image.Image]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8\xff": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
    b"P": PpmImagePlugin.PpmImageFile,
}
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
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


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
        pixels, alpha = pixels[..., :-1], alpha_of(pixels[..., -1].T)
    return Scan(pixels.T, alpha=alpha, indices=None if indices is None else indices.T, lossy=lossy)


def alpha_of(opacity: np.ndarray) -> np.ndarray | None:
    top = opacity.max()
    return None if opacity.min() == top != 0 else opacity.astype(np.float32) / float(top or 1)


def read_picture(path: Path) -> Scan:
    with path.open("rb") as file:
        start = file.read(30)
        if stated := _jpeg_header(start, file) or _webp_header(start, file):
            size, bits, exif = stated
            check_size(size)
            # Pillow's readers for these two formats apply its limit themselves.
            if bits > 8 or size[0] * size[1] > (Image.MAX_IMAGE_PIXELS or np.inf):
                return _read_without_pillow(path, exif)
    unknown = InputError("it is not a picture or a volume in a known format")
    opener = next((kind for mark, kind in _OPENERS.items() if start.startswith(mark)), None)
    if opener is None:
        raise unknown
    try:
        picture = opener(str(path))
    except SyntaxError:
        raise unknown from None
    with picture:
        check_size(picture.size)
        if _is_deep_colour_png(picture):
            # Pillow keeps only the high byte, which is nearly black in a 12-bit photograph.
            return _read_without_pillow(path, picture.getexif().tobytes())
        return picture_from_pillow(picture)


def picture_from_pillow(picture: Image.Image) -> Scan:
    check_one_page(getattr(picture, "n_frames", 1))
    lossy = picture.format in ("JPEG", "WEBP")
    ImageOps.exif_transpose(picture, in_place=True)
    indices = np.asarray(picture) if picture.mode == "P" else None
    return picture_from_array(np.array(_plain(picture)), indices=indices, lossy=lossy)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """(height, width, ...) pixels turned as their EXIF orientation asks."""
    swap, rows, columns = _ORIENTATIONS.get(int(orientation), (False, 1, 1))
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns])


def inks_to_rgb(cmyk: np.ndarray) -> np.ndarray:
    size = cmyk.shape[1::-1]
    return np.array(Image.frombytes("CMYK", (size[0], size[1]), cmyk.tobytes()).convert("RGB"))


def check_one_page(pages: int) -> None:
    if pages > 1:
        raise InputError(
            f"it has {pages} pages. Save each as its own picture, or all as a NIfTI volume"
        )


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


def _read_without_pillow(path: Path, exif: bytes) -> Scan:
    import imagecodecs

    content = path.read_bytes()
    if content.startswith(b"\x89PNG"):
        pixels = imagecodecs.png_decode(content)
    elif content.startswith(b"RIFF"):
        pixels = imagecodecs.webp_decode(content)
    else:
        # The decoder would fill in what is missing with grey.
        if content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
            raise InputError("it is cut short")
        pixels = imagecodecs.jpeg8_decode(content)
        if pixels.shape[2:] == (4,):
            pixels = inks_to_rgb(~pixels)  # JPEG stores inks inverted
    tags = Image.Exif()
    tags.load(exif)
    pixels = upright(pixels, tags.get(ExifTags.Base.Orientation, 1))
    return picture_from_array(pixels, lossy=not content.startswith(b"\x89PNG"))


def _jpeg_header(start: bytes, file: BinaryIO) -> tuple[tuple[int, int], int, bytes] | None:
    """The size, the bits in a sample, and the EXIF block."""
    if not start.startswith(b"\xff\xd8\xff"):
        return None
    file.seek(2)
    exif = b""
    while len(head := file.read(4)) == 4 and head[0] == 0xFF:
        segment = file.read(max(int.from_bytes(head[2:]) - 2, 0))
        if head[1] == 0xE1 and segment.startswith(b"Exif"):
            exif = segment
        if head[1] in _JPEG_FRAME_MARKERS and len(segment) >= 5:
            bits, height, width = struct.unpack(">BHH", segment[:5])
            return (width, height), bits, exif
    return None


def _webp_header(start: bytes, file: BinaryIO) -> tuple[tuple[int, int], int, bytes] | None:
    if start[8:15] != b"WEBPVP8" or len(start) < 30:
        return None
    # Each variant's offset, bits for a side, bits between the sides, and smallest side.
    offset, bits, stride, least = {b"X": (24, 24, 24, 1), b"L": (21, 14, 14, 1)}.get(
        start[15:16], (26, 14, 16, 0)
    )
    packed = int.from_bytes(start[offset:], "little")
    size = packed % 2**bits + least, (packed >> stride) % 2**bits + least
    file.seek(12)
    while len(head := file.read(8)) == 8:
        length = int.from_bytes(head[4:], "little")
        if head.startswith(b"EXIF"):
            return size, 8, file.read(length)
        file.seek(length + length % 2, 1)
    return size, 8, b""
