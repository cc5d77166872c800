"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from monai_superunet.cli import options as shared
from monai_superunet.cli.imports import import_monai


def compare(
    data: shared.Data,
    output: Annotated[Path, Option("--output", "-o", help="The study's folder.")],
    networks: Annotated[
        str, Option(help="Names or dotted paths with commas, or all. The first is the reference.")
    ],
    folds: Annotated[int, Option(min=1, help="1 uses the dataset's own split.")] = 5,
    seeds: Annotated[
        int | None,
        Option(
            min=1,
            help="Train each network on each fold with this many seeds.",
            show_default="3 in a new study",
        ),
    ] = None,
    margin: Annotated[
        float, Option(help="Networks that differ by less Dice than this are equivalent.")
    ] = 0.01,
    vary: Annotated[
        str | None, Option(metavar="KEY=A,B", help="Also train with each value of this setting.")
    ] = None,
    bundle: shared.TrainingBundle = None,
    width: shared.Width = None,
    as_published: shared.AsPublished = False,
    recipe: shared.Recipe = None,
    epochs: shared.Epochs = None,
    minutes: Annotated[
        float | None, Option(help="Give each run this time, in place of equal steps.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="The first of the seeds.")] = None,
    device: shared.Device = None,
    settings: shared.Overrides = None,
    resume: Annotated[
        bool, Option("--resume", help="Accepted, but a study always goes on where it stopped.")
    ] = False,
    pretrained: shared.Pretrained = None,
    images: shared.Images = None,
    labels: shared.Labels = None,
    subject: shared.Subject = None,
    classes: shared.Classes = None,
    background: shared.Background = None,
    ignore: shared.Ignore = None,
) -> None:
    """Train networks on the same folds, test their differences, and write a report."""
    import_monai()
    from monai_superunet.study import run_study
    from monai_superunet.workflows.train import TrainOptions

    overrides = shared.overrides(
        settings,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        device=device,
        pretrained=pretrained,
    )
    run_study(
        data,
        output,
        [name.strip() for name in networks.split(",") if name.strip()],
        folds=folds,
        seeds=seeds,
        margin=margin,
        vary=shared.parse_variation(vary) if vary else None,
        bundle=bundle,
        options=TrainOptions(None, width, recipe, True, overrides, as_published),
        data_options=shared.data_options(images, labels, subject, classes, background, ignore),
    )
