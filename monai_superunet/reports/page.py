"""What every `report.html` shares: its template, and how it is put in place."""

import base64
import io
import re
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from monai_superunet.errors import InputError
from monai_superunet.utils.storage import write_bytes

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

REPORT = "report.html"
_SIGNATURE = re.compile(rb'<meta name="generator" content="superunet (\w+)" data-id="(\w+)">')


def write_page(folder: Path, command: str, template: str, **content: Any) -> Path:
    """Fill in a template as the folder's page.

    The page keeps the id of the one that it replaces, under which a browser stores the marks.
    """
    page_id = _signature(folder)[1] or uuid.uuid4().hex
    page = _templates().get_template(template)
    text = page.render(command=command, page_id=page_id, folder=folder.resolve().name, **content)
    write_bytes(folder / REPORT, text.encode(errors="backslashreplace"))
    return folder / REPORT


def author_of_page(folder: Path) -> str | None:
    """The command that wrote the folder's page; None if there is no page, or not one of ours."""
    return _signature(folder)[0]


def check_page_is_free(folder: Path, *commands: str) -> None:
    """Refuse to replace a page that none of `commands` wrote."""
    if (folder / REPORT).exists() and author_of_page(folder) not in commands:
        raise InputError(
            f"{folder / REPORT} was not made by an earlier `{commands[0]}` and would be "
            "overwritten. Choose another output folder."
        )


def inline(picture: "Figure | Image.Image") -> str:
    """A plot or a picture as an address that holds it."""
    content = io.BytesIO()
    if isinstance(picture, Image.Image):
        kind = "jpeg"
        picture.save(content, kind, quality=85)
    else:
        kind = "png"
        picture.savefig(content, format=kind, dpi=150, metadata={"Software": None})
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _signature(folder: Path) -> tuple[str | None, str | None]:
    if (folder / REPORT).is_file():
        with (folder / REPORT).open("rb") as file:
            if found := _SIGNATURE.search(file.read(1024)):
                return found[1].decode(), found[2].decode()
    return None, None


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader

    environment = Environment(loader=PackageLoader(__package__), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
