"""Lines, arcs and waves of known length, width and tortuosity, and how closely they are measured.

python -m benchmarks.shapes
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from monai_superunet.analysis.measurements import measure_mask

_ALONG = np.linspace(0, 1, 1500)
# As complex numbers, in pixels.
CURVES = {
    "line": 200 * _ALONG + 0j,
    "quarter circle": 130 * np.exp(0.5j * np.pi * _ALONG),
    "half circle": 70 * np.exp(1j * np.pi * _ALONG),
    "gentle wave": 300 * _ALONG + 20j * np.sin(4 * np.pi * _ALONG),
    "tight wave": 240 * _ALONG + 12j * np.sin(8 * np.pi * _ALONG),
}


def draw(
    curve: np.ndarray, width: float, *, square: bool = False, spacing: Sequence[float] = (1, 1)
) -> np.ndarray:
    """The pixels whose centres lie within half of `width` of a densely sampled curve."""
    points = np.stack([curve.real, curve.imag], axis=1)
    points = points - np.floor(points.min(axis=0)) + np.ceil(width) + 2
    shape = ((points.max(axis=0) + width + 2) / spacing).astype(int)
    centres = np.indices(shape).reshape(2, -1).T * spacing
    distance, nearest = KDTree(points).query(centres, distance_upper_bound=width / 2)
    inside = np.isfinite(distance)
    if square:
        inside &= (nearest > 0) & (nearest < len(points) - 1)
    return inside.reshape(shape).astype(np.uint8)


def errors(
    curve: np.ndarray, width: float, *, square: bool = False, spacing: Sequence[float] = (1, 1)
) -> dict[str, float]:
    """The relative error of each measure of a drawn curve."""
    mask = draw(curve, width, square=square, spacing=spacing)
    (row,) = measure_mask(mask, ["background", "vessel"], pixel_size=spacing, thin=["vessel"])
    length = np.abs(np.diff(curve)).sum()
    truth = {"length": length, "tortuosity": length / abs(curve[-1] - curve[0]), "calibre": width}
    return {name: row[name] / true - 1 for name, true in truth.items()}


def trials() -> Iterator[dict]:
    random = np.random.default_rng(0)
    for name, width, square in product(CURVES, range(3, 16), (False, True)):
        for degrees in (0, 45, 90, *random.uniform(0, 360, 5)):
            curve = CURVES[name] * np.exp(1j * np.radians(degrees)) + random.random(2) @ (1, 1j)
            drawn = {"curve": name, "width": width, "square": square, "degrees": degrees}
            yield drawn | errors(curve, width, square=square)


if __name__ == "__main__":
    table = pd.DataFrame(trials())
    percent = 100 * table[["length", "tortuosity", "calibre"]].abs()
    print(f"Largest error in percent, over {len(table)} shapes")
    # Pixels cannot show a diagonal line's width more finely than in steps of 0.7.
    diagonal = (table["curve"] == "line") & (table["degrees"] == 45)
    groups = table["curve"].mask(diagonal, "line at exactly 45°")
    print(percent.groupby(groups, sort=False).max().round(1))
    print("Shapes beyond 3%, 2% or 5%")
    print(table[(percent > np.array([3, 2, 5])).any(axis=1)].round(3).to_string())
