"""How well each vessel measure agrees with the first observer's on CHASE_DB1's test children.

python -m benchmarks.agreement CHASE_DB1
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from monai_superunet import Segmenter
from monai_superunet.analysis.measurements import THIN_COLUMNS, measure_mask
from monai_superunet.io.reader import read_image

BUNDLES = ("chase_db1", "fundus_vessels")
MEASURES = (*THIN_COLUMNS, "components", "longest_diameter")


def icc(ratings: np.ndarray) -> tuple[float, float, float]:
    """ICC(2,1) of (cases, raters), for absolute agreement, and its 95% interval."""
    n, k = ratings.shape
    by_case, by_rater = ratings.mean(axis=1, keepdims=True), ratings.mean(axis=0)
    cases, raters = k * by_case.var(ddof=1), n * by_rater.var(ddof=1)
    error = np.square(ratings - by_case - by_rater + ratings.mean()).sum() / ((n - 1) * (k - 1))
    value = (cases - error) / (cases + (k - 1) * error + k * (raters - error) / n)
    # Satterthwaite's degrees of freedom.
    a = k * value / (n * (1 - value))
    parts = np.array([a * raters, (1 + a * (n - 1)) * error])
    freedom = parts.sum() ** 2 / (parts**2 / (k - 1, (n - 1) * (k - 1))).sum()
    noise = k * raters + (k * n - k - n) * error
    ratios = stats.f.ppf((0.975, 0.025), n - 1, freedom)
    low, high = n * (cases - ratios * error) / (ratios * noise + n * cases)
    return value, low, high


def measure_eyes(folder: Path, pattern: str = "Image_1[1-4][LR].jpg") -> pd.DataFrame:
    segmenters = {name: Segmenter(name) for name in BUNDLES}
    rows = []
    for path in sorted(folder.glob(pattern)):
        masks = {name: segment(path).T for name, segment in segmenters.items()}
        for name, ending in (("first", "1stHO"), ("second observer", "2ndHO")):
            label = read_image(path.with_name(f"{path.stem}_{ending}.png"), 2)
            masks[name] = (label.values[0] > 0).astype(np.uint8)
        for name, mask in masks.items():
            (row,) = measure_mask(mask, ["-", "vessel"], image=read_image(path, 2), thin=["vessel"])
            rows.append({"eye": path.stem, "rater": name, **row})
    return pd.DataFrame(rows).set_index(["rater", "eye"]).sort_index()


def main(folder: Path) -> None:
    table, raters = measure_eyes(folder), ("second observer", *BUNDLES)
    print("| Measure | First observer's mean ± SD |", " | ".join(raters), "|")
    for measure in MEASURES:
        first = table.loc["first", measure]
        cells = [f"`{measure}`", f"{first.mean():.4g} ± {first.std():.2g}"]
        for rater in raters:
            other = table.loc[rater, measure]
            agreement = "{:.2f} ({:.2f} to {:.2f})".format(*icc(np.stack([first, other], axis=1)))
            cells.append(f"{agreement}, {other.mean() / first.mean() - 1:+.1%}".replace("-", "−"))
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
