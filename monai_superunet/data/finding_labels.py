"""Finds the label files that a folder or a pattern holds, and those of predicted masks."""

from collections.abc import Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import (
    find_annotation_files,
)
from monai_superunet.data.known_datasets import recognise
from monai_superunet.data.label_assignment import FoundLabels, assign_labels
from monai_superunet.data.label_sources import has_no_file
from monai_superunet.data.pairing import (
    hits,
    match,
    named_labels,
    unnamed_labels,
)
from monai_superunet.data.unnamed_masks import masks_beside_channels
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import is_structures
from monai_superunet.io.files import find_scans, stem
from monai_superunet.utils.console import say


def find_labels(labels: str | Sequence[str], masks: Sequence[Path]) -> FoundLabels:
    """The labels that predicted `masks` are scored against.

    Args:
        labels: a file, a folder or a pattern; or several, one for each structure. A folder may be
            a whole dataset.
        masks: the predictions, which are named after their images.
    """
    patterns = [labels] if isinstance(labels, str) else list(labels)
    path = Path(patterns[0]).expanduser()
    if len(patterns) == 1 and path.is_dir():
        scans = find_scans(path)
        files = sorted(set(scans) - set(masks)) or scans
        if official := _reference_labels(files, masks):
            return official
        own = labels_in(path, files) or files
        if files and all(map(is_structures, own)):
            return _through_series(masks, files, own)
        images = sorted(set(files) - set(own))
        return _without_strangers(assign_labels(masks, [own], spare_labels=True), images)
    groups = [label_files(pattern, Path()) for pattern in patterns]
    found = assign_labels(masks, groups, spare_labels=True)
    if (
        len(masks) == len(found.spare) == len(patterns) == 1
        and path.is_file()
        and not found.label_of
    ):
        return FoundLabels({masks[0]: found.spare[0]})
    return _without_strangers(found, [])


def labels_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The label files of a folder whose scans, `files`, may include the images."""
    return (
        named_labels(files, folder)
        or find_annotation_files(folder)
        or unnamed_labels(files, folder)
        or masks_beside_channels(files)
        or [file for file in files if file.name.lower().endswith(".seg.nrrd")]
    )


def label_files(pattern: str, folder: Path, *, anywhere: bool = False) -> list[Path]:
    """The label files that a file, folder or pattern names."""
    found: set[Path] = set()
    for hit in hits(pattern, folder, anywhere=anywhere):
        if hit.is_dir():
            scans = find_scans(hit)
            annotations = [] if named_labels(scans, hit) else find_annotation_files(hit)
            found.update(annotations or scans)
        else:
            found.add(hit)
    if not found:
        raise InputError(f"No labels match '{pattern}'.")
    return sorted(found)


def _without_strangers(found: FoundLabels, images: Sequence[Path]) -> FoundLabels:
    """Having no mask file means having no structure only for one of the dataset's own images."""
    names = {name.casefold() for name in (*map(stem, images), *naming.distinct_names(images))}
    for mask in [mask for mask, label in found.label_of.items() if has_no_file(label)]:
        if images and stem(mask).casefold() not in names:
            del found.label_of[mask]
    if empty := [stem(mask) for mask, label in found.label_of.items() if has_no_file(label)]:
        say(f"With no mask file, these count as background: {naming.some(empty)}.")
    return found


def _through_series(
    masks: Sequence[Path], series: Sequence[Path], structures: Sequence[Path]
) -> FoundLabels:
    """An RTSTRUCT or DICOM-SEG refers to a series, after which its prediction is named."""
    drawn = assign_labels(series, [structures])
    names = dict(zip(series, naming.distinct_names(series), strict=True))
    labels = {Path(names[scan]): label for scan, label in drawn.label_of.items()}
    paired, problems = match(masks, list(labels), spare_labels=True)
    used = set(paired.values())
    return FoundLabels(
        {mask: labels[name] for mask, name in paired.items()},
        drawn.spare + [label for name, label in labels.items() if name not in used],
        drawn.problems + problems,
    )


def _reference_labels(files: Sequence[Path], masks: Sequence[Path]) -> FoundLabels | None:
    """The first observer's labels, where `files` are a known dataset as downloaded."""
    cases = [case for case in recognise(files).cases if case.label]
    by_name = {stem(case.image): case for case in cases}
    if len(by_name) < len(cases) or not all(stem(mask) in by_name for mask in masks):
        return None
    scored = {by_name[stem(mask)] for mask in masks}
    parts = {case.part for case in scored}
    return FoundLabels(
        {mask: label for mask in masks if (label := by_name[stem(mask)].label)},
        # Predictions for the test part alone are complete.
        [c.label for c in cases if c.label and c not in scored and c.part in parts],
    )
