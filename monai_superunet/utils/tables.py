"""Tables as CSV files and on the terminal, in which users' names stay text."""

from pathlib import Path

import pandas as pd
from rich import box
from rich.table import Table

from monai_superunet.utils.console import show
from monai_superunet.utils.storage import replacing

# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
_FORMULA_START = r"^('*[=+\-@\t\r])"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    safe = table.replace(_FORMULA_START, r"'\1", regex=True)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, float_format="%.6g", errors="backslashreplace")


def read_scores(path: Path) -> pd.DataFrame:
    """A table of scores that `write_csv` wrote, with its names as they were."""
    table = pd.read_csv(
        path, dtype={"case": str, "subject": str}, keep_default_na=False, na_values=[""]
    )
    return table.replace(f"^'{_FORMULA_START[1:]}", r"\1", regex=True)


def show_table(table: pd.DataFrame) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        shown.add_column(str(column), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    show(shown)
