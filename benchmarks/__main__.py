"""Runs the benchmarks in turn, and prints each ratio beside its target."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from benchmarks import gpu, interfaces, memory, prediction, release, training
from monai_superunet.errors import hide_tracebacks, unknown
from monai_superunet.utils.console import say
from monai_superunet.utils.tables import show_table

_BENCHMARKS = {
    "photograph": release.photograph,
    "command": release.command,
    "one_minute": release.one_minute,
    "ct": release.ct,
    "operations": training.operations,
    "predict": prediction.predict,
    "start": prediction.start,
    "interfaces": interfaces.interfaces,
    "memory": memory.memory,
    "waiting": training.waiting,
    "time_to_dice": training.time_to_dice,
    "gpu": gpu.patches,
}


def main(
    data: Annotated[Path, typer.Argument(help="CHASE_DB1, as downloaded.")],
    only: Annotated[list[str] | None, typer.Option(help=", ".join(_BENCHMARKS))] = None,
) -> None:
    """Takes about 30 minutes. Run nothing else meanwhile."""
    rows = []
    for name in only or _BENCHMARKS:
        if name not in _BENCHMARKS:
            raise unknown("benchmark", name, _BENCHMARKS)
        for row in _BENCHMARKS[name](data):
            say(f"{row.what}: {row.ours} | {row.baseline} | {row.result}")
            rows.append(row)
    table = pd.DataFrame(rows).replace({"met": {True: "yes", False: "NO"}})
    show_table(table.rename(columns=str.capitalize))
    raise typer.Exit(0 if all(row.met for row in rows) else 1)


hide_tracebacks()
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
