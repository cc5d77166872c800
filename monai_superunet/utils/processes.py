"""The device, and sharing work among the processes that `torchrun` starts."""

import atexit
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from monai_superunet.errors import InputError

_alone = ContextVar("alone", default=False)


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name`; by default this process's GPU where there is one."""
    if name in (None, "auto"):
        if not torch.cuda.is_available():
            alone = int(os.environ.get("WORLD_SIZE", 1)) == 1  # MPS has no process group
            return torch.device("mps" if alone and torch.backends.mps.is_available() else "cpu")
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).splitlines()[0][:120]
        raise InputError(f"Cannot use the device {name!r}: {cause}. Try cpu.") from None
    return device


def join_processes() -> None:
    """Join the job's process group, if `torchrun` started this process with others."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        backend = "gloo"
        if torch.cuda.is_available():
            torch.cuda.set_device(pick_device())
            # NCCL refuses processes that share a GPU.
            shared = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > torch.cuda.device_count()
            if distributed.is_nccl_available() and not shared:
                backend = "cpu:gloo,cuda:nccl"
        # Processes wait for each other over whole folders of images.
        distributed.init_process_group(backend, timeout=timedelta(hours=24))
        atexit.register(_leave)


def _leave() -> None:
    distributed.destroy_process_group()
    # Gloo's threads outlive the group. One still at work when Python exits may abort the job.
    time.sleep(0.5)


@contextmanager
def working_alone() -> Iterator[None]:
    """Inside the block, this process behaves as if it were the only one."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def rank() -> int:
    return distributed.get_rank() if process_count() > 1 else 0


def process_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() and not _alone.get() else 1


def own_share[T](items: Sequence[T]) -> list[T]:
    """This process's part of `items`; each item goes to exactly one process."""
    return list(items[rank() :: process_count()])


def gather[T](items: list[T]) -> list[T]:
    """Every process's `items`, joined, in every process."""
    if process_count() == 1:
        return items
    parts: list[Any] = [None] * process_count()
    distributed.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def decided_once[T](decide: Callable[[], T]) -> T:
    """Run `decide` in the first process, and give its result or `InputError` to all."""
    if process_count() == 1:
        return decide()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [decide()]
        except InputError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]
