"""Settles a dataset's label scheme."""

from collections.abc import Sequence
from pathlib import Path

from monai_superunet.data.case_lists import decathlon_classes
from monai_superunet.data.cases import Case
from monai_superunet.data.classes import survey_labels
from monai_superunet.data.scheme import LabelOptions, LabelScheme


def settle_labels(
    cases: Sequence[Case],
    options: LabelOptions,
    *,
    data: Path | None = None,
    trained: LabelScheme | None = None,
) -> LabelScheme:
    """The scheme of these cases' labels.

    Args:
        cases: all the cases of the dataset.
        options: what the user said of the labels.
        data: the dataset's folder or list, which may declare the classes.
        trained: the scheme of the bundle that the cases are for. The result has its classes.
    """
    if trained:
        return trained
    values = survey_labels(cases)
    given = decathlon_classes(data) if data else {}
    names = ["background", *(given.get(v, f"class_{n}") for n, v in enumerate(values[1:], 1))]
    return LabelScheme.from_values(
        ["background", "foreground"] if names[1:] == ["class_1"] else names, values
    )
