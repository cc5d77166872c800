"""Turns tables of measurements and scores into the list of cases that a page shows."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from monai_superunet.io.masks import PALETTE
from monai_superunet.metrics import METRICS, class_column
from monai_superunet.reports.views import ViewFolder

Row = Mapping[Any, Any]

# column -> heading, in the page's order. {} stands for the row's unit.
_MEASURES = {
    "share": "Image share (%)",
    "area_mm2": "Area (mm²)",
    "pixels": "Area (px)",
    "volume_ml": "Volume (mL)",
    "voxels": "Volume (voxels)",
    "density": "Density (%)",
    "length": "Length ({})",
    "calibre": "Calibre ({})",
    "tortuosity": "Tortuosity",
    "fractal_dimension": "Fractal dimension",
    "branch_points": "Branch points",
    "components": "Components",
    "longest_diameter": "Longest diameter ({})",
}
_IN_MILLIMETRES = {"pixels": "area_mm2", "voxels": "volume_ml"}
_TAGS = {"corrected": "Corrected", "trained_on": "Seen in training"}


def list_cases(
    page_folder: Path,
    views: ViewFolder,
    class_names: Sequence[str],
    summary: pd.DataFrame | None = None,
    scores: pd.DataFrame | None = None,
) -> dict[str, Any]:
    """The data behind a page's list, with the worst case first.

    Args:
        page_folder: where the page goes.
        views: the cases' pictures.
        class_names: background first.
        summary: a row for each case and class, as in `summary.csv`.
        scores: a row for each case, as in `scores.csv`.
    """
    classes = list(class_names[1:])
    cases: dict[str, dict[str, Any]] = {}

    def case_of(row: Row) -> dict[str, Any]:
        name = str(row["case"])
        if name not in cases:
            cases[name] = {"name": name, "values": {}, "classes": {}, "view": views.read(name)}
        earlier = cases[name].get("tags", [])
        cases[name]["tags"] = [tag for key, tag in _TAGS.items() if row.get(key) or tag in earlier]
        return cases[name]

    for row in _rows(summary):
        case = case_of(row)
        case |= {"flagged": bool(row.get("review")), "reason": row.get("review_reason", "")}
        case["source"] = row.get("source", "")
        case["values"] = _numbers({"Uncertainty": row.get("uncertainty")})
        case["classes"][str(row.get("class", ""))] = _measures(row)
    for row in (row for row in _rows(scores) if "unpaired" not in row):
        case = case_of(row)
        own = _numbers({"Mean Dice": row.get("dice")}) if len(classes) > 1 else _scores(row)
        case["values"] = own | case["values"]
        for name in classes if len(classes) > 1 else ():
            case["classes"][name] = _scores(row, name) | case["classes"].get(name, {})
    ordered, order = _worst_first(list(cases.values()))
    return {
        "cases": ordered,
        "order": order,
        "classes": classes,
        "colours": [f"#{bytes(colour).hex()}" for colour in PALETTE[1 : len(class_names)]],
        "views": Path(os.path.relpath(views.path, page_folder)).as_posix(),
    }


def _rows(table: pd.DataFrame | None) -> list[Row]:
    """Each row without its empty cells."""
    records = [] if table is None else table.to_dict("records")
    return [{key: cell for key, cell in row.items() if not pd.isna(cell)} for row in records]


def _measures(row: Row) -> dict[str, float]:
    # The unit is in the heading, so millimetres and pixels never share a column or a histogram.
    values = {
        heading.format(row.get("unit", "px")): row[column] * (100 if "%" in heading else 1)
        for column, heading in _MEASURES.items()
        if column in row and _IN_MILLIMETRES.get(column) not in row
    }
    return _numbers(values)


def _scores(row: Row, class_name: str | None = None) -> dict[str, float]:
    unit = "mm" if row.get("hd95_unit") == "mm" else "px"
    headings = METRICS | {"hd95": f"HD95 ({unit})"}
    columns = {key: class_column(key, class_name) if class_name else key for key in headings}
    return _numbers({text: row.get(columns[key]) for key, text in headings.items()})


def _numbers(values: Row) -> dict[str, float]:
    known = {key: v for key, v in values.items() if v is not None and math.isfinite(v)}
    return {key: v if v == int(v) else float(f"{v:.5g}") for key, v in known.items()}


def _worst_first(cases: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], str]:
    """The cases in order, and that order in words."""
    cases = sorted(cases, key=lambda case: case["name"])

    def dice(case: Row) -> float:
        return case["values"].get("Dice", case["values"].get("Mean Dice", math.inf))

    def doubt(case: Row) -> tuple[bool, float]:
        return case.get("flagged", False), case["values"].get("Uncertainty", -1)

    if any(dice(case) < math.inf for case in cases):
        return sorted(cases, key=dice), "lowest Dice first"
    if any(doubt(case) != (False, -1) for case in cases):
        return sorted(cases, key=doubt, reverse=True), "flagged first, then the most uncertain"
    shares = pd.DataFrame(
        [{name: own.get(_MEASURES["share"]) for name, own in c["classes"].items()} for c in cases],
        dtype=float,
    )
    larger = shares.clip(lower=shares.median(), axis=1)
    unusual = ((shares - shares.median()).abs() / larger).max(axis=1).fillna(0)
    order = unusual.sort_values(ascending=False, kind="stable").index
    return [cases[index] for index in order], "the most unusual size first"
