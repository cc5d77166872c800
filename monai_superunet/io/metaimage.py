"""Reads MetaImage: `.mha`, and `.mhd` with its data files.

The format is defined at https://docs.itk.org/en/latest/learn/metaio.html.
"""

import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.nrrd import numbered_names
from monai_superunet.io.scan import LPS_TO_RAS, Scan, check_grid, placed
from monai_superunet.io.units import millimetres_in

Header = dict[str, str]

_TYPES = {
    **{"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8", "FLOAT": "f4"},
    **{"UCHAR": "u1", "USHORT": "u2", "UINT": "u4", "ULONG": "u4", "ULONG_LONG": "u8"},
    "DOUBLE": "f8",
}
_MODALITIES = {"MET_MOD_CT": "CT", "MET_MOD_MR": "MR", "MET_MOD_NM": "NM", "MET_MOD_US": "US"}


def read_metaimage(path: Path) -> Scan:
    header, files, offset = _parse(path)
    sizes = list(map(int, header["DimSize"].split()))
    if len(sizes) < 2:
        raise InputError("it has fewer than two axes, so it is not an image")
    size, samples = [*sizes, 1][:3], int(header.get("ElementNumberOfChannels", 1))
    check_grid(size, samples * math.prod(sizes[3:]))
    share = samples * math.prod(sizes) // len(files)
    parts = [_read_values(header, file, offset, share) for file in files]
    values = np.concatenate(parts).reshape(-1, *size[::-1], samples)
    values = values.transpose(0, 4, 3, 2, 1).reshape(-1, *size)
    scan = placed(values, *_geometry(header, len(sizes)), flat=len(sizes) < 3)
    return replace(scan, modality=_MODALITIES.get(header.get("Modality", "")))


def metaimage_files(path: Path) -> list[Path]:
    """The files that hold the voxels."""
    return _parse(path)[1]


def _parse(path: Path) -> tuple[Header, list[Path], int]:
    """The header, the files that hold the voxels, and where in each the voxels begin."""
    header: Header = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in header and (line := file.readline(65536)):
            key, _, value = line.decode(errors="surrogateescape").partition("=")
            header[key.strip()] = value.strip()
        if not {"DimSize", "ElementType", "ElementDataFile"} <= header.keys():
            raise InputError("it has no complete MetaImage header")
        where = header["ElementDataFile"]
        if where.upper() == "LOCAL":
            return header, [path], file.tell()
        listed = where.split()[0] == "LIST"
        names = file.read().decode().splitlines() if listed else numbered_names(where)
    return header, [path.parent / name.strip() for name in names if name.strip()], 0


def _is_set(header: Header, *keys: str) -> bool:
    return any(header.get(key, "").lower().startswith(("t", "1")) for key in keys)


def _read_values(header: Header, path: Path, offset: int, count: int) -> np.ndarray:
    name = header["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")
    if name not in _TYPES:
        raise InputError(f"its values are {header['ElementType']}, not real numbers")
    big = _is_set(header, "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    stored = np.dtype((">" if big else "<") + _TYPES[name])
    length, skip = count * stored.itemsize, int(header.get("HeaderSize", 0))
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - length, 0) if skip == -1 else skip or offset)
        content = file.read()
    if _is_set(header, "CompressedData"):
        content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, length)
    elif "BinaryData" in header and not _is_set(header, "BinaryData"):
        content = np.array(content.split(), float).astype(stored).tobytes()
    if len(content) < length:
        raise InputError("it does not hold as many voxels as its header says")
    return np.frombuffer(content, stored, count).astype(_TYPES[name], copy=False)


def _geometry(header: Header, axes: int) -> tuple[np.ndarray, str | None]:
    def numbers(*keys: str, default: np.ndarray) -> np.ndarray:
        text = next((header[key] for key in keys if key in header), None)
        return default if text is None else np.array(text.split(), float)[: default.size]

    steps = numbers("ElementSpacing", "ElementSize", default=np.ones(axes))
    turn = numbers("TransformMatrix", "Orientation", "Rotation", default=np.eye(axes))
    origin = numbers("Offset", "Position", "Origin", default=np.zeros(axes))
    kept = min(axes, 3)
    affine = np.eye(4)
    affine[:kept, :kept] = (turn.reshape(axes, axes).T * steps)[:kept, :kept]
    affine[:kept, 3] = origin[:kept]
    # ITK gives a converted photograph a spacing of 1.
    placeholder = axes == 2 and np.array_equal(affine, np.eye(4))
    known = header.keys() & {"ElementSpacing", "ElementSize"} and not placeholder
    affine[:3] *= millimetres_in(header.get("DistanceUnits", "")) or 1
    return LPS_TO_RAS @ affine, "mm" if known else None
