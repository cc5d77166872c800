"""Decodes DICOM frames, and turns their stored numbers into what they stand for.

imagecodecs does the JPEG family, because pydicom's plugin for lossless JPEG is under the GPL.
"""

from collections.abc import Callable, Iterator
from functools import partial

import imagecodecs
import numpy as np
import pydicom

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.tags import Dataset, frame_count, frame_group, number, text

# MONAI Label needs pydicom 2.
if pydicom.__version__ < "3":
    from pydicom.encaps import generate_pixel_data_frame as _frames  # type: ignore[attr-defined]
    from pydicom.pixel_data_handlers import apply_color_lut, apply_modality_lut
else:
    from pydicom.encaps import generate_frames
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    def _frames(content: bytes, count: int) -> Iterator[bytes]:
        return generate_frames(content, number_of_frames=count)


_COMPRESSED = "1.2.840.10008.1.2.4."
_LOSSY_JPEG, _LOSSLESS_JPEG = ("50", "51", "53", "55"), ("57", "70")
_CODECS = {
    **dict.fromkeys(("80", "81"), "jpegls_decode"),
    **dict.fromkeys(("90", "91", "201", "202", "203"), "jpeg2k_decode"),
    **dict.fromkeys(("110", "111", "112"), "jpegxl_decode"),
}
_JPEG_2000 = b"\xff\x4f\xff\x51"
_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def stored_frames(dataset: Dataset) -> Callable[[int], np.ndarray]:
    """A function from a frame's index to its (height, width, samples), with colour as RGB."""
    if not any(dataset.get(f"{kind}PixelData") for kind in ("", "Float", "DoubleFloat")):
        raise InputError("it has no pixels, so it is cut short or holds only a header")
    syntax, count = dataset.file_meta.TransferSyntaxUID, frame_count(dataset)
    shape = dataset.Rows, dataset.Columns, dataset.get("SamplesPerPixel") or 1
    if syntax.startswith(_COMPRESSED):
        streams = list(_frames(dataset.PixelData, count))
        if (start := streams[0].find(_JPEG_2000, 0, 200)) >= 0:
            # The stream's own precision outranks the header's.
            dataset.BitsStored = min(streams[0][start + 42] % 128 + 1, dataset.BitsAllocated)
        return lambda frame: _decompress(dataset, streams[frame], shape)
    if not syntax.is_transfer_syntax:
        raise InputError(f"its pixels have a maker's private encoding, {syntax}")
    subsampled = text(dataset, "PhotometricInterpretation").endswith("422")
    if not syntax.is_compressed and "PixelData" in dataset:
        bits = count * shape[0] * shape[1] * (2 if subsampled else shape[2]) * dataset.BitsAllocated
        if len(dataset.PixelData) * 8 < bits:
            raise InputError("it is cut short")
        if dataset.BitsAllocated == 1:
            return lambda frame: _unpack(dataset.PixelData, frame, shape)
        # pydicom warns about padding.
        dataset.PixelData = dataset.PixelData[: (bits + 15) // 16 * 2]
    ybr = text(dataset, "PhotometricInterpretation").startswith("YBR")
    if subsampled and not syntax.is_compressed:
        pairs = np.frombuffer(dataset.PixelData, f"<u{dataset.BitsAllocated // 8}").reshape(-1, 4)
        dataset.PixelData = pairs[:, [0, 2, 3, 1, 2, 3]].tobytes()
    if ybr:
        dataset.PhotometricInterpretation = "RGB"  # pydicom 3 would convert, and 2 would not
    dataset.SamplesPerPixel, dataset.NumberOfFrames = shape[2], count
    if shape[2] > 1 and dataset.get("PlanarConfiguration") is None:
        dataset.PlanarConfiguration = 0
    frames = dataset.pixel_array.reshape(-1, *shape)
    return lambda frame: _tidy(dataset, frames[frame], ybr)


def meaning_of(dataset: Dataset, frame: int, stored: np.ndarray) -> np.ndarray:
    """Colours for a palette, bright as high, and the modality's own units such as Hounsfield's."""
    photometric = text(dataset, "PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        colours = apply_color_lut(stored[..., 0], dataset)[..., :3]
        plain = "RedPaletteColorLookupTableData" in dataset
        if plain and not dataset.file_meta.TransferSyntaxUID.is_little_endian:
            colours = colours.byteswap()  # pydicom takes such a table as little-endian
        deep = colours.itemsize > stored.itemsize
        return (colours >> 8).astype(np.uint8) if deep else colours
    if stored.shape[2] > 1:
        return stored
    inverted = photometric == "MONOCHROME1" and text(dataset, "Modality") not in ("CT", "PT")
    if dataset.get("ModalityLUTSequence"):
        values = apply_modality_lut(stored, dataset)
        top = 2 ** dataset.ModalityLUTSequence[0].LUTDescriptor[2] - 1
        return top - values if inverted else values
    if inverted:
        stored = sum(_stored_range(dataset)) - stored
    slope, intercept = rescaling_of(dataset, frame)
    if (slope, intercept) == (1, 0):
        return stored
    values = stored.astype(np.float64) * slope + intercept
    if slope % 1 or intercept % 1 or stored.dtype.kind == "f":
        return values
    # The smallest type that holds any stored value. A scan's fingerprint depends on it.
    low, high = sorted(int(end * slope + intercept) for end in _stored_range(dataset))
    return values.astype(np.min_scalar_type(high if low >= 0 else min(low, -high - 1)))


def rescaling_of(dataset: Dataset, frame: int) -> tuple[float, float]:
    holder = frame_group(dataset, frame, "PixelValueTransformationSequence")
    slope = number(holder, "RescaleSlope") or number(dataset, "DoseGridScaling") or 1
    return slope, number(holder, "RescaleIntercept")


def is_lossy(dataset: Dataset) -> bool:
    codec = dataset.file_meta.TransferSyntaxUID.removeprefix(_COMPRESSED)
    return codec in _LOSSY_JPEG or text(dataset, "LossyImageCompression") == "01"


def _stored_range(dataset: Dataset) -> tuple[int, int]:
    levels = 2 ** (dataset.get("BitsStored") or dataset.BitsAllocated)
    low = -levels // 2 if dataset.get("PixelRepresentation") else 0
    return low, low + levels - 1


def _unpack(content: bytes, frame: int, shape: tuple[int, int, int]) -> np.ndarray:
    """A one-bit frame, which need not begin at a whole byte."""
    count = shape[0] * shape[1]
    start, skip = divmod(frame * count, 8)
    packed = np.frombuffer(content[start : start + count // 8 + 2], np.uint8)
    return np.unpackbits(packed, bitorder="little")[skip : skip + count].reshape(shape)


def _decompress(dataset: Dataset, stream: bytes, shape: tuple[int, int, int]) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    codec = syntax.removeprefix(_COMPRESSED)
    ybr = text(dataset, "PhotometricInterpretation").startswith("YBR_FULL")
    if codec in _CODECS:
        decode = getattr(imagecodecs, _CODECS[codec])
        ybr &= _CODECS[codec] == "jpegls_decode"  # the others undo their own colour transform
    elif codec in _LOSSY_JPEG + _LOSSLESS_JPEG:
        if b"\xff\xd9" not in stream[-64:]:
            raise InputError("it is cut short")  # the decoder would fill in the rest with grey
        lossy = codec in _LOSSY_JPEG
        # The stream's own markers outrank the header, and where it has none the header decides.
        marked = lossy and any(mark in stream[:64] for mark in (b"JFIF", b"\x0eAdobe"))
        stored = None if marked or shape[2] == 1 else "YCBCR" if ybr and lossy else "RGB"
        shown = "RGB" if shape[2] == 3 else None
        decode = partial(imagecodecs.jpeg8_decode, colorspace=stored, outcolorspace=shown)
        ybr &= not lossy
    else:
        raise InputError(f"its pixels are encoded as {syntax.name}, which is not supported")
    try:
        pixels = decode(stream)
    except RuntimeError:
        raise InputError(f"its pixels, encoded as {syntax.name}, are damaged") from None
    if pixels.shape[:2] != shape[:2] and shape[2] == 3:
        pixels = np.moveaxis(pixels, 0, -1)
    return _tidy(dataset, pixels.reshape(shape), ybr)


def _tidy(dataset: Dataset, pixels: np.ndarray, ybr: bool) -> np.ndarray:
    if pixels.dtype.kind == "f":
        return pixels
    size = max(dataset.BitsAllocated // 8, 1)
    pixels = pixels.astype(f"{'i' if dataset.get('PixelRepresentation') else 'u'}{size}")
    low, high = _stored_range(dataset)
    # The bits above those stored may hold an overlay, or lack the sign.
    if spare := 8 * size - (high - low).bit_length():
        pixels = pixels << spare >> spare
    if ybr:
        middle = np.float32((high + 1) / 2)
        rgb = (pixels - np.array([0, middle, middle], np.float32)) @ _YBR_TO_RGB
        return np.rint(rgb).clip(0, high).astype(pixels.dtype)
    return pixels
