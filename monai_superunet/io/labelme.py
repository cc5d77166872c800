"""Reads labelme's JSON files, and draws their shapes as labelme's own export does."""

import base64
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from monai_superunet.errors import InputError
from monai_superunet.io.scan import check_size, describe_size
from monai_superunet.utils.storage import read_json

# labelme's own names for pixels that do not count, and for a hole in the shapes drawn before it.
IGNORE, _BACKGROUND = "__ignore__", "_background_"
_LINE_WIDTH, _POINT_RADIUS = 10, 5


def image_size(path: Path) -> tuple[int, int] | None:
    """The width and height of the picture that was marked. Early versions do not give them."""
    return _size(_load(path))


def read_shapes(path: Path, size: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Each label's name, and the (x, y) mask of all its shapes in a picture of `size`."""
    content = _load(path)
    own = _size(content) or size[:2]
    if own != size:
        raise InputError(f"it is {describe_size(own)}, and its image is {describe_size(size)}")
    try:
        shapes = content["shapes"]
        for name in dict.fromkeys(shape["label"] for shape in shapes):
            if name != _BACKGROUND:
                sheet = Image.new("L", (size[0], size[1]))
                for shape in shapes:
                    if shape["label"] in (name, _BACKGROUND):
                        _draw(ImageDraw.Draw(sheet), shape, int(shape["label"] == name))
                yield str(name), np.asarray(sheet).T > 0
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, OSError, OverflowError):
        raise InputError("one of its shapes lacks a label, or the points that it needs") from None


def _load(path: Path) -> dict[str, Any]:
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise InputError("it has no list of shapes, so it is not a labelme file")
    return content


def _size(content: dict[str, Any]) -> tuple[int, int] | None:
    width, height = content.get("imageWidth"), content.get("imageHeight")
    if not isinstance(width, int) or not isinstance(height, int):
        return None
    check_size((width, height))
    return width, height


def _draw(pen: ImageDraw.ImageDraw, shape: dict[str, Any], ink: int) -> None:
    kind = shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if kind in ("polygon", "oriented_rectangle"):
        pen.polygon(points, fill=ink, outline=ink)
    elif kind == "rectangle":
        xs, ys = zip(*points, strict=True)
        pen.rectangle([min(xs), min(ys), max(xs), max(ys)], fill=ink, outline=ink)
    elif kind in ("circle", "point"):
        (x, y), *rim = points
        radius = math.dist((x, y), *rim) if kind == "circle" else _POINT_RADIUS
        pen.ellipse([x - radius, y - radius, x + radius, y + radius], fill=ink, outline=ink)
    elif kind in ("line", "linestrip"):
        pen.line(points, fill=ink, width=_LINE_WIDTH)
    elif kind == "mask":
        (x, y), _ = points
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as stamp:
            pen.bitmap((int(x), int(y)), Image.fromarray(np.asarray(stamp) > 0), fill=ink)
    else:
        raise InputError(f"it has a shape of the unknown kind {kind!r}")
