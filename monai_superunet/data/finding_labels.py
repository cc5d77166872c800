"""Finds each image's label, of whatever kind: masks, a mask for each structure, or annotations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import (
    claim_annotations,
    find_annotation_files,
    is_annotation_file,
)
from monai_superunet.data.known_datasets import recognise
from monai_superunet.data.label_sources import LabelSource, StructureFiles
from monai_superunet.data.pairing import (
    Claims,
    claim,
    hits,
    match,
    named_labels,
    several_labels,
    unnamed_labels,
)
from monai_superunet.data.structures import are_distinct, are_structures, structure_names
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import is_structures
from monai_superunet.io.files import find_scans, stem


@dataclass
class FoundLabels:
    """The label of each image that has one, the labels of no image, and the problems met."""

    label_of: dict[Path, LabelSource] = field(default_factory=dict)
    spare: list[LabelSource] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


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
        return assign_labels(masks, [own], spare_labels=True)
    groups = [label_files(pattern, Path()) for pattern in patterns]
    found = assign_labels(masks, groups, spare_labels=True)
    if (
        len(masks) == len(found.spare) == len(patterns) == 1
        and path.is_file()
        and not found.label_of
    ):
        return FoundLabels({masks[0]: found.spare[0]})
    return found


def labels_in(folder: Path, files: Sequence[Path]) -> list[Path]:
    """The label files of a folder whose scans, `files`, may include the images."""
    return (
        named_labels(files, folder)
        or find_annotation_files(folder)
        or unnamed_labels(files, folder)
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


def assign_labels(
    images: Sequence[Path], groups: Sequence[Sequence[Path]], *, spare_labels: bool = False
) -> FoundLabels:
    """Pair `images` with the label files in `groups`, one group for each `--labels`."""
    files = list(dict.fromkeys(file for group in groups for file in group))
    annotations = {file for file in files if is_annotation_file(file)}
    claims = claim(images, [f for f in files if f not in annotations], spare_labels=spare_labels)
    if structures := _as_structures(images, claims, groups):
        if not annotations:
            return structures
        raise InputError(f"{min(annotations)} cannot be combined with a mask for each structure.")
    owned, spare, problems = claim_annotations(images, sorted(annotations))
    for image, own in claims.of.items():
        owned.setdefault(image, []).extend(own)
    problems += [several_labels(image, own) for image, own in owned.items() if len(own) > 1]
    label_of = {image: own[0] for image, own in owned.items()}
    return FoundLabels(label_of, [*claims.spare, *spare], claims.problems + problems)


def _as_structures(
    images: Sequence[Path], claims: Claims, groups: Sequence[Sequence[Path]]
) -> FoundLabels | None:
    several = any(len(own) > 1 for own in claims.of.values())
    if not claims.of or not (several or len(groups) > 1):
        return None
    names = structure_names(claims.of)
    order: tuple[str, ...] = ()
    if len(groups) > 1:
        # The user has said that these are structures, so any name will do.
        names = {file: name or file.parent.name for file, name in names.items()}
        given = [[names[file] for file in group if file in names] for group in groups]
        order = tuple(dict.fromkeys(name for own in given for name in sorted(own)))
        one_each = all(len(set(own)) == 1 for own in given) and len(order) > 1
        unnamed = any(not naming.without_roles(name) or naming.is_only_part(name) for name in order)
        if not are_distinct(claims.of, names) or not (several or (one_each and not unnamed)):
            return None
    elif not are_structures(claims.of, names) or _could_be_channels(claims):
        return None

    def gathered(files: Sequence[Path]) -> StructureFiles:
        ranked = sorted(files, key=lambda f: (order.index(names[f]) if order else 0, names[f]))
        return StructureFiles(tuple((names[file], file) for file in ranked), order)

    found = FoundLabels({image: gathered(own) for image, own in claims.of.items()})
    # Where masks are filed by structure, an image without any has none of the structures. Where
    # they are filed by case, it has not been labelled.
    if len({file.parent for file in names}) <= 3 * len(set(names.values())) and not any(
        name == stem(file) for file, name in names.items()
    ):
        found.label_of |= {image: gathered([]) for image in images if image not in claims.of}
    found.spare, found.problems = _spare_cases(claims), claims.problems
    return found


def _could_be_channels(claims: Claims) -> bool:
    """Whether nothing but a suffix sets the files apart from their images, as with a_dapi."""
    return all(
        file.parent == image.parent and not naming.is_label_name(stem(file))
        for image, own in claims.of.items()
        for file in own
    )


def _spare_cases(claims: Claims) -> list[LabelSource]:
    """Structure files that belong to no image, gathered by case so that each is counted once."""
    # As many words name a spare file's case as an image shares with its own labels.
    image, (label, *_) = next(iter(claims.of.items()))
    count = len(set(naming.shorter_names(stem(image))) & set(naming.shorter_names(stem(label))))
    cases: dict[object, list[tuple[str, Path]]] = defaultdict(list)
    for file in claims.spare:
        case = naming.shorter_names(stem(file))[-count:][0] if count else file.parent
        cases[case].append((stem(file), file))
    return [StructureFiles(tuple(own)) for own in cases.values()]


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
