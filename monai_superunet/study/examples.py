"""Pictures of where each network's mask of a case is wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import Case
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.writing import output_paths
from monai_superunet.reports import overlays

RIGHT, MISSED, EXTRA, WRONG_CLASS = 1, 2, 3, 4
# Told apart without red or green, and from the grey image.
LEGEND = {
    RIGHT: ("Correct", (190, 190, 190)),
    MISSED: ("Missed", (0, 160, 255)),
    EXTRA: ("Not in the label", (255, 140, 0)),
    WRONG_CLASS: ("Wrong class", (220, 60, 220)),
}
_LONGEST_SIDE = 560


def error_pictures(case: Case, runs: Sequence[Path]) -> list[Image.Image]:
    """The case with its label, and then with the errors of each run that tested it."""
    scheme, scan = Bundle(runs[0]).scheme, read_image(case.image)
    label = scheme.read(case.label or "", scan)
    saved = [output_paths(run / "test", case.name, scan.spatial_dims)[0] for run in runs]
    errors = [error_map(scheme.read_mask(mask, scan), label, scheme.ignore_index) for mask in saved]
    label = label * (label != scheme.ignore_index)
    if scan.spatial_dims == 2:
        picture = overlays.fitted_picture(scan, _LONGEST_SIDE)
        extent = np.array(scan.size)
    else:
        picture, (label, *errors), extent = _worst_slice(scan, label, errors)
    width, height = np.rint(extent * _LONGEST_SIDE / extent.max()).clip(min=1).astype(int).tolist()
    picture = picture.resize((width, height), Image.Resampling.BILINEAR)
    return [overlays.paint(picture, label), *(_paint_errors(picture, own) for own in errors)]


def error_map(mask: np.ndarray, label: np.ndarray, ignore_index: int | None) -> np.ndarray:
    """Each pixel's key in `LEGEND`; 0 where both are background, or the label is ignored."""
    errors = np.full(label.shape, WRONG_CLASS, np.uint8)
    errors[mask == label] = RIGHT
    errors[mask == 0] = MISSED
    errors[label == 0] = EXTRA
    errors[((mask == 0) & (label == 0)) | (label == ignore_index)] = 0
    return errors


def _worst_slice(
    scan: Scan, label: np.ndarray, errors: Sequence[np.ndarray]
) -> tuple[Image.Image, list[np.ndarray], np.ndarray]:
    """The slice in which the runs err most: its picture, its maps, and its width and height."""
    (volume, *maps), extent = overlays.upright(scan, scan.values[0], label, *errors)
    # The plane that it was acquired in; of equal ones, the axial.
    axis = 2 - int(np.argmax((extent / volume.shape).round(3)[::-1]))
    plane = tuple(other for other in range(3) if other != axis)
    wrong = np.sum([np.count_nonzero(own > RIGHT, axis=plane) for own in maps[1:]], axis=0)
    index = int(wrong.argmax()) if wrong.any() else overlays.fullest_slice(maps[0], axis)
    grey, *planes = (array.take(index, axis)[:, ::-1] for array in (volume, *maps))
    picture = Image.fromarray(overlays.as_bytes(grey.T, overlays.window_of(volume)))
    return picture.convert("RGB"), planes, np.delete(extent, axis)


def _paint_errors(picture: Image.Image, errors: np.ndarray) -> Image.Image:
    kinds = np.asarray(overlays.class_picture(errors, picture.size))
    pixels = np.array(picture.convert("L").convert("RGB")) // 2
    for kind, (_, colour) in LEGEND.items():
        pixels[kinds == kind] = colour
    return Image.fromarray(pixels)
