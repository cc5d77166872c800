"""Reads the polygons and run-length masks of a COCO file, by category."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.scan import check_size, describe_size
from monai_superunet.utils.storage import read_json

# Every case of a dataset is in the same file, which only one thread needs to parse.
_PARSING = threading.Lock()


@dataclass(frozen=True)
class _Image:
    size: tuple[int, int] | None
    segmentations: dict[str, list[Any]]


def image_size(path: Path, image_id: int | str) -> tuple[int, int] | None:
    """The width and height of the picture that was marked, where the file gives them."""
    return _image(path, image_id).size


def read_categories(
    path: Path, image_id: int | str, size: tuple[int, ...]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each category's name, and the (x, y) mask of all its objects in a picture of `size`."""
    image = _image(path, image_id)
    if (own := image.size or size[:2]) != size:
        raise InputError(f"it is {describe_size(own)}, and its image is {describe_size(size)}")
    for name, segmentations in image.segmentations.items():
        if not all(segmentations):
            raise InputError(f"one {name!r} has only a box, and no outline")
        mask = np.zeros(size, bool)
        try:
            for segmentation in segmentations:
                if isinstance(segmentation, dict):
                    mask |= _from_runs(segmentation, size)
                else:
                    for polygon in segmentation:
                        _fill(mask, np.array(polygon, float).reshape(-1, 2))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"the outline of one {name!r} is damaged") from None
        yield name, mask


def _image(path: Path, image_id: int | str) -> _Image:
    state = path.stat()
    with _PARSING:
        images = _parse(path.absolute(), state.st_mtime_ns, state.st_size)
    if image_id not in images:
        raise InputError("the file lists no such image")
    if size := images[image_id].size:
        check_size(size)
    return images[image_id]


@lru_cache(maxsize=4)
def _parse(path: Path, *_state: int) -> dict[int | str, _Image]:
    content = read_json(path)
    try:
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        images = {}
        for image in content["images"]:
            width, height = image.get("width"), image.get("height")
            size = (int(width), int(height)) if width and height else None
            images[image["id"]] = _Image(size, defaultdict(list))
        for annotation in content.get("annotations", []):
            own = images[annotation["image_id"]].segmentations
            own[names[annotation["category_id"]]].append(annotation.get("segmentation"))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: each annotation needs an image and a category that the file lists."
        ) from None
    return images


def _fill(mask: np.ndarray, corners: np.ndarray) -> None:
    """Mark the pixels whose centres are inside a polygon. COCO's origin is a pixel's corner."""
    if len(corners) < 3 or not np.isfinite(corners).all():
        raise ValueError
    (x0, y0), (x1, y1) = (corners - 0.5).T, (np.roll(corners, 1, axis=0) - 0.5).T
    low, high = np.clip([np.floor(corners.min(0)), np.ceil(corners.max(0))], 0, mask.shape).astype(
        int
    )
    columns = np.arange(low[0], high[0])
    column, edge = np.nonzero((x0 < columns[:, None]) != (x1 < columns[:, None]))
    along = (columns[column] - x0[edge]) / (x1 - x0)[edge]
    rows = np.ceil(y0[edge] + along * (y1 - y0)[edge]).clip(low[1], high[1]).astype(int) - low[1]
    crossings = np.zeros(high - low + [0, 1], bool)
    np.logical_xor.at(crossings, (column, rows), True)
    inside = np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    mask[low[0] : high[0], low[1] : high[1]] |= inside


def _from_runs(encoded: dict[str, Any], size: tuple[int, ...]) -> np.ndarray:
    """The runs go down each column in turn, and the first is of background."""
    counts = encoded["counts"]
    lengths = _unpacked(counts) if isinstance(counts, str) else counts
    if tuple(encoded["size"]) != size[::-1] or sum(lengths) != size[0] * size[1]:
        raise ValueError
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def _unpacked(text: str) -> list[int]:
    """Run lengths from COCO's compressed form.

    A character holds five bits of a signed number, lowest first, and a sixth that says more follow.
    From the fourth on, a number is the difference from the length two before it.
    """
    lengths: list[int] = []
    number = bits = 0
    for character in text:
        more, part = divmod(ord(character) - ord("0"), 32)
        number, bits = number + (part << bits), bits + 5
        if not more:
            signed = number - (1 << bits) if part >= 16 else number
            lengths.append(signed + lengths[-2] if len(lengths) > 2 else signed)
            number = bits = 0
    return lengths
