"""Generated CT of 512×512×400 voxels."""

from pathlib import Path

import nibabel
import numpy as np

_SIZE, _SPACING = (512, 512, 400), (0.8, 0.8, 1.0)
_CELLS = (5, 5, 4)


def write_ct(folder: Path, seed: int) -> None:
    """A block of soft tissue in air, with a box for each of 99 classes, each of its own density."""
    random = np.random.default_rng(seed)
    image, label = _body()
    for number, cell in enumerate(list(np.ndindex(_CELLS))[:-1], start=1):
        start = 60 + np.array(cell) * 80 + random.integers(0, 20, 3)
        box = tuple(slice(side, side + 50) for side in start)
        image[box], label[box] = 10 * number, number
    # One thin class keeps the plan's spacing as fine as it can be.
    label[:, :, ::4][label[:, :, ::4] == 1] = 0
    _save(folder, f"case{seed}.nii", image, label, 1)


def write_noisy_ct(folder: Path, seed: int, step: int = 1) -> None:
    """Likewise with two classes of ball, compressed, and with only every `step`th voxel."""
    random = np.random.default_rng(seed)
    image, label = _body(step)
    places = np.ogrid[tuple(slice(0, side, step) for side in _SIZE)]
    for number in (1, 2) * 4:
        centre, radius = random.uniform(0.25, 0.75, 3) * _SIZE, random.uniform(30, 50)
        x, y, z = (np.float32((at - mid) ** 2) for at, mid in zip(places, centre, strict=True))
        ball = x + y < radius**2 - z
        image[ball], label[ball] = (0, 120, -120)[number], number
    image += random.integers(-20, 21, image.shape[::-1], np.int16).T
    _save(folder, f"case{seed}.nii.gz", image, label, step)


def _body(step: int = 1) -> tuple[np.ndarray, np.ndarray]:
    size, air = [len(range(0, side, step)) for side in _SIZE], 40 // step
    image = np.full(size, -1000, np.int16, "F")
    image[air:-air, air:-air] = 0
    return image, np.zeros(size, np.uint8, "F")


def _save(folder: Path, name: str, image: np.ndarray, label: np.ndarray, step: int) -> None:
    for role, values in (("images", image), ("labels", label)):
        (folder / role).mkdir(parents=True, exist_ok=True)
        volume = nibabel.Nifti1Image(values, np.diag([*np.multiply(_SPACING, step), 1]))
        nibabel.save(volume, folder / role / name)
