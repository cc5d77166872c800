"""Settles a dataset's label scheme: from the options, else the files' own word, else a survey."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from monai_superunet.data.cases import Case
from monai_superunet.data.labels import matching
from monai_superunet.data.labels.description import describe
from monai_superunet.data.labels.encoding import name_key
from monai_superunet.data.labels.inventory import Inventory, take_inventory
from monai_superunet.data.labels.options import LabelOptions, Meaning, parse_options, with_declared
from monai_superunet.data.labels.profiles import MaskValues
from monai_superunet.data.labels.settling import (
    build_scheme,
    check_something_was_read,
    survey_values,
    with_classes,
    within_limit,
)
from monai_superunet.data.labels.structure_classes import (
    check_structure_files,
    file_encoding,
    is_wanted,
)
from monai_superunet.data.labels.values import shortened
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan
from monai_superunet.utils.console import say

_OVERRULED = "dataset.json overruled"


@dataclass(frozen=True)
class Survey:
    """A scheme, with what it was settled from."""

    scheme: LabelScheme
    inventory: Inventory
    found: MaskValues
    said: Meaning
    source: str

    def show(self) -> None:
        describe(self.scheme, self.inventory, self.found, self.source)


def settle_labels(
    cases: Sequence[Case],
    options: LabelOptions,
    *,
    data: Path | None = None,
    trained: LabelScheme | None = None,
) -> LabelScheme:
    """The scheme of these cases' labels, which is printed.

    Args:
        cases: all the cases of the dataset.
        options: what the user said of the labels.
        data: the dataset's folder or list, which may declare the classes.
        trained: the scheme of the bundle that the cases are for. The result has its classes.

    Raises:
        InputError: with the option for each reading, where the labels leave several.
    """
    if trained and not any(case.label is not None for case in cases):
        return trained
    survey = survey_labels(cases, options, data=data, trained=trained)
    survey.show()
    return survey.scheme


def survey_labels(
    cases: Sequence[Case],
    options: LabelOptions,
    *,
    data: Path | None = None,
    trained: LabelScheme | None = None,
    grid: Callable[[Case], Scan] = lambda case: read_image(case.image),
    rename: bool = False,
    what: str = "labels",
) -> Survey:
    """`settle_labels` without the printing.

    Args:
        grid: gives the scan that a case's structures are drawn on.
        rename: whether classes that `trained` only numbers take their names from the labels.
        what: what to call the files in a message.
    """
    typed = parse_options(options)
    wanted, encoding = partial(is_wanted, typed), file_encoding(typed)
    if trained and trained.structures.classes and not typed:
        left_out = [name for name, number in trained.structures.classes.items() if not number]
        wanted = partial(is_wanted, Meaning(background=tuple(left_out)))
        encoding = trained.masks
    inventory = take_inventory(
        cases, grid, wanted, encoding.for_one_structure(), f"Reading the {what}"
    )
    said = with_declared(typed, data) if inventory.masks else typed
    if trained and not typed and (same := _as_before(inventory, said, trained)):
        check_structure_files(inventory, encoding, trained.doubts)
        check_something_was_read(inventory, same[1], what)
        return Survey(same[0], inventory, same[1], said, "the bundle")
    if trained and not said.classes and inventory.names.keys() > _keys(trained):
        picked = {name: (name,) for name in trained.names[1:]}
        said = replace(said, classes=picked)

    found = survey_values(inventory, said)
    check_something_was_read(inventory, found, what)
    scheme = build_scheme(inventory, found, said, trained.names if trained else ())
    if trained:
        scheme = _for_bundle(scheme, trained, bool(said.classes or inventory.names), rename)
    elif len(scheme.names) == 1:
        scheme = with_classes(scheme, ["foreground"])
    if typed and with_declared(Meaning(), data):
        scheme = replace(scheme, doubts=(*scheme.doubts, _OVERRULED))
    return Survey(scheme, inventory, found, said, _source(typed, said, inventory))


def warn_of_unseen_classes(train_cases: Sequence[Case], scheme: LabelScheme) -> None:
    """Name the classes that none of these checked cases has."""
    seen = {number for case in train_cases for number in case.classes}
    if unseen := [name for n, name in enumerate(scheme.names) if n and n not in seen]:
        them = "it" if len(unseen) == 1 else "they"
        say(f"Warning: no training case has {shortened(unseen)}, so {them} cannot be learnt.")


def _as_before(
    inventory: Inventory, said: Meaning, trained: LabelScheme
) -> tuple[LabelScheme, MaskValues] | None:
    """What the files declare comes before the bundle's memory, unless the user overruled it."""
    if said.declared_in and _OVERRULED not in trained.doubts and not matching.agrees(said, trained):
        return None
    return matching.as_before(inventory, trained)


def _for_bundle(own: LabelScheme, trained: LabelScheme, named: bool, rename: bool) -> LabelScheme:
    numbers = matching.match_classes(own, trained, named=named)
    scheme = matching.renumbered(own, numbers, trained)
    if named and sorted(numbers) == list(range(len(trained.names))):
        places = [numbers.index(number) for number in range(len(numbers))]
        if any(number > 0 for number in own.masks.classes.values()) and len(numbers) > 2:
            scheme = replace(scheme, values=tuple(own.values[place] for place in places))
        if rename and matching.are_unnamed(trained.names[1:]):
            scheme = replace(scheme, names=tuple(own.names[place] for place in places))
    return within_limit(scheme)


def _keys(scheme: LabelScheme) -> set[str]:
    return set(map(name_key, scheme.names[1:]))


def _source(typed: Meaning, said: Meaning, inventory: Inventory) -> str:
    if typed.classes:
        return "--classes"
    if said.declared_in:
        return said.declared_in.name
    if inventory.names:
        return "the structures' names"
    return f"a survey of {len(inventory.masks)} file{'s' * (len(inventory.masks) != 1)}"
