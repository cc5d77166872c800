"""The commands: each parses, calls and prints.

They import what they need when they run, since torch alone would make `--help` take seconds.
"""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from monai_superunet import __version__
from monai_superunet.cli import options as shared
from monai_superunet.cli.compare import compare
from monai_superunet.cli.evaluate import evaluate
from monai_superunet.cli.imports import import_monai
from monai_superunet.cli.label import label
from monai_superunet.cli.measure import measure
from monai_superunet.cli.predict import demo, predict
from monai_superunet.errors import explain

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    logging.getLogger("ignite").setLevel(logging.CRITICAL)  # it would repeat each error
    try:
        app(prog_name="superunet")
    except Exception as error:
        if message := explain(error):
            raise SystemExit(f"Error: {message}") from None
        raise


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Segment medical images, train on your own, and compare networks. For research only."""


for command in (demo, predict, measure, evaluate):
    app.command()(command)


@app.command("list")
def list_all() -> None:
    """Show the bundles and the networks."""
    import_monai()
    from monai_superunet.cli.listing import show_bundles, show_networks

    show_bundles()
    show_networks()


@app.command()
def train(
    data: shared.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The run's folder.", show_default="runs/<bundle>-<time>"),
    ] = None,
    bundle: shared.TrainingBundle = None,
    network: Annotated[
        str | None, Option(help="A name from `superunet list`, or a class's dotted path.")
    ] = None,
    width: shared.Width = None,
    as_published: shared.AsPublished = False,
    recipe: shared.Recipe = None,
    epochs: shared.Epochs = None,
    minutes: shared.Minutes = None,
    seed: shared.Seed = None,
    device: shared.Device = None,
    settings: shared.Overrides = None,
    resume: shared.Resume = False,
    finetune: shared.Finetune = False,
    pretrained: shared.Pretrained = None,
    teacher: Annotated[
        str | None,
        Option(help="A bundle to learn from as well. It labels the images that have no label."),
    ] = None,
    images: shared.Images = None,
    labels: shared.Labels = None,
    subject: shared.Subject = None,
    classes: shared.Classes = None,
    background: shared.Background = None,
    ignore: shared.Ignore = None,
) -> None:
    """Train a network, and score it on the test split. The run is a new bundle."""
    began = time.monotonic()
    import_monai()
    from monai_superunet.workflows import train as workflow

    overrides = shared.overrides(
        settings,
        epochs=epochs,
        minutes=minutes,
        seed=seed,
        device=device,
        finetune=finetune,
        teacher=teacher,
    )
    overrides = overrides if pretrained is None else {"pretrained": pretrained} | overrides
    options = workflow.TrainOptions(network, width, recipe, resume, overrides, as_published)
    about_data = shared.data_options(images, labels, subject, classes, background, ignore)
    workflow.train(data, output, bundle, options, about_data, began)


app.command()(compare)


@app.command()
def export(
    bundle: Annotated[str, Argument(help="A bundle's name or folder.")],
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")],
) -> None:
    """Write one ONNX file that turns a picture into its mask."""
    import_monai()
    from monai_superunet.export import export_bundle
    from monai_superunet.utils.console import say

    say(export_bundle(bundle, output))


@app.command()
def upgrade(
    bundle: Annotated[str, Argument(help="A bundle's folder, or a study's.")],
) -> None:
    """Rewrite an older bundle's configs for MONAI's own command, and keep the old ones."""
    import_monai()
    from monai_superunet.workflows.upgrade import upgrade_all

    upgrade_all(bundle)


app.command()(label)
