"""A page's table of mean scores."""

from collections.abc import Sequence

import pandas as pd

from monai_superunet.metrics import METRICS


def score_table(scores: pd.DataFrame, class_names: Sequence[str]) -> pd.DataFrame:
    """Mean ± SD of each score, with the cases that it counts, in a column for each class."""
    suffixes = {name: f"_{name}" for name in class_names[1:]}
    suffixes = {"All classes": ""} | suffixes if len(suffixes) > 1 else {class_names[1]: ""}
    units = scores["hd95_unit"] if "hd95_unit" in scores else pd.Series("pixels", scores.index)
    rows = []
    for column, heading in METRICS.items():
        # Millimetres and pixels have no mean together.
        groups = scores.groupby(units) if column == "hd95" else [("", scores)]
        for unit, own in groups:
            cells = [_mean(own.get(column + suffix)) for suffix in suffixes.values()]
            if any(cells):
                rows.append([f"{heading} ({unit})" if unit else heading, *cells])
    return pd.DataFrame(rows, columns=["Score", *suffixes])


def _mean(values: pd.Series | None) -> str:
    if values is None or not values.count():
        return ""
    digits = 1 if abs(values.mean()) >= 10 else 3
    spread = f" ± {values.std():.{digits}f}" if values.count() > 1 else ""
    return f"{values.mean():.{digits}f}{spread} (n = {values.count()})"
