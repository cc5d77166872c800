"""Lays a label on its image's grid, or says why it does not lie there."""

from dataclasses import replace

import numpy as np
from nibabel import affines, orientations

from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan, describe_size


def on_grid(
    classes: np.ndarray, label: Scan, image: Scan, *, other: str = "image", cropped: bool = False
) -> np.ndarray:
    """`classes`, which have the grid of `label`, on that of `image`.

    Args:
        other: what to call `image` in a message.
        cropped: whether the label may cover only a part of the image.
    """
    size = image.size
    if image.spatial_dims == 3 or (image.plane and label.plane):
        label, image = label.as_volume(), image.as_volume()
        classes = classes.reshape(label.size)
    if label.affine is None or image.affine is None:
        _check_size(classes, image, other)
        return classes
    affine, wanted = label.affine_in_millimetres, image.affine_in_millimetres
    turn = orientations.io_orientation(np.linalg.solve(wanted, affine))
    affine = affine @ orientations.inv_ornt_aff(turn, classes.shape)
    classes = orientations.apply_orientation(classes, turn)
    start = np.zeros(3, int)
    if cropped:
        start = np.rint(np.linalg.solve(wanted, affine)[:3, 3]).astype(int)
    else:
        _check_size(classes, image, other)
    # One slice has no extent across itself, and files disagree about its thickness.
    ends = [(0, side if side > 1 else 0) for side in classes.shape]
    corners = np.array(np.meshgrid(*ends, [1])).reshape(4, -1)
    shifted = wanted @ affines.from_matvec(np.eye(3), start)
    drift = np.linalg.norm((affine - shifted) @ corners, axis=0).max()
    # Programs that mark up a picture do not keep its place in space.
    if drift > 0.25 * affines.voxel_sizes(wanted).min() and (len(size) == 3 or start.any()):
        raise InputError(
            f"its spacing, origin or direction differs from its {other}'s, by {drift:.3g} mm"
        )
    return pasted(classes, start.tolist(), image.size, other).reshape(size)


def pasted(part: np.ndarray, start: list[int], size: tuple[int, ...], other: str) -> np.ndarray:
    """`part` in an empty grid of `size`, with its first pixel at `start`."""
    if part.shape == size and not any(start):
        return part
    whole = np.zeros(size, part.dtype, order="F")
    low, high = np.clip([start, np.add(start, part.shape)], 0, size)
    inside = part[tuple(map(slice, (low - start).clip(0), (high - start).clip(0)))]
    if lost := np.count_nonzero(part) - np.count_nonzero(inside):
        raise InputError(f"{lost:,} of its marked pixels lie outside its {other}")
    if inside.size:
        whole[tuple(map(slice, low, high))] = inside
    return whole


def covering(one: Scan, other: Scan) -> Scan:
    """An empty scan on the grid of `one`, grown to cover `other` too."""
    if one.as_volume().affine is None or other.as_volume().affine is None:
        return one
    one, other = one.as_volume(), other.as_volume()
    places = np.rint(_corners(other, one))
    low = np.minimum(places.min(axis=1), 0).astype(int)
    high = np.maximum(places.max(axis=1) + 1, one.size).astype(int)
    empty = np.broadcast_to(np.uint8(0), (1, *(high - low).tolist()))
    return replace(one, values=empty, affine=one.affine @ affines.from_matvec(np.eye(3), low))


def misfit(part: Scan, volume: Scan) -> float:
    """How many voxels the corners of `part` are from being voxels of `volume`."""
    if part.as_volume().affine is None:
        return 0
    places = _corners(part.as_volume(), volume).T
    nearest = np.rint(places).clip(0, np.subtract(volume.size, 1))
    return round(float(np.abs(places - nearest).max()), 2)


def _corners(part: Scan, volume: Scan) -> np.ndarray:
    """The corner voxels of `part`, as (3, 8) indices into `volume`."""
    corners = np.array(np.meshgrid(*[(0, side - 1) for side in part.size], [1])).reshape(4, -1)
    return (np.linalg.solve(volume.affine_in_millimetres, part.affine_in_millimetres) @ corners)[:3]


def _check_size(classes: np.ndarray, image: Scan, other: str) -> None:
    if classes.shape != image.size:
        sizes = describe_size(classes.shape), describe_size(image.size)
        raise InputError("it is {}, and its {other} is {}".format(*sizes, other=other))
