"""A small generated dataset of vessel-like trees, for trying a bundle without its data."""

from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.draw import line_nd

_COUNTS = {"train": 8, "val": 2, "test": 2}
_SIZES = {2: (240, 256), 3: (36, 44, 32)}
_TINT = np.array([0.8, 0.42, 0.2])


def write_sample(
    folder: Path, spatial_dims: int = 2, classes: int = 2, channels: Sequence[str] = ()
) -> Path:
    """Write the sample, always the same, as `{train,val,test}/{images,labels}` in `folder`.

    With the keys of `channels`, an image is a file for each.
    """
    random = np.random.default_rng(0)
    for part, count in _COUNTS.items():
        for index in range(count):
            image, label = generate_case(random, _SIZES[spatial_dims], classes)
            name, ending = f"sample_{part}_{index}", ".png" if spatial_dims == 2 else ".nii.gz"
            shown = label * 255 if spatial_dims == 2 and classes == 2 else label
            # A channel is grey, and dim enough to pass for PET in SUV.
            grey = (image[..., 0] if spatial_dims == 2 else image) // 8
            images = {f"images/{name}_{key}": grey for key in channels} or {f"images/{name}": image}
            for file, values in (images | {f"labels/{name}": shown}).items():
                path = folder / part / (file + ending)
                path.parent.mkdir(parents=True, exist_ok=True)
                if spatial_dims == 2:
                    Image.fromarray(values).save(path)
                else:
                    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)
    return folder


def generate_case(
    random: np.random.Generator, size: tuple[int, ...], classes: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """A round, shaded, noisy image of dark trees, and its label. A picture is in colour."""
    centre = np.array(size) / 2
    offsets = np.moveaxis(np.indices(size), 0, -1) - centre
    radius = np.linalg.norm(offsets, axis=-1) / (0.47 * min(size))
    label = np.zeros(size, np.uint8)
    for tree in range(6):
        label[_tree(random, size) & (radius < 0.97)] = 1 + tree % (classes - 1)
    shade = 1 - 0.35 * radius**2 + ndimage.gaussian_filter(random.normal(0, 1, size), 10)
    contrast = ndimage.gaussian_filter(label * 0.6 / classes, 0.8)
    grey = (shade * (1 - contrast) + random.normal(0, 0.02, size)) * (radius < 1)
    image = grey[..., None] * _TINT if len(size) == 2 else grey * _TINT[0]
    return (image.clip(0, 1) * 255).astype(np.uint8), label


def _tree(random: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
    generations = 4
    lines = np.zeros((generations, *size), bool)
    last = np.array(size) - 1
    tips = [(last / 2, random.normal(size=len(size)))]
    for generation in range(generations):
        grown = []
        for point, heading in tips:
            for _ in range(3):
                heading = heading / np.linalg.norm(heading) + random.normal(0, 0.25, len(size))
                start, point = point, (point + heading * min(size) / 22).clip(0, last)
                lines[generation][line_nd(start, point, endpoint=True)] = True
            grown += [(point, heading + random.normal(0, 0.5, len(size))) for _ in range(2)]
        tips = grown
    radii = np.linspace(2.5, 1, generations)
    return np.any(
        [ndimage.distance_transform_edt(~line) <= r for line, r in zip(lines, radii, strict=True)],
        axis=0,
    )
