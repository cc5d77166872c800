"""Makes one scheme from an inventory of the labels and what was said of them."""

from dataclasses import replace
from itertools import count

from monai_superunet.data.labels.doubts import find_doubts
from monai_superunet.data.labels.encoding import MaskEncoding, StructureEncoding
from monai_superunet.data.labels.inventory import Inventory
from monai_superunet.data.labels.mask_classes import settle_masks
from monai_superunet.data.labels.options import ANY, Meaning, ask, option, pairs
from monai_superunet.data.labels.profiles import MaskValues, mask_values
from monai_superunet.data.labels.structure_classes import (
    check_structure_files,
    file_encoding,
    settle_structures,
)
from monai_superunet.data.labels.values import is_colour, listed, parse_value
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, listing

MOST_CLASSES = 255


def survey_values(inventory: Inventory, said: Meaning) -> MaskValues:
    """The masks' values, read in the way that suits what was said."""
    one_value = len(said.classes) == 1 and not said.rest()
    found = mask_values(inventory.masks, said.table(), complete=one_value)
    if said.rest():
        return replace(found, files=[*found.files, *found.blurred], blurred=())
    return found


def check_something_was_read(inventory: Inventory, found: MaskValues, what: str) -> None:
    """With no usable file there is no scheme to read the others by, so name the faults now."""
    problems = inventory.problems + [
        f"{file.path}: its values, {listed(file.pixels)}, are neither classes nor one structure "
        "with smoothed edges. Resize labels with nearest-neighbour interpolation, or list the "
        "values in --classes."
        for file in found.blurred
    ]
    marked = len(found.present()) > 1 or inventory.regions
    if problems and (not marked or len(problems) > len(found.files) + len(inventory.regions)):
        raise listing(f"{len(problems)} of the {what} cannot be used:", problems)


def build_scheme(
    inventory: Inventory, found: MaskValues, said: Meaning, may_lack: tuple[str, ...] = ()
) -> LabelScheme:
    """The scheme of these labels alone. It has no foreground class if they are all empty."""
    names, masks, structures = list(said.classes), file_encoding(said), StructureEncoding()
    doubts = check_structure_files(inventory, masks, None if said.background else ())
    if inventory.regions:
        names, structures = settle_structures(inventory, said, may_lack=may_lack)
    else:
        _check_words_are_values(said)
    if inventory.masks:
        numbered, masks = settle_masks(found, said)
        if names and numbered and not said.classes and len(names) + len(numbered) > 2:
            marks = sorted(value for value, number in masks.classes.items() if number > 0)
            raise ask(
                f"Some labels name their structures, and others have values ({listed(marks)}).",
                {option("classes", pairs(names, marks)): "with each structure given its own value"},
            )
        names = names or numbered
    values = _written_values(len(names) + 1, masks, found)
    doubts += find_doubts(found)
    border = found.border() or 0
    return within_limit(
        LabelScheme(("background", *names), values, masks, structures, border, doubts)
    )


def with_classes(scheme: LabelScheme, names: list[str]) -> LabelScheme:
    """`scheme` with further classes, which its own labels lack."""
    free = (value for value in count(1) if value not in scheme.values)
    values = (*scheme.values, *(next(free) for _ in names))
    return within_limit(replace(scheme, names=(*scheme.names, *names), values=values))


def within_limit(scheme: LabelScheme) -> LabelScheme:
    classes = len(scheme.names) - 1
    if classes + bool(scheme.ignore_index) > MOST_CLASSES:
        raise InputError(
            f"The labels have {classes} classes besides the background. The limit is "
            f"{MOST_CLASSES}, or {MOST_CLASSES - 1} with an ignore value. Pick some with --classes."
        )
    return scheme


def _check_words_are_values(said: Meaning) -> None:
    for word, _ in said.numbered():
        if word != ANY and parse_value(word) is None:
            raise InputError(
                f"{word!r} is not a number or a colour such as '#ff0000', and these labels do not "
                "name their structures. Give values, as in --classes liver=1,spleen=2."
            )


def _written_values(classes: int, masks: MaskEncoding, found: MaskValues) -> tuple[int, ...]:
    """The labels' own values where a volume can hold them, and otherwise the first free numbers."""
    if classes == 2 and found.spatial_dims == 2:
        return 0, 1
    own = [
        next(
            (
                int(v)
                for v in masks.values_of(n)
                if isinstance(v, int) and v >= 0 and not is_colour(v)
            ),
            None,
        )
        for n in range(classes)
    ]
    if masks.rest:
        own[masks.rest] = None
    free = (value for value in count() if value not in own)
    return tuple(next(free) if value is None else value for value in own)
