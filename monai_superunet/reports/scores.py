"""A page's table of mean scores."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from monai_superunet.metrics import caveats, summarise, summarise_classes


def describe_scores(scores: pd.DataFrame, class_names: Sequence[str]) -> dict[str, Any]:
    """The means, in a column for each class, and what a reader must know beside them."""
    scored = scores[scores["dice"].notna()]
    by_class = summarise_classes(scored)
    columns = [
        ("All classes" if by_class else class_names[1], summarise(scored)),
        *by_class.items(),
    ]
    rows = [[heading, *(own.get(heading, "") for _, own in columns)] for heading in columns[0][1]]
    return {
        "table": pd.DataFrame(rows, columns=["Score", *(name for name, _ in columns)]),
        "unit": " or ".join(scored["hd95_unit"].unique()),
        "caveats": caveats(scores),
    }
