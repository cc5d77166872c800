"""Terminal output. Only the first process of a distributed job speaks."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any, cast

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_IN_ASCII = str.maketrans({"×": "x", "±": "+/-", "−": "-", "…": "...", "²": "2", "³": "3"})


class _Output:
    """Standard output, which no closed pipe or narrow encoding can make a run fail on."""

    def __getattr__(self, name: str) -> Any:
        if name == "rich_proxied_file":
            raise AttributeError(name)
        # A progress bar stands in for sys.stdout, and passes text back to the console.
        return getattr(getattr(sys.stdout, "rich_proxied_file", sys.stdout), name)

    def write(self, text: str) -> None:
        encoding = self.encoding or "utf-8"
        text = text if encoding.lower().startswith("utf") else text.translate(_IN_ASCII)
        try:
            self.__getattr__("write")(text.encode(encoding, "replace").decode(encoding))
            self.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())


# Without markup, so that brackets in a file's name are printed as they are.
console = Console(
    file=cast(IO[str], _Output()),
    markup=False,
    highlight=False,
    emoji=False,
    quiet=os.environ.get("RANK", "0") != "0",
)
_hushed = ContextVar("hushed", default=False)


def say(message: str) -> None:
    """Print without wrapping, so that commands and paths can be copied."""
    show(message, soft_wrap=True)


def show(content: RenderableType, *, soft_wrap: bool = False) -> None:
    if not _hushed.get():
        console.print(content, soft_wrap=soft_wrap)


@contextmanager
def only_progress() -> Iterator[None]:
    """Inside the block, progress bars are drawn and messages are not."""
    token = _hushed.set(True)
    try:
        yield
    finally:
        _hushed.reset(token)


def progress_bar() -> Progress:
    """A bar with the time left, drawn only on a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not console.is_terminal,
    )
