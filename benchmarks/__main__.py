"""Runs the benchmarks in turn, and prints each ratio beside its target."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from benchmarks import interfaces, memory, prediction, training
from benchmarks.release import against_release
from monai_superunet.errors import hide_tracebacks, unknown
from monai_superunet.utils.console import say
from monai_superunet.utils.tables import show_table

_BENCHMARKS = {
    "predict": prediction.predict,
    "start": prediction.start,
    "interfaces": interfaces.interfaces,
    "memory": memory.memory,
    "waiting": training.waiting,
    "time_to_dice": training.time_to_dice,
    "five_minutes": training.five_minutes,
}


def main(
    data: Annotated[Path, typer.Argument(help="CHASE_DB1, as downloaded.")],
    only: Annotated[list[str] | None, typer.Option(help=", ".join(_BENCHMARKS))] = None,
    release: Annotated[
        Path | None, typer.Option(help="A checkout of an earlier release, to time against alone.")
    ] = None,
) -> None:
    """Takes about 40 minutes. Run nothing else meanwhile."""
    rows = []
    benchmarks: dict[str, Any] = (
        {"release": partial(against_release, release=release)} if release else _BENCHMARKS
    )
    for name in only or benchmarks:
        if name not in benchmarks:
            raise unknown("benchmark", name, benchmarks)
        for row in benchmarks[name](data):
            say(f"{row.what}: {row.ours} {row.result}")
            rows.append(row)
    table = pd.DataFrame(rows).replace({"met": {True: "yes", False: "NO"}})
    show_table(table.rename(columns=str.capitalize))
    raise typer.Exit(0 if all(row.met for row in rows) else 1)


hide_tracebacks()
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
