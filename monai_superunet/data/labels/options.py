"""What the user, or the dataset's own `dataset.json`, says that the labels mean."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_superunet.data.labels.encoding import IGNORED, name_key
from monai_superunet.data.labels.values import parse_value, show_value
from monai_superunet.errors import InputError, listing
from monai_superunet.utils.storage import read_json

ANY = "any"
_LONGEST_RANGE = 65536


@dataclass(frozen=True)
class LabelOptions:
    """What the user said of the labels, as typed after --classes, --background and --ignore."""

    classes: str | None = None
    background: str | None = None
    ignore: str | None = None


@dataclass(frozen=True)
class Meaning:
    """The options, parsed. Each word is a value, a structure's name or `any`.

    Attributes:
        declared_in: the file that named the classes, if the user did not.
    """

    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    background: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    declared_in: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.classes or self.background or self.ignore)

    def numbered(self) -> list[tuple[str, int]]:
        """Each word with the class number that it is given."""
        roles = [(IGNORED, self.ignore), *enumerate([self.background, *self.classes.values()])]
        return [(word, number) for number, words in roles for word in words]

    def table(self) -> dict[float, int]:
        """The class number of each value that is given one."""
        pairs = ((parse_value(word), number) for word, number in self.numbered())
        return {value: number for value, number in pairs if value is not None}

    def rest(self) -> int | None:
        """The class that takes everything else."""
        return next((number for word, number in self.numbered() if word == ANY), None)


def parse_options(options: LabelOptions) -> Meaning:
    groups: dict[str, tuple[str, list[str]]] = {}
    for item in _items(options.classes):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not name or (equals and not value):
            raise InputError(f"{item!r} in --classes is not of the form NAME=VALUE.")
        for word in _expanded(value or name):
            own = name if equals or parse_value(word) is None else f"class_{word.lstrip('#')}"
            groups.setdefault(name_key(own), (own, []))[1].append(word)
    background, ignore = (
        (*groups.pop(role, ("", []))[1], *(w for item in _items(text) for w in _expanded(item)))
        for role, text in (("background", options.background), ("ignore", options.ignore))
    )
    meaning = Meaning({name: tuple(words) for name, words in groups.values()}, background, ignore)
    if ANY in (*background, *ignore):
        raise InputError("Only a class can be 'any'. Give --background and --ignore a value.")
    given: dict[float | str, int] = {}
    for word, number in meaning.numbered():
        key = name_key(word) if (parsed := parse_value(word)) is None else parsed
        if given.setdefault(key, number) != number:
            raise InputError(f"The label options give {word} two meanings.")
    return meaning


def with_declared(meaning: Meaning, data: Path | None) -> Meaning:
    """`meaning`, completed from the labels that the dataset's `dataset.json` lists."""
    path, declared = _declared(data)
    if not declared:
        return meaning
    values = {name_key(name): str(value) for value, name in declared.items()}
    if any(name_key(word) in values for word, _ in meaning.numbered()):
        meaning = Meaning(
            {name: _resolved(words, values) for name, words in meaning.classes.items()},
            _resolved(meaning.background, values),
            _resolved(meaning.ignore, values),
        )
        if meaning.classes and not meaning.rest():  # picked by name, so the others are left out
            others = [v for v in declared if v not in meaning.table() and declared[v] != "ignore"]
            meaning = replace(meaning, background=(*meaning.background, *map(str, others)))
    free = {value: name for value, name in declared.items() if value not in meaning.table()}
    ignore = [str(value) for value, name in free.items() if name_key(name) == "ignore"]
    meaning = replace(meaning, ignore=(*meaning.ignore, *ignore))
    if meaning.classes:
        return meaning
    ground = [value for value, name in declared.items() if name_key(name) == "background"] or [0]
    classes: dict[str, tuple[str, ...]] = {}
    for value, name in sorted(free.items()):
        if value not in ground and str(value) not in ignore:
            classes[name] = (*classes.get(name, ()), str(value))
    background = (*(str(v) for v in ground if v not in meaning.table()), *meaning.background)
    return Meaning(classes, background, meaning.ignore, path)


def ask(finding: str, readings: Mapping[str, str]) -> InputError:
    """The error for labels with several readings: the option for each, and when it is right."""
    lines = (f"{option}\n      {when}" for option, when in readings.items())
    return listing(f"{finding} Add the option that fits:", lines)


def option(name: str, words: Iterable[float | str]) -> str:
    """An option as it must be typed in a shell."""
    shown = (word if isinstance(word, str) else show_value(word) for word in words)
    return f"--{name} {shlex.quote(','.join(shown))}"


def pairs(names: Iterable[str], values: Iterable[float]) -> list[str]:
    return [
        f"{name.replace(',', ' ')}={show_value(value)}"
        for name, value in zip(names, values, strict=False)
    ]


def _items(text: str | None) -> list[str]:
    # MONAI's command line hands over a number as a number.
    parts = [] if text is None else str(text).split(",")
    return [part.strip() for part in parts if part.strip()]


def _expanded(word: str) -> list[str]:
    if not (ends := re.fullmatch(r"(\d+)\.\.(\d+)", word)):
        return [word]
    numbers = range(int(ends[1]), int(ends[2]) + 1)
    if not 0 < numbers.stop - numbers.start <= _LONGEST_RANGE:
        raise InputError(
            f"The range {word} must run upward, over {_LONGEST_RANGE:,} values at most."
        )
    return list(map(str, numbers))


def _resolved(words: Iterable[str], values: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(values.get(name_key(w), w) if parse_value(w) is None else w for w in words)


def _declared(data: Path | None) -> tuple[Path | None, dict[int, str]]:
    """The file that declares the classes, and their names by value."""
    if data is None:
        return None, {}
    folder = data if data.is_dir() else data.parent
    path = data if data.suffix == ".json" else folder / "dataset.json"
    content = read_json(path) if path.is_file() else None
    labels = content.get("labels") if isinstance(content, dict) else None
    names: dict[int, str] = {}
    # The Decathlon maps values to names, and nnU-Net names to values, or to regions of several.
    for key, entry in labels.items() if isinstance(labels, dict) else ():
        if isinstance(entry, list) and len(entry) > 1:
            names = {int(v): f"class_{v}" for v in entry if _is_integer(v)} | names
        elif _is_integer(value := entry[0] if entry and isinstance(entry, list) else entry):
            names[int(value)] = f"class_{value}" if _is_integer(key) else key
        elif _is_integer(key):
            names[int(key)] = str(entry)
    return path, names


def _is_integer(value: object) -> bool:
    return bool(re.fullmatch(r"-?\d+", str(value)))
