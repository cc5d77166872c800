"""How much the unitless measures change when a mask of vessels is turned or doubled in size.

python -m benchmarks.invariance CHASE_DB1
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from monai_superunet import Segmenter
from monai_superunet.analysis.vessels import measure_vessels

NEAREST = Image.Resampling.NEAREST
CHANGES = {
    "turned 90°": lambda mask: mask.rotate(90, NEAREST, expand=True),
    "turned 30°": lambda mask: mask.rotate(30, NEAREST, expand=True),
    "doubled": lambda mask: mask.resize((2 * mask.width, 2 * mask.height), NEAREST),
}


def unitless(mask: Image.Image) -> pd.Series:
    measures = pd.Series(measure_vessels(np.array(mask) > 0, (1, 1)))
    return measures[["tortuosity", "fractal_dimension", "branch_points"]]


def main(folder: Path) -> None:
    segment, rows = Segmenter("fundus_vessels"), []
    for path in sorted(folder.glob("Image_1[1-4][LR].jpg")):
        with Image.open(path.with_name(f"{path.stem}_1stHO.png")) as label:
            masks = {"observer": label.convert("L"), "predicted": Image.fromarray(segment(path))}
        for source, mask in masks.items():
            before = unitless(mask)
            for name, change in CHANGES.items():
                percent = 100 * (unitless(change(mask)) / before - 1).abs()
                rows.append({"masks": source, "change": name, **percent})
    print(
        pd.DataFrame(rows).groupby(["masks", "change"]).agg(["median", "max"]).round(1).to_string()
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
