"""Matches the masks that another program predicted with the classes of their labels."""

from dataclasses import replace

from monai_superunet.data.labels import doubts
from monai_superunet.data.labels.encoding import IGNORED, MaskEncoding, StructureEncoding, name_key
from monai_superunet.data.labels.inventory import Inventory
from monai_superunet.data.labels.mask_classes import default_names
from monai_superunet.data.labels.matching import are_unnamed
from monai_superunet.data.labels.options import Meaning, ask, option, pairs
from monai_superunet.data.labels.profiles import MaskValues, mask_values
from monai_superunet.data.labels.structure_classes import settle_structures
from monai_superunet.data.labels.values import (
    CLASS_NUMBERS_BELOW,
    WHITES,
    are_class_numbers,
    is_colour,
    listed,
    shortened,
    show_value,
)
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError

_OPTION = "predicted-classes"


def predicted_values(
    inventory: Inventory, labels: LabelScheme, truth: MaskValues
) -> tuple[MaskValues, dict[float, int]]:
    """The predictions' values, and the classes that such values have in the labels."""
    table = dict(labels.masks.classes)
    by_colour = {colour: table[n] for n, colour in truth.palette.items() if n in table}
    colours = {v for profile in inventory.masks if profile.exact for v in profile.exact.pixels}
    if len(by_colour) == len(truth.palette) and any(map(is_colour, colours & by_colour.keys())):
        table = by_colour
    found = mask_values(inventory.masks, table, complete=labels.masks.smoothed)
    if labels.masks.rest:
        found = replace(found, files=[*found.files, *found.blurred], blurred=())
    return found, table


def match_masks(
    found: MaskValues, table: dict[float, int], labels: LabelScheme, said: Meaning
) -> MaskEncoding | None:
    """How the predictions stand for the labels' classes; None if they have further ones."""
    encoding = MaskEncoding(table, labels.masks.rest, bool(found.palette), found.smoothed)
    ground = doubts.dark_background(found) | {0}
    marks = sorted(found.present() - ground)
    own = sorted(value for value, number in table.items() if number > 0)
    binary = len(labels.names) == 2 and doubts.is_one_mark(found, marks)
    # Beside nothing else, white is a binary mask's structure, even if the labels ignore it.
    white = marks and all(value in WHITES and table.get(value) == IGNORED for value in marks)
    if white or not (encoding.rest or found.present() <= table.keys()):
        if binary and _is_same_structure(own, marks, labels, said):
            classes = dict.fromkeys(marks, 1)
        elif _are_numbers_of(labels, own, marks, found):
            classes = {value: int(value) for value in marks}
        elif (
            not (white or said.classes) and not labels.structures.classes and _are_alike(own, marks)
        ):
            return None
        else:
            raise _mismatch(labels, marks)
        encoding = replace(encoding, classes=dict.fromkeys(ground, 0) | classes, rest=None)
    _check_not_inverted(found, encoding, labels, said)
    return encoding


def match_structures(
    inventory: Inventory, labels: LabelScheme, said: Meaning
) -> tuple[list[str], StructureEncoding]:
    """The further classes that the predictions name, and each structure's class."""
    if not inventory.regions:
        return [], labels.structures
    names, own = settle_structures(inventory, Meaning())
    known = {name_key(name): n for n, name in enumerate(labels.names)} | labels.structures.by_key()
    new = [name for name in names if name_key(name) not in known]
    if len(names) == 1 and len(labels.names) == 2 and are_unnamed(labels.names[1:]):
        known[name_key(names[0])], new = 1, []
    elif said.rest():
        known |= dict.fromkeys(map(name_key, new), said.rest() or 0)
        new = []
    elif new and (new == names or are_unnamed(labels.names[1:])):
        guess = [f"{ours}={theirs}" for ours, theirs in zip(labels.names[1:], names, strict=False)]
        raise ask(
            f"The predictions name {shortened(names)}, and the labels' classes are "
            f"{shortened(list(labels.names[1:]))}.",
            {option(_OPTION, guess): "with each class given its name in the predictions"},
        )
    new = [] if said.classes else new
    known |= {name_key(name): number for number, name in enumerate(new, len(labels.names))}
    own = own.renumbered([0, *(max(known.get(name_key(name), 0), 0) for name in names)])
    order = dict.fromkeys([*labels.structures.order, *own.order])
    return new, StructureEncoding(
        {name: max(n, 0) for name, n in own.classes.items()}, tuple(order)
    )


def _is_same_structure(
    own: list[float], marks: list[float], labels: LabelScheme, said: Meaning
) -> bool:
    """Whether the predictions' one mark is the labels' one class, and not another class."""
    if not own or not marks or set(own) & set(marks):
        return True
    ours, theirs = own[0], marks[0]
    if are_class_numbers([ours, theirs]):
        return False
    plain = {1, *WHITES}
    grey = next(
        (v for v in (ours, theirs) if v not in plain and CLASS_NUMBERS_BELOW <= v < 255), None
    )
    if grey is None or 1 in (ours, theirs):
        return not plain.isdisjoint((ours, theirs))
    if plain.isdisjoint((ours, theirs)):
        return False
    if said.classes and theirs in plain:
        return True
    both = sorted([ours, theirs])
    raise ask(
        f"The labels mark {show_value(ours)}, and the predictions {show_value(theirs)}.",
        {
            option(_OPTION, pairs(labels.names[1:], marks)): "if those are the same structure",
            option("classes", pairs(default_names(both), both)): "if they are two classes",
        },
    )


def _are_numbers_of(
    labels: LabelScheme, own: list[float], marks: list[float], found: MaskValues
) -> bool:
    """Whether the predictions count out the labels' greys or colours from 1."""
    count = len(labels.names) - 1
    if not marks:
        return True
    if len(own) < count or are_class_numbers(own) or not set(marks) <= set(range(1, count + 1)):
        return False
    return marks[-1] == count or bool(found.palette)


def _are_alike(own: list[float], marks: list[float]) -> bool:
    """Whether both sides are class numbers, or both greys, or both colours."""
    values = {*own, *marks}
    if not own or are_class_numbers(values):
        return True
    if any(map(is_colour, values)):
        return any(map(is_colour, own)) and any(map(is_colour, marks))
    return bool(set(own) & set(marks)) or min(values) >= CLASS_NUMBERS_BELOW


def _check_not_inverted(
    found: MaskValues, encoding: MaskEncoding, labels: LabelScheme, said: Meaning
) -> None:
    drawn = replace(found, files=[file for file in found.files if len(file.pixels) > 1])
    border = drawn.border(share=0.9)
    if border is None or len(labels.names) > 2 or len(drawn.present()) != 2:
        return
    answered = said.background and not said.declared_in and labels.masks.values_of(0) == [0]
    if (encoding.classes.get(border, encoding.rest) or 0) > 0 and not answered:
        (other,) = drawn.present() - {border}
        raise ask(
            f"The predictions look inverted: {show_value(border)} fills their border.",
            {
                option(
                    _OPTION, pairs(labels.names[1:], [value])
                ): f"if the structure is {show_value(value)}"
                for value in (other, border)
            },
        )


def _mismatch(labels: LabelScheme, marks: list[float]) -> InputError:
    names = labels.names[1:]
    readings = {}
    if len(marks) <= len(names):
        readings[option(_OPTION, pairs(names, marks))] = "with each class given its predicted value"
    readings["--classes object=any"] = "to score all that is marked, on both sides, as one class"
    return ask(
        f"The predictions have the values {listed(marks)}, and the labels' classes are "
        f"{shortened(list(names))}.",
        readings,
    )
