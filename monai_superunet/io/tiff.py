"""Reads TIFF pictures, and the channels, stacks and spacing of ImageJ and OME-TIFF files."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from monai_superunet.io import pictures
from monai_superunet.io.scan import LPS_TO_RAS, Scan, check_grid, check_size, placed
from monai_superunet.io.units import millimetres_in

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)


def read_tiff(path: Path) -> Scan:
    """Pillow refuses or narrows several kinds of TIFF that tifffile reads whole."""
    with tifffile.TiffFile(path) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        check_size((page.imagewidth, page.imagelength))
        x, y, z = _spacing(tiff)
        sides = dict(zip(series.axes, series.shape, strict=True))
        stacked = {axis for axis, side in sides.items() if side > 1} - set("YXS")
        if stacked and len(tiff.series) == 1 and stacked <= set("CZ" if x and y and z else "C"):
            size = sides["X"], sides["Y"], sides.get("Z", 1)
            check_grid(size, series.size // math.prod(size))
            order = [series.axes.index(axis) for axis in "CSXYZ" if axis in sides]
            values = series.asarray().transpose(order).reshape(-1, *size)
            if x and y and z and "Z" in stacked:
                # A TIFF has no orientation. This is where ITK and Slicer put one.
                return placed(values, LPS_TO_RAS @ np.diag([x, y, z, 1]))
            scan = Scan(values[..., 0])
        else:
            further = sum(not other.aspage().is_reduced for other in tiff.pages[1:])
            pictures.check_one_page(max(1 + further, series.size // page.size, page.imagedepth))
            scan = _read_page(path, tiff, page)
            if page.tags.valueof("Orientation", 1) > 4:
                x, y = y, x
        return replace(scan, spacing=(x, y)) if x and y else scan


def _read_page(path: Path, tiff: tifffile.TiffFile, page: Any) -> Scan:
    kind, lossy = page.photometric, page.compression == COMPRESSION.JPEG
    inks = kind == PHOTOMETRIC.SEPARATED and (page.samplesperpixel, page.bitspersample) == (4, 8)
    known = kind in (*_PLAIN, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or not (known or inks or lossy):
        with Image.open(path, formats=["TIFF"]) as picture:
            return pictures.picture_from_pillow(picture)
    pixels = page.asarray()
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    pixels = pixels.reshape(page.imagelength, page.imagewidth, -1)
    pixels = pictures.upright(pixels, page.tags.valueof("Orientation", 1))
    alpha = indices = None
    rgba = kind == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    extras = tuple(page.extrasamples) or ((EXTRASAMPLE.UNASSALPHA,) if rgba else ())
    if extras and extras[-1] != EXTRASAMPLE.UNSPECIFIED:
        pixels, alpha = pixels[..., :-1], pictures.alpha_of(pixels[..., -1].T)
    elif rgba and not np.ptp(pixels[..., -1]):
        pixels = pixels[..., :-1]  # RGBX, whose fourth sample only pads the pixel
    if inks:
        pixels = pictures.inks_to_rgb(pixels)
    elif kind == PHOTOMETRIC.PALETTE:
        indices = pixels[..., 0].astype(np.min_scalar_type(2**page.bitspersample - 1))
        colours = page.colormap.T
        # Some programs fill the 16-bit table with 8-bit colours.
        pixels = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)[indices]
        indices = indices.T
    elif kind == PHOTOMETRIC.MINISWHITE and not _is_boolean_array(tiff, page):
        pixels = _inverted(pixels, page.bitspersample)
    return Scan(pixels.T, alpha=alpha, indices=indices, lossy=lossy)


def _is_boolean_array(tiff: tifffile.TiffFile, page: Any) -> bool:
    """tifffile stores True as 1, yet labels the file white-is-zero."""
    return page.bitspersample == 1 and (tiff.is_shaped or page.software == "tifffile.py")


def _inverted(pixels: np.ndarray, bits: int) -> np.ndarray:
    if bits < 8:
        top = np.uint8(2**bits - 1)
        return (top - pixels.astype(np.uint8)) * (np.uint8(255) // top)
    return 2**bits - 1 - pixels if pixels.dtype.kind == "u" else pixels.max() - pixels


def _spacing(tiff: Any) -> list[float | None]:
    """Millimetres along x, y and z. Dots per inch describe a print, so they do not count."""
    stated: list[tuple[Any, str]] = [(None, "")] * 3
    if tiff.is_ome:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        tags = {} if pixels is None else pixels.attrib
        stated = [
            (tags.get(f"PhysicalSize{axis}"), tags.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XYZ"
        ]
    elif tiff.is_imagej:
        tags, page = tiff.imagej_metadata, tiff.pages.first
        unit = str(tags.get("unit", ""))
        ratios = [page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"]
        x, y = (length / count if count else None for count, length in ratios)
        stated = [(x, unit), (y, tags.get("yunit", unit))]
        stated.append((tags.get("spacing"), tags.get("zunit", unit)))
    return [abs(float(size or 0)) * (millimetres_in(unit) or 0) or None for size, unit in stated]
