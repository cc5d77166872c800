"""The size and shape of each class in a mask."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, ndimage

from monai_superunet.analysis.components import Extent, class_extents
from monai_superunet.analysis.field import field_share
from monai_superunet.analysis.vessels import measure_vessels
from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan, describe_size

THIN_COLUMNS = ("density", "length", "calibre", "tortuosity", "fractal_dimension", "branch_points")
_SLENDER = 40


def measure_mask(
    mask: np.ndarray,
    class_names: Sequence[str],
    *,
    scan: Scan | None = None,
    image: Scan | np.ndarray | None = None,
    pixel_size: float | Sequence[float] | None = None,
    thin: Collection[str] | None = None,
) -> list[dict[str, Any]]:
    """A row of `summary.csv` for each foreground class. A measure that is undefined is None.

    Args:
        mask: class numbers, (x, y[, z]).
        class_names: by class number, background first.
        scan: gives the geometry. Without any, lengths are in pixels.
        image: the picture, (channels, x, y), in which to find the field of view for `density`.
            Without it the whole picture counts.
        pixel_size: in millimetres, one number or one for each axis. It replaces a picture's own
            scale, but a volume keeps its own.
        thin: the names of the classes that get `THIN_COLUMNS`. By default they are judged from
            this mask alone; `thin_classes` settles them for a dataset.
    """
    axes = _axes(mask.ndim, scan, pixel_size)
    steps = np.eye(mask.ndim) if axes is None else axes
    extents = class_extents(mask, steps)
    thin = thin_classes([mask], class_names) if thin is None else thin
    thin = set(thin) & set(class_names[1:]) if mask.ndim == 2 else ()
    field = mask.size * _field_share(mask, image) if thin else mask.size
    rows = []
    for value, name in enumerate(class_names[1:], start=1):
        extent = extents.get(value, Extent())
        real = None if axes is None else extent.count * abs(float(linalg.det(axes)))
        row: dict[str, Any] = {"class": name}
        if mask.ndim == 2:
            row |= {"pixels": extent.count, "area_mm2": real}
        else:
            millilitres = None if real is None else real / 1000
            row |= {"voxels": extent.count, "volume_mm3": real, "volume_ml": millilitres}
        row |= {
            "share": extent.count / mask.size,
            "components": extent.components,
            "longest_diameter": extent.longest_diameter,
            "unit": "px" if axes is None else "mm",
        }
        row |= dict.fromkeys(THIN_COLUMNS if thin else ())
        if name in thin:
            row |= measure_vessels(mask == value, np.linalg.norm(steps, axis=1).tolist())
            row["density"] = extent.count / field
        rows.append(row)
    return rows


def thin_classes(masks: Iterable[np.ndarray], class_names: Sequence[str]) -> list[str]:
    """The classes that are thin, like vessels, in most of the pictures that have them."""
    lead: Counter[int] = Counter()
    for mask in masks:
        for value in range(1, len(class_names)):
            if mask.ndim == 2 and (found := mask == value).any():
                lead[value] += 1 if _is_thin(found) else -1
    return [name for value, name in enumerate(class_names) if lead[value] > 0]


def _is_thin(structure: np.ndarray) -> bool:
    """Whether its pieces are, on the whole, many times as long as they are wide."""
    pieces = ndimage.label(structure, np.ones((3, 3)))[0]
    padded = np.pad(pieces, 1)
    areas = np.bincount(pieces[structure])
    outlines = np.zeros(len(areas))
    for one, other in ((padded[1:], padded[:-1]), (padded[:, 1:], padded[:, :-1])):
        edge = one != other
        outlines += np.bincount(one[edge] + other[edge], minlength=len(areas))
    # The outline squared over the area is 16 for a square, 20 for a disc and 40 for an 8:1 bar.
    # Judging each piece keeps many small blobs, such as nuclei, from passing for one long vessel.
    return bool(areas[outlines**2 > _SLENDER * areas].sum() > areas.sum() / 2)


def _axes(
    dims: int, scan: Scan | None, pixel_size: float | Sequence[float] | None
) -> np.ndarray | None:
    """A step along each axis, as a row in millimetres; None where the scale is unknown."""
    spacing = scan.spacing if scan else None
    if pixel_size is not None:
        given = np.atleast_1d(np.array(pixel_size, float))
        if given.shape not in {(1,), (dims,)} or not (np.isfinite(given) & (given > 0)).all():
            raise InputError(
                f"The pixel size must be a positive number of millimetres, or one for each of the "
                f"{dims} axes; got {pixel_size}."
            )
        if dims == 2 or not spacing:
            return np.eye(dims) * given
    if not scan or not spacing:
        return None
    if dims == 2 or scan.affine is None:
        return np.diag(np.array(spacing, float))
    # The axes of a scan with a tilted gantry are not at right angles.
    axes = scan.affine[:3, :3].T
    return axes * spacing[0] / np.linalg.norm(axes[0])


def _field_share(mask: np.ndarray, image: Scan | np.ndarray | None) -> float:
    if image is None:
        return 1.0
    values = image.values if isinstance(image, Scan) else image
    if values.shape[1:] != mask.shape:
        sizes = describe_size(values.shape[1:]), describe_size(mask.shape)
        raise InputError("The image is {} and its mask is {}.".format(*sizes))
    return field_share(values, mask)
