"""The `predict` and `demo` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from monai_superunet.bundle import locate
from monai_superunet.cli import options as shared
from monai_superunet.cli.imports import import_monai
from monai_superunet.cli.measure import PixelSize


def demo(
    output: Annotated[Path, Option("--output", "-o", help="Where the results go.")] = Path("demo"),
) -> None:
    """Segment the vessels in a sample photograph. Needs no data and no network."""
    import_monai()
    from importlib.resources import files

    from monai_superunet.workflows import predict as workflow

    photograph = Path(str(files("skimage.data") / "retina.jpg"))
    typer.echo("Segmenting a sample. For your own: superunet predict YOUR_IMAGES -o predictions")
    workflow.predict([photograph], output, [locate.DEFAULT_BUNDLE], {})


def predict(
    inputs: Annotated[list[Path], Argument(help="Pictures, volumes or folders of them.")],
    output: Annotated[Path, Option("--output", "-o", help="Where the masks go.")],
    bundle: Annotated[
        list[str] | None,
        Option(
            help="A bundle's name or folder. Repeat it for an ensemble.",
            show_default=locate.DEFAULT_BUNDLE,
        ),
    ] = None,
    formats: Annotated[
        list[str] | None,
        Option("--format", help="Also write seg-nrrd, dicom-seg or rtstruct. Repeatable."),
    ] = None,
    pixel_size: PixelSize = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace masks that you have corrected.")
    ] = False,
    device: shared.Device = None,
    threshold: Annotated[float | None, Option(help="Foreground from this probability.")] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Write those too.")] = False,
    tta: Annotated[bool, Option("--tta", help="Average over mirror images; slower.")] = False,
    resume: shared.Resume = False,
    settings: shared.Overrides = None,
) -> None:
    """Write a mask and an overlay for each image, their measurements, and a page to review them."""
    import_monai()
    from monai_superunet.workflows import predict as workflow

    overrides = shared.overrides(
        settings,
        device=device,
        threshold=threshold,
        probabilities=probabilities,
        tta=tta,
        resume=resume,
        overwrite=overwrite,
        formats=formats or None,
        pixel_size=pixel_size,
    )
    workflow.predict(inputs, output, bundle or [locate.DEFAULT_BUNDLE], overrides)
