"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def evaluate(
    predictions: Annotated[str, Argument(help="A folder of masks, a file or a pattern.")],
    labels: Annotated[str, Argument(help="The reference labels, likewise.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for scores.csv, or a .csv file.")
    ] = None,
    fov: Annotated[str | None, Option(help="Field-of-view masks to score inside.")] = None,
) -> None:
    """Score saved masks against labels. AUC needs `predict --probabilities`."""
    from monai_superunet.prediction.scoring import report_scores
    from monai_superunet.workflows.evaluate import score_saved

    table = output if output is None or output.suffix == ".csv" else output / "scores.csv"
    report_scores(score_saved(predictions, labels, fov), table, field_of_view=bool(fov))
