"""Settles one set of classes for labels and the predictions that are scored against them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from monai_superunet.data.cases import Case
from monai_superunet.data.labels import matching, predictions
from monai_superunet.data.labels.description import stands_for
from monai_superunet.data.labels.encoding import MaskEncoding, name_key
from monai_superunet.data.labels.inventory import Inventory, take_inventory
from monai_superunet.data.labels.options import LabelOptions, Meaning
from monai_superunet.data.labels.profiles import MaskValues
from monai_superunet.data.labels.settling import (
    build_scheme,
    check_something_was_read,
    with_classes,
)
from monai_superunet.data.labels.structure_classes import is_wanted
from monai_superunet.data.labels.values import shortened
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.data.survey import Survey, survey_labels
from monai_superunet.errors import InputError, unknown
from monai_superunet.io.scan import Scan
from monai_superunet.utils.console import say


def settle_predictions(
    labels: Survey, cases: Sequence[Case], grid: Callable[[Case], Scan], classes: str | None = None
) -> tuple[LabelScheme, LabelScheme]:
    """A scheme for the labels and one for the predictions, with the same classes. It is printed.

    A class that only the predictions have is added to both.

    Args:
        labels: the survey of the labels alone.
        cases: with a prediction as each one's label.
        grid: gives the scan that a case's structures are drawn on.
        classes: what stands for each class in the predictions, in the form of --classes.
    """
    if classes:
        own = survey_labels(cases, LabelOptions(classes), grid=grid, what="predictions")
        inventory, found, scheme = own.inventory, own.found, _as_told(own.scheme, labels.scheme)
    else:
        wanted = partial(is_wanted, Meaning())
        inventory = take_inventory(cases, grid, wanted, MaskEncoding(), "Reading the predictions")
        labels, found, scheme = _matched(labels, inventory)
    labels.show()
    words = [stands_for(scheme, n, found, inventory) for n in range(1, len(scheme.names))]
    theirs = [f"{name} is {word}" for name, word in zip(scheme.names[1:], words, strict=True)]
    if (scheme.masks, scheme.structures) != (labels.scheme.masks, labels.scheme.structures):
        say(f"In the predictions, {shortened(theirs)}.")
    return labels.scheme, scheme


def _as_told(own: LabelScheme, labels: LabelScheme) -> LabelScheme:
    known = list(map(name_key, labels.names))
    if not len(own.names) == len(known) == 2:
        for name in own.names:
            if name_key(name) not in known:
                raise unknown("class", name, labels.names[1:])
    return matching.renumbered(own, matching.match_classes(own, labels, named=True), labels)


def _matched(labels: Survey, inventory: Inventory) -> tuple[Survey, MaskValues, LabelScheme]:
    found, table = predictions.predicted_values(inventory, labels.scheme, labels.found)
    check_something_was_read(inventory, found, "predictions")
    masks = predictions.match_masks(found, table, labels.scheme, labels.said)
    if masks is None:
        labels = _with_further_values(labels, found)
        masks = replace(labels.scheme.masks, indexed=bool(found.palette), smoothed=found.smoothed)
    # Where the label counts a pixel, declining to predict it is a miss.
    masks = replace(masks, classes={value: max(n, 0) for value, n in masks.classes.items()})
    new, structures = predictions.match_structures(inventory, labels.scheme, labels.said)
    labels = replace(labels, scheme=with_classes(labels.scheme, new))
    return labels, found, replace(labels.scheme, masks=masks, structures=structures)


def _with_further_values(labels: Survey, found: MaskValues) -> Survey:
    """The survey of both sides together."""
    both = replace(labels.found, files=[*labels.found.files, *found.files])
    try:
        scheme = build_scheme(labels.inventory, both, labels.said)
    except InputError as error:
        raise InputError(f"The predictions have values that the labels lack. {error}") from None
    return replace(labels, scheme=scheme, source="a survey of the labels and the predictions")
