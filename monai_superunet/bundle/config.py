"""Working with the text of MONAI's configs."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from monai_superunet.utils.storage import write_text

Config = dict[str, Any]
_LINE = 120


def component(target: str, **arguments: Any) -> Config:
    """A config entry. A dotted `target` that starts with a dot is in this package."""
    return {"_target_": f"monai_superunet{target}" if target[0] == "." else target, **arguments}


def references(*names: str) -> Config:
    """Arguments that refer to the entries of the same names."""
    return {name: f"@{name}" for name in names}


def needed_by(config: Config, keys: Iterable[str]) -> set[str]:
    """`keys`, and every top-level entry that they refer to, however indirectly."""
    needed: set[str] = set()
    waiting = set(keys)
    while waiting := (waiting & config.keys()) - needed:
        needed |= waiting
        waiting = referred_to([config[key] for key in waiting])
    return needed


def referred_to(entries: Any) -> set[str]:
    return set(re.findall(r"[@%](\w+)", repr(entries)))


def as_text(value: Any) -> str:
    """What a user typed. MONAI turns 2018 into a number, and every # of a string into ::."""
    if isinstance(value, tuple):  # and a,b into a tuple
        return ",".join(map(as_text, value))
    return value.replace("::", "#") if isinstance(value, str) else str(value)


def as_path(value: Any) -> Path:
    return Path(as_text(value)).expanduser()


def write_config(path: Path, config: Config) -> None:
    """As JSON for people to read: whatever fits on a line stays on one."""
    write_text(path, _formatted(config, 0, _LINE) + "\n")


def _formatted(value: Any, indent: int, used: int) -> str:
    whole = json.dumps(value)
    if not isinstance(value, dict | list) or not value or used + len(whole) < _LINE:
        return whole
    pairs = value.items() if isinstance(value, dict) else ((None, part) for part in value)
    lines = []
    for key, part in pairs:
        start = " " * (indent + 2) + ("" if key is None else f"{json.dumps(str(key))}: ")
        lines.append(start + _formatted(part, indent + 2, len(start)))
    return f"{whole[0]}\n" + ",\n".join(lines) + f"\n{' ' * indent}{whole[-1]}"
