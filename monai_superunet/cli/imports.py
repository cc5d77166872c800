"""Shortens a command's start and end."""

import gc
import sys


def import_monai() -> None:
    """Import it with the garbage collector paused, which saves about a fifth of the time.

    Its objects live as long as the command, so they are also left out of later collections.
    """
    if "monai" in sys.modules:
        return
    gc.disable()
    try:
        import monai  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
