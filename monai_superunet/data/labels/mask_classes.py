"""Gives each value in a dataset's masks its class, or stops and asks."""

from collections.abc import Collection, Sequence

from monai_superunet.data.labels import doubts
from monai_superunet.data.labels.encoding import IGNORED, MaskEncoding
from monai_superunet.data.labels.options import Meaning, ask, option, pairs
from monai_superunet.data.labels.profiles import MaskValues
from monai_superunet.data.labels.values import (
    WHITES,
    are_class_numbers,
    listed,
    shortened,
    show_value,
)
from monai_superunet.errors import InputError


def settle_masks(found: MaskValues, said: Meaning) -> tuple[list[str], MaskEncoding]:
    """The foreground classes' names, and how the masks stand for them."""
    table = said.table()
    if 0 not in table.values():
        table |= dict.fromkeys(_background(found, said), 0)
    unknown = sorted(found.present() - table.keys())
    names = list(said.classes)
    if rest := said.rest():
        table |= dict.fromkeys(unknown if len(unknown) <= 8 else (), rest)
    elif not names:
        groups = _surveyed_classes(found, unknown)
        names = default_names([group[0] for group in groups])
        table |= {value: n for n, group in enumerate(groups, 1) for value in group}
    elif unknown:
        marks = [*unknown, *(value for value, n in table.items() if n > 0)]
        if not (said.declared_in and len(names) == 1 and doubts.is_one_mark(found, marks)):
            raise _unexplained(found, said, unknown)
        table |= dict.fromkeys(unknown, 1)
    return names, MaskEncoding(table, rest, bool(found.palette), found.smoothed)


def default_names(values: Sequence[float]) -> list[str]:
    if len(values) == 1:
        return ["foreground"]
    numbers = values if are_class_numbers(values) else range(1, len(values) + 1)
    return [f"class_{number}" for number in numbers]


def ask_background(found: MaskValues, candidates: Collection[float], what: str) -> InputError:
    shown = " or ".join(map(show_value, candidates))
    has_zero = 0 in found.present()
    finding = f"{shown} fills most of the border of {what}" if has_zero else f"{what} have no 0"
    readings = {
        option("background", [value]): f"if the structures are drawn on {show_value(value)}"
        for value in candidates
    }
    otherwise = "the structures are drawn on 0" if has_zero else "every pixel belongs to a class"
    return ask(
        f"The background is unclear: {finding}.", readings | {"--background 0": f"if {otherwise}"}
    )


def ask_ignore(value: float, marks: Sequence[float], as_class: Sequence[str]) -> InputError:
    shown, others = show_value(value), listed(set(marks) - {value})
    return ask(
        f"The labels have {shown} beside small numbers ({others}).",
        {
            option("ignore", [value]): f"if {shown} marks pixels that should not count",
            option("classes", as_class): f"if {shown} marks a structure",
        },
    )


def _background(found: MaskValues, said: Meaning) -> set[float]:
    table = said.table()
    free = found.present() - table.keys()
    border = found.border(ignoring=[value for value, n in table.items() if n == IGNORED])
    dark = doubts.dark_background(found) - table.keys()
    if said.classes and not said.rest():
        # Every class is listed, so what is left over is the background.
        if len(free) == 1 and (border in free or 0 in table):
            return free
        if 0 not in table and (dark or not free):
            return dark | {0}
    elif not free or (dark and (border is None or border in dark or border in table)):
        if inverted := doubts.inverted_files(found, dark):
            raise ask(
                "Most labels are drawn on black, but these look inverted: "
                f"{shortened([str(file.path) for file in inverted])}. If they are, correct them.",
                {"--background 0": "if their structures do fill the whole border"},
            )
        return dark | ({0} - table.keys())
    sizes = {v: sum(file.pixels.get(v, 0) for file in found.files) for v in free}
    likely = [border] if border in sizes else sorted(sizes, key=lambda v: -sizes[v])[:3]
    raise ask_background(found, likely, "the labels")


def _surveyed_classes(found: MaskValues, marks: list[float]) -> list[list[float]]:
    """The values of each foreground class."""
    if doubts.is_one_mark(found, marks):
        return [marks] if marks else []
    names = default_names(marks)
    if found.edge_levels:
        extreme = max(marks, key=lambda value: abs(value - (found.border() or 0)))
        raise ask(
            f"Most of the labels' values ({listed(marks)}) lie only along edges.",
            {
                option("classes", pairs(["foreground"], [extreme])): "if the edges are smoothed",
                option("classes", _each(names, marks)): "if each value is a class",
            },
        )
    if (value := doubts.possible_ignore(found, marks)) is not None:
        raise ask_ignore(value, marks, _each(names, marks))
    if doubts.are_numbered_objects(found, marks):
        readings = {"--classes object=any": "if they number the objects of one class"}
        if len(marks) <= 255:
            readings[option("classes", _each(names, marks))] = "if each value is a class"
        raise ask(f"The labels' values ({listed(marks)}) look like numbered objects.", readings)
    if found.spatial_dims == 2 and are_class_numbers(marks) and marks[-1] <= 2 * len(marks):
        # A picture's mask holds class numbers, which stay the labels' own only without gaps.
        return [[value] for value in range(1, int(marks[-1]) + 1)]
    return [[value] for value in marks]


def _unexplained(found: MaskValues, said: Meaning, unknown: list[float]) -> InputError:
    source = said.declared_in or "--classes"
    example = next(file.path for file in found.files if unknown[0] in file.pixels)
    finding = f"The labels have values that {source} does not list: {listed(unknown)} ({example})."
    if len(unknown) > 8:
        return ask(finding, {"--classes object=any": "if all but the background is one class"})
    given = [f"{name}={word}" for name, words in said.classes.items() for word in words]
    more = pairs([f"class_{show_value(value).lstrip('#')}" for value in unknown], unknown)
    if len(said.classes) == 1 and set(unknown) <= {1, *WHITES} and not said.declared_in:
        more = pairs(list(said.classes) * len(unknown), unknown)
    return ask(
        finding,
        {
            option("ignore", [*said.ignore, *unknown]): "if those pixels should not count",
            option("background", [*(said.background or [0]), *unknown]): "if they are background",
            option("classes", [*given, *more]): "if they are marked on purpose",
        },
    )


def _each(names: Sequence[str], values: Sequence[float]) -> list[str]:
    """The words of --classes that make a class of each value."""
    if len(values) <= 8:
        return pairs(names, values)
    runs: list[list[float]] = []
    for value in values:
        if runs and value == runs[-1][-1] + 1 and value in range(1, 65536):
            runs[-1].append(value)
        else:
            runs.append([value])
    return ["..".join(map(show_value, dict.fromkeys([run[0], run[-1]]))) for run in runs]
