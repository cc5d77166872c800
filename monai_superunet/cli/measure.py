"""The `measure` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monai_superunet.cli import options as shared
from monai_superunet.cli.imports import import_monai

PixelSize = Annotated[
    float | None,
    Option(metavar="MM", help="Millimetres per pixel.", show_default="the file's own, if any"),
]
MaskImages = Annotated[
    str | None, Option("--images", help="The masks' images: a folder, a file or a pattern.")
]


def measure(
    masks: Annotated[str, Argument(help="A folder of masks, a file or a pattern.")],
    output: Annotated[Path, Option("--output", "-o", help="Where the table and the page go.")],
    images: MaskImages = None,
    pixel_size: PixelSize = None,
    classes: shared.Classes = None,
    background: shared.Background = None,
    ignore: shared.Ignore = None,
) -> None:
    """Measure any program's masks, and write a page to review them."""
    import_monai()
    from monai_superunet.data.scheme import LabelOptions
    from monai_superunet.workflows.measure import measure_masks

    options = LabelOptions(classes, background, ignore)
    measure_masks(masks, output, images=images, pixel_size=pixel_size, options=options)
