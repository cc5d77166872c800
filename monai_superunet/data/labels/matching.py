"""Matches a dataset's labels with the classes of a bundle that is already trained."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from monai_superunet.data.labels import doubts
from monai_superunet.data.labels.encoding import IGNORED, name_key
from monai_superunet.data.labels.inventory import Inventory
from monai_superunet.data.labels.options import Meaning, ask, option, pairs
from monai_superunet.data.labels.profiles import MaskValues, mask_values
from monai_superunet.data.labels.values import WHITES, listed, shortened, show_value
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError


def are_unnamed(names: Sequence[str]) -> bool:
    """Whether foreground classes have only the names that a survey gives them."""
    return all(re.fullmatch(r"foreground|class_\w+", name) for name in names)


def agrees(said: Meaning, trained: LabelScheme) -> bool:
    """Whether each declared value belongs to the class of the same name in `trained`."""
    ours = dict(enumerate(["background", *map(name_key, said.classes)]))
    theirs = dict(enumerate(map(name_key, trained.names)))
    table = trained.masks.classes
    return all(v in table and theirs.get(table[v]) == ours.get(n) for v, n in said.table().items())


def as_before(inventory: Inventory, trained: LabelScheme) -> tuple[LabelScheme, MaskValues] | None:
    """`trained` itself, if these labels are of the kind that it was settled on.

    Then whatever the user answered for those labels holds for these.
    """
    masks = trained.masks
    one_value = masks.smoothed and len(trained.names) == 2 and not masks.rest
    found = mask_values(inventory.masks, masks.classes, complete=one_value)
    structures = trained.structures.by_key()
    if not inventory.names.keys() <= structures.keys():
        return None
    if not inventory.masks:
        return trained, found
    present = found.present()
    if (
        not (masks.rest or present <= masks.classes.keys())
        or (found.border() or 0) != trained.border
    ):
        return None
    if not set(doubts.find_doubts(found)) <= set(trained.doubts):
        return None
    marks = present - set(masks.values_of(0))
    if marks and marks <= set(masks.values_of(IGNORED)) & set(WHITES):
        shown = show_value(min(marks))
        raise ask(
            f"These labels mark only {shown}, which this bundle's own labels used for pixels to "
            "ignore.",
            {
                option("ignore", marks): f"if {shown} marks pixels that should not count",
                option("classes", pairs(trained.names[1:], marks)): "if it marks the structure",
            },
        )
    if masks.rest:
        found = replace(found, files=[*found.files, *found.blurred], blurred=())
    read_so = replace(masks, indexed=bool(found.palette), smoothed=found.smoothed, one_mark=False)
    return replace(trained, masks=read_so), found


def match_classes(own: LabelScheme, trained: LabelScheme, *, named: bool) -> list[int]:
    """For each class of `own`, its number in `trained`.

    Args:
        named: whether the user or the files named the classes of `own`.
    """
    names = own.names[1:]
    by_name = {name_key(name): number for number, name in enumerate(trained.names) if number}
    if named and all(name_key(name) in by_name for name in names):
        return [0, *(by_name[name_key(name)] for name in names)]
    if len(trained.names) == 2 and len(names) <= 1:
        return [0, 1][: len(own.names)]
    values = [own.masks.values_of(number) for number in range(1, len(own.names))]
    if not named or are_unnamed(trained.names[1:]):
        # As in the bundle's own labels, as in its masks, or as class numbers.
        tables: list[Mapping[float, int]] = [
            trained.masks.classes,
            {value: number for number, value in enumerate(trained.values)},
            {number: number for number in range(len(trained.names))},
        ]
        for table in tables:
            numbers = [{table.get(value, 0) for value in group} for group in values]
            if all(len(group) == 1 and min(group) > 0 for group in numbers):
                return [0, *map(min, numbers)]
    raise _mismatch(own, trained, named)


def renumbered(own: LabelScheme, numbers: Sequence[int], like: LabelScheme) -> LabelScheme:
    """`own` with the classes of `like`, in which its class n is `numbers[n]`."""
    masks, structures = own.masks.renumbered(numbers), own.structures.renumbered(numbers)
    return replace(own, names=like.names, values=like.values, masks=masks, structures=structures)


def without_unlisted(scheme: LabelScheme) -> tuple[LabelScheme, list[int]]:
    """`scheme` without the classes that nothing stands for, and the numbers that the rest had."""
    kept = sorted(
        {0, *scheme.masks.classes.values(), *scheme.structures.classes.values()} - {IGNORED}
    )
    fewer = replace(
        scheme,
        names=tuple(scheme.names[number] for number in kept),
        values=tuple(scheme.values[number] for number in kept),
    )
    numbers = [kept.index(n) if n in kept else 0 for n in range(len(scheme.names))]
    return renumbered(scheme, numbers, fewer), kept


def words_for(scheme: LabelScheme) -> list[str]:
    """How --classes would refer to each foreground class."""
    structures = {number: name for name, number in scheme.structures.classes.items()}
    words = []
    for number in range(1, len(scheme.names)):
        values = [show_value(value) for value in scheme.masks.values_of(number)]
        words.append(
            "any"
            if number == scheme.masks.rest
            else structures.get(number) or [*values, "VALUE"][0]
        )
    return [word.replace(",", " ") for word in words]


def _mismatch(own: LabelScheme, trained: LabelScheme, named: bool) -> InputError:
    marks = [value for value, number in own.masks.classes.items() if number > 0]
    have = shortened(list(own.names[1:])) if named else f"the values {listed(marks)}"
    finding = (
        f"The labels have {have}, and the bundle's classes are "
        f"{shortened(list(trained.names[1:]))}. Other classes need a bundle of their own."
    )
    guess = [
        f"{name}={word}" for name, word in zip(trained.names[1:], words_for(own), strict=False)
    ]
    readings = {option("classes", guess): "with each of the bundle's classes given its own value"}
    if len(trained.names) == 2:
        readings[option("classes", [f"{trained.names[1]}=any"])] = "if they are all that one class"
    return ask(finding, readings)
