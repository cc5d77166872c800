"""Writing files so that a kill or a full disk never leaves half of one."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from monai_superunet.errors import InputError

_LOCK = ".superunet.lock"
_DRAFT = ".superunet-draft"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{_DRAFT}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or "cannot be written", str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error


def lock_folder(folder: Path) -> BaseFileLock:
    """Create `folder` and hold it for this process. The system frees the lock after a kill."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder} is in use by another run. Choose another folder.") from None
    for left_by_a_kill in [*folder.glob(f".*{_DRAFT}"), *folder.glob(f"*/.*{_DRAFT}")]:
        # A subfolder with a lock of its own may be in use.
        if left_by_a_kill.parent == folder or not (left_by_a_kill.parent / _LOCK).exists():
            left_by_a_kill.unlink()
    return lock


def is_free(folder: Path) -> bool:
    """Whether `folder` is missing or holds only hidden files."""
    return not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))


def timestamped(parent: Path, name: str) -> Path:
    """A path in `parent`, named for the present time, that does not exist yet."""
    stamp = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (parent / (f"{stamp}-{copy}" if copy > 1 else stamp) for copy in count(1))
    return next(path for path in paths if not path.exists())
