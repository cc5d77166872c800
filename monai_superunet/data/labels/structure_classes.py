"""Gives each named structure its class, and settles which wins where they overlap."""

from collections import Counter
from collections.abc import Collection
from itertools import combinations

from monai_superunet.data.labels import doubts
from monai_superunet.data.labels.encoding import IGNORED, MaskEncoding, StructureEncoding, name_key
from monai_superunet.data.labels.inventory import Inventory
from monai_superunet.data.labels.mask_classes import ask_background, ask_ignore
from monai_superunet.data.labels.options import ANY, Meaning, ask, option
from monai_superunet.data.labels.profiles import mask_values
from monai_superunet.data.labels.values import parse_value, show_value
from monai_superunet.errors import InputError, unknown
from monai_superunet.io.labelme import IGNORE

_SAME_STRUCTURE_DICE = 0.7


def is_wanted(said: Meaning, name: str) -> bool:
    """Whether the options could make a class of this structure, or ignore its pixels."""
    key = name_key(name)
    words = {name_key(word): number for word, number in said.numbered()}
    if name == IGNORE or key in words:
        return words.get(key) != 0
    picked = not said.classes or bool(said.rest()) or key in map(name_key, said.classes)
    return picked and key != "background"


def file_encoding(said: Meaning) -> MaskEncoding:
    """The values of the files that each hold one structure."""
    table = said.table()
    return MaskEncoding(table if 0 in table.values() else {0: 0} | table)


def check_structure_files(
    inventory: Inventory, encoding: MaskEncoding, answered: Collection[str] | None
) -> tuple[str, ...]:
    """Stop where a structure's own files leave two readings; return the doubts that were answered.

    Args:
        answered: the doubts about the background that need no question, or None for all.
    """
    raised = []
    for name, profiles in inventory.files.items():
        found = mask_values(profiles, encoding.classes)
        ground = set(encoding.values_of(0))
        border = found.border(ignoring=encoding.values_of(IGNORED))
        if border is not None and border not in ground:
            raised.append(f"{show_value(border)} around {name}")
            if answered is not None and raised[-1] not in answered:
                raise ask_background(found, sorted({border, *ground} - {0}), f"the masks of {name}")
        marks = sorted(found.present() - ground)
        value = doubts.possible_ignore(found, marks)
        if value is not None and value not in encoding.classes:
            names = list(inventory.names.values())
            raise ask_ignore(value, marks, [*(n for n in names if n != name), f"{name}={value}"])
    return tuple(raised)


def settle_structures(
    inventory: Inventory, said: Meaning, *, may_lack: Collection[str] = ()
) -> tuple[list[str], StructureEncoding]:
    """The foreground classes' names, and the structures of each.

    Args:
        may_lack: the classes that need not be among the structures.
    """
    found = inventory.names
    numbers = {name_key(word): n for word, n in said.numbered() if name_key(word) in found}
    if name_key(IGNORE) in found:
        numbers.setdefault(name_key(IGNORE), IGNORED)
    for number, name in enumerate(said.classes, 1):
        if number not in numbers.values() and number != said.rest() and name_key(name) in found:
            numbers.setdefault(name_key(name), number)
    _check_names(inventory, said, numbers, may_lack)
    others = sorted(found.keys() - numbers.keys() - inventory.unread)
    names = list(said.classes)
    if rest := said.rest():
        numbers |= dict.fromkeys(others, rest)
    elif not names:
        given = [key for key in map(name_key, inventory.order) if key in others]
        keys = list(dict.fromkeys([*given, *others]))
        names = [found[key] for key in keys]
        numbers |= {key: number for number, key in enumerate(keys, 1)}
    order = list(range(1, len(names) + 1))
    regions = class_regions(inventory, numbers)
    if not said.classes and not inventory.order:
        if inventory.files:
            _check_observers(names, regions)
        # The smaller wins, or a tumour would vanish inside its liver.
        order.sort(key=lambda n: -_mean_size(n, regions))
    encoding = StructureEncoding({found[k]: numbers.get(k, 0) for k in found}, tuple(order))
    _check_none_is_hidden(names, encoding, regions)
    return names, encoding


def class_regions(inventory: Inventory, numbers: dict[str, int]) -> list[Counter[frozenset[int]]]:
    """For each case, how many pixels exactly each set of classes claims."""
    cases = []
    for regions in inventory.regions:
        claims: Counter[frozenset[int]] = Counter()
        for keys, size in regions.items():
            claims[frozenset(numbers.get(key, 0) for key in keys) - {0}] += size
        cases.append(claims)
    return cases


def _check_names(
    inventory: Inventory, said: Meaning, numbers: dict[str, int], may_lack: Collection[str]
) -> None:
    choices, excused = list(inventory.names.values()), set(map(name_key, may_lack))
    words = [word for word, _ in said.numbered() if word != ANY and parse_value(word) is None]
    if not inventory.masks:
        taken = {*numbers.values(), said.rest()}
        words += [name for number, name in enumerate(said.classes, 1) if number not in taken]
    for word in words:
        if name_key(word) not in inventory.names and name_key(word) not in excused:
            raise unknown("structure", word, choices)


def _mean_size(number: int, cases: list[Counter[frozenset[int]]]) -> float:
    sizes = [sum(n for claims, n in case.items() if number in claims) for case in cases]
    return sum(sizes) / max(1, sum(map(bool, sizes)))


def _check_observers(names: list[str], cases: list[Counter[frozenset[int]]]) -> None:
    sizes: Counter[int] = Counter()
    shared: Counter[tuple[int, int]] = Counter()
    for case in cases:
        for claims, size in case.items():
            sizes.update(dict.fromkeys(claims, size))
            shared.update(dict.fromkeys(combinations(sorted(claims - {IGNORED}), 2), size))
    for (a, b), both in shared.items():
        if (dice := 2 * both / (sizes[a] + sizes[b])) > _SAME_STRUCTURE_DICE:
            one, other = names[a - 1], names[b - 1]
            largest_first = [names[n - 1] for n, _ in sizes.most_common() if n != IGNORED]
            without = {name: [n for n in largest_first if n != name] for name in (one, other)}
            raise ask(
                f"The masks of {one} and {other} nearly coincide (Dice {dice:.2f}), as two "
                "observers' would.",
                {
                    option("classes", without[other]): f"to use {one} and not {other}",
                    option("classes", without[one]): f"to use {other} and not {one}",
                    option("classes", largest_first): "if they are different structures",
                },
            )


def _check_none_is_hidden(
    names: list[str], encoding: StructureEncoding, cases: list[Counter[frozenset[int]]]
) -> None:
    claims = {own for case in cases for own in case if IGNORED not in own}
    shown = set(map(encoding.winner, claims))
    for own in claims:
        if hidden := own - shown:
            under, over = names[min(hidden) - 1], names[encoding.winner(own) - 1]
            raise InputError(
                f"Nothing is left of {under}, because {over} covers it and the later class wins. "
                f"In --classes, list {under} after {over}, or leave one of them out."
            )
