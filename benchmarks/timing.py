"""A benchmark's rows, and timing things in turn."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    ours: str
    baseline: str
    result: str
    target: str
    met: bool


def in_turn(rounds: int, *tasks: Callable[[], object]) -> list[float]:
    """Each task's median seconds. They alternate, so that a drifting machine slows all alike."""
    seconds: list[list[float]] = [[] for _ in tasks]
    for _ in range(rounds + 1):
        for task, taken in zip(tasks, seconds, strict=True):
            began = time.perf_counter()
            task()
            taken.append(time.perf_counter() - began)
    return [median(taken[1:]) for taken in seconds]  # the first round warms up


def ratio_row(what: str, seconds: Sequence[float], target: float, least: bool = False) -> Row:
    """`seconds` are ours, then the baseline's. With `least`, that was stopped early."""
    ours, baseline = seconds
    over, ratio = "over " * least, baseline / ours
    times = f"{ours:.3g} s", f"{over}{baseline:.3g} s"
    return Row(what, *times, f"{over}{ratio:.3g}×", f"{target:g}×", ratio >= target)


def python(*arguments: object, cwd: Path | None = None) -> None:
    """Python takes the package from `cwd` before the installed one."""
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=cwd)


def measured(*module_and_arguments: object) -> tuple[float, float]:
    """A whole command's seconds, and its peak memory in GB."""
    began = time.perf_counter()
    command = [sys.executable, "-W", "ignore", "-m", *map(str, module_and_arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, usage.ru_maxrss * unit / 1e9


def superunet(*arguments: object) -> None:
    python("-m", "monai_superunet", *arguments)
