"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monai_superunet.cli.imports import import_monai
from monai_superunet.cli.measure import MaskImages
from monai_superunet.cli.options import Background, Classes, Ignore


def evaluate(
    predictions: Annotated[str, Argument(help="A folder of masks, a file or a pattern.")],
    labels: Annotated[str, Argument(help="The reference labels, likewise.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A folder for scores.csv and a page, or a .csv file."),
    ] = None,
    images: MaskImages = None,
    fov: Annotated[str | None, Option(help="Field-of-view masks to score inside.")] = None,
    partial: Annotated[
        bool, Option("--partial", help="Score what pairs up, and record the rest.")
    ] = False,
    tolerance: Annotated[
        float | None, Option(help="Of surface Dice, in mm or pixels.", show_default="one pixel")
    ] = None,
    classes: Classes = None,
    background: Background = None,
    ignore: Ignore = None,
    predicted_classes: Annotated[
        str | None,
        Option(metavar="NAME=VALUE,...", help="As --classes, where the predictions differ."),
    ] = None,
) -> None:
    """Score saved masks against labels. AUC needs `predict --probabilities`."""
    import_monai()
    from monai_superunet.data.scheme import LabelOptions
    from monai_superunet.prediction.scoring import report_scores
    from monai_superunet.utils.console import say
    from monai_superunet.workflows.evaluate import score_saved, scores_path

    table = scores_path(output) if output else None
    folder = None if table == output else output
    scores = score_saved(
        predictions,
        labels,
        fov,
        options=LabelOptions(classes, background, ignore),
        predicted_classes=predicted_classes,
        partial=partial,
        tolerance=tolerance,
        page_folder=folder,
        images=images,
    )
    report_scores(scores, table, field_of_view=bool(fov))
    if folder:
        say(f"Open the report: {folder / 'report.html'}")
