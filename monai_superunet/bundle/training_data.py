"""The cases of a run and their split, from whatever its config was given."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from monai_superunet.bundle.config import as_path
from monai_superunet.bundle.datasets import CheckedData, DataOptions, check_data, sample_data
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.case_lists import cases_from_items
from monai_superunet.data.cases import Split
from monai_superunet.data.splits import restore_split, split_cases
from monai_superunet.data.survey import warn_of_unseen_classes
from monai_superunet.errors import InputError
from monai_superunet.io.files import existing_folder
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.utils.console import say

Items = Sequence[dict[str, Any]]


def folder_data(
    dataset_dir: Any, options: DataOptions, bundle: Bundle, layout: str | None, *, finetune: bool
) -> CheckedData:
    if isinstance(dataset_dir, CheckedData):
        return dataset_dir
    if dataset_dir is None:
        return sample_data(bundle)
    # An empty name would otherwise be the working folder.
    data = as_path(dataset_dir) if dataset_dir != "" else existing_folder("")
    cases = options.find(data, layout, bundle.channels)
    return check_data(cases, data, options, bundle, same_classes=finetune)


def listed_data(
    train: Items, validation: Items, options: DataOptions, bundle: Bundle, *, from_viewer: bool
) -> CheckedData:
    """From MONAI's lists of `image` and `label` paths. A viewer's background is always 0."""
    cases = cases_from_items(_with_paths(train), "train")
    cases += cases_from_items(_with_paths(validation), "validation")
    if not cases:
        raise InputError("There are no labelled images to train on.")
    if from_viewer and options.meaning.background is None:
        options = replace(options, meaning=replace(options.meaning, background="0"))
    return check_data(cases, cases[0].image.parent, options, bundle, same_classes=True)


def run_split(
    data: CheckedData, folder: RunFolder, validation_share: float, test_share: float
) -> Split:
    """The split that a resumed run stored, or else a new one."""
    if folder.resumes:
        try:
            return restore_split(data.cases, Bundle(folder.path).split)
        except InputError as error:
            raise InputError(f"Cannot resume {folder.path}: {error}") from None
    if len(data.cases) == 1 and data.cases[0].part == "train":  # the first label in MONAI Label
        say("There is one labelled image, so validation is on the image that is trained on.")
        return Split(data.cases, data.cases)
    split = data.split or split_cases(data.cases, validation_share, test_share)
    for note in split.left_out:
        say(note)
    warn_of_unseen_classes(split.train, data.scheme)
    return split


def _with_paths(items: Items) -> Items:
    paths = ("image", "label")
    return [item | {key: as_path(item[key]) for key in paths if key in item} for item in items]
