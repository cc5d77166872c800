"""Reads NRRD. pynrrd parses the file; the meaning of its axes and units is settled here.

The format is defined at https://teem.sourceforge.net/nrrd/format.html.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.pictures import picture_from_array
from monai_superunet.io.scan import LPS_TO_RAS, MILLIMETRES, Scan, check_grid, placed
from monai_superunet.io.units import millimetres_in

Header = dict[str, Any]

_SPATIAL_KINDS = ("domain", "space", "???", "none")
# ITK and Slicer take every other space as LPS.
_TO_RAS = {
    ("ras", "right-anterior-superior"): np.eye(4),
    ("las", "left-anterior-superior"): np.diag([-1.0, 1.0, 1.0, 1.0]),
}


def read_nrrd(path: Path) -> Scan:
    header, files, offset = _parse(path)
    sizes = header["sizes"].tolist()
    axes = _spatial_axes(header)
    others = [axis for axis in range(len(sizes)) if axis not in axes]
    size = [*(sizes[axis] for axis in axes), 1][:3]
    check_grid(size, math.prod(sizes[axis] for axis in others))
    values = _read_values(header, files, offset).transpose(*others[::-1], *axes).reshape(-1, *size)
    scan = placed(values, *_geometry(header, axes), flat=len(axes) < 3)
    if scan.spatial_dims == 2 and "RGBA-color" in header.get("kinds", ()):
        picture = picture_from_array(scan.values.T)
        return replace(scan, values=picture.values, alpha=picture.alpha)
    return scan


def read_nrrd_header(path: Path) -> Header:
    """The fields and the key-value pairs, with text that is not ASCII kept."""
    return _parse(path)[0]


def nrrd_files(path: Path) -> list[Path]:
    """The files that hold the voxels."""
    return _parse(path)[1]


def _parse(path: Path) -> tuple[Header, list[Path], int]:
    """The header, the files that hold the voxels, and where in each the voxels begin."""
    lines: list[str] = []
    with path.open("rb") as file:
        while line := file.readline().rstrip(b"\r\n"):
            try:
                lines.append(line.decode())
            except UnicodeDecodeError:
                lines.append(line.decode("latin-1"))
        offset = file.tell()
    starts = ("data file: LIST", "datafile: LIST")
    end = next((n + 1 for n, text in enumerate(lines) if text.startswith(starts)), len(lines))
    header = dict(nrrd.read_header(lines[:end]))
    detached = header.pop("data file", None) or header.pop("datafile", None)
    if not detached:
        return header, [path], offset
    names = lines[end:] or numbered_names(detached)
    return header, [path.parent / name for name in names], 0


def numbered_names(text: str) -> list[str]:
    """The files meant by "slice%03d.raw FIRST LAST STEP". Any other text is one name."""
    pattern, *numbers = text.split()
    if "%" not in pattern or len(numbers) < 3:
        return [text]
    first, last, step = map(int, numbers[:3])
    return [pattern % number for number in range(first, last + (1 if step > 0 else -1), step)]


def _read_values(header: Header, files: list[Path], offset: int) -> np.ndarray:
    share = np.array([math.prod(header["sizes"].tolist()) // len(files)])
    parts = []
    for path in files:
        with path.open("rb") as file:
            file.seek(offset)
            try:
                parts.append(nrrd.read_data(header | {"dimension": 1, "sizes": share}, file))
            except nrrd.errors.NRRDError as error:
                if str(error).startswith(("Size of the data", "Data ended")):
                    raise InputError("it does not hold as many voxels as its header says") from None
                raise
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return values.reshape(header["sizes"], order="F")


def _spatial_axes(header: Header) -> list[int]:
    """The rest are channels."""
    kinds = header.get("kinds", ["domain"] * header["dimension"])
    axes = [axis for axis, kind in enumerate(kinds) if kind.lower() in _SPATIAL_KINDS]
    if "space directions" in header:
        directions = header["space directions"]
        axes = [axis for axis in axes if np.isfinite(directions[axis]).all()]
    if len(axes) < 2:
        raise InputError("it has fewer than two axes in space, so it is not an image")
    if len(axes) == 2 and "time" in kinds and header["sizes"][kinds.index("time")] > 1:
        raise InputError("it is a series of pictures over time. Save each as its own picture")
    return axes[:3]


def _geometry(header: Header, axes: list[int]) -> tuple[np.ndarray, str | None]:
    affine = np.eye(4)
    if "space directions" in header:
        directions = np.array(header["space directions"])[axes, :3].T
        rows = len(directions)
        affine[:rows, : len(axes)] = directions
        affine[:rows, 3] = np.nan_to_num(header.get("space origin", np.zeros(rows))[:rows])
        units, scaled = header.get("space units", [])[:rows], True
    else:
        unknown = np.full(header["dimension"], np.nan)
        spacings = header.get("spacings", unknown)[axes]
        steps = np.nan_to_num(spacings, nan=1)
        affine[: len(axes), : len(axes)] = np.diag(steps)
        # An axis begins at the edge of its first cell, or at its first node.
        cells = np.array(header.get("centerings", header.get("centers", "").split()) or unknown)
        start = header.get("axis mins", unknown)[axes] + steps / 2 * (cells[axes] != "node")
        affine[: len(axes), 3] = np.nan_to_num(start)
        units = [header["units"][axis] for axis in axes] if "units" in header else []
        scaled = bool(np.isfinite(spacings).all())
    unit: str | None = "mm"
    if any(units):
        lengths = [length for length in map(millimetres_in, units) if length]
        if len(lengths) < len(units):
            unit = None
        else:
            unit = next((name for name, size in MILLIMETRES.items() if size == lengths[0]), "mm")
            affine[: len(lengths)] *= np.array(lengths)[:, None] / MILLIMETRES[unit]
    elif "space" not in header and np.array_equal(affine, np.eye(4)):
        unit = None  # what a converted photograph is given
    if len(axes) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    space = header.get("space", "").lower()
    turn = next((turn for names, turn in _TO_RAS.items() if space.startswith(names)), LPS_TO_RAS)
    return turn @ affine, unit if scaled else None
