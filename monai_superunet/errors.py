"""Faults that the user can put right, and how they are shown."""

import re
import sys
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from types import TracebackType

# MONAI's words for a config entry that it could not build, where the class is not ours.
_NOT_BUILT = re.compile(r"Failed to instantiate component '((?!monai_superunet)[\w.]+)'")


class InputError(ValueError):
    """A bad file or option. The message names it and the cause."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest match."""
    choices = list(choices)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def listing(heading: str, problems: Iterable[str]) -> InputError:
    """One error for many problems, a line each."""
    return InputError("\n  ".join([heading, *problems]))


def explain(error: BaseException) -> str | None:
    """A short message for a fault that is not a bug, however deeply MONAI has wrapped it."""
    for cause in _chain(error):
        if isinstance(cause, InputError):
            return str(cause)
        if isinstance(cause, OSError) and cause.strerror:
            return f"{cause.filename}: {cause.strerror}." if cause.filename else cause.strerror
        if isinstance(cause, MemoryError) or any(
            words in str(cause) for words in ("out of memory", "allocate memory")
        ):
            return (
                "Out of memory. Lower batch_size or patch_size to train, or window_size to "
                "predict, for example with --set batch_size=1."
            )
    for cause in _chain(error):
        if (entry := _NOT_BUILT.match(str(cause))) and cause.__cause__:
            return f"Cannot build {entry[1]} as the config has it: {cause.__cause__}"
    return None


def hide_tracebacks() -> None:
    """Let an uncaught fault that `explain` knows end the program with its message alone."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _show


def _show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(error, KeyboardInterrupt):
        print("Interrupted.", file=sys.stderr)
    elif message := explain(error):
        print(f"Error: {message}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
