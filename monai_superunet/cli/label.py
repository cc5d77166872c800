"""The `label` command."""

from typing import Annotated

from typer import Argument, Option

from monai_superunet.bundle import locate


def label(
    studies: Annotated[str, Argument(help="A folder of images, or a DICOMweb server's address.")],
    bundle: Annotated[str, Option(help="A bundle's name or folder.")] = locate.DEFAULT_BUNDLE,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[
        str, Option(help="The address to listen on. The server has no authentication.")
    ] = "127.0.0.1",
    allow_origin: Annotated[
        list[str] | None, Option(help="A web page's origin that may call the server. Repeatable.")
    ] = None,
) -> None:
    """Start a MONAI Label server, to correct masks and fine-tune on them."""
    from monai_superunet.label.server import serve

    serve(studies, bundle, host, port, allow_origin or [])
