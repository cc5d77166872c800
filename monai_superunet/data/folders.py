"""Makes cases of a folder's files, by telling the images from the labels and pairing them."""

import re
from collections.abc import Sequence
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import coco_part
from monai_superunet.data.cases import Case
from monai_superunet.data.finding_labels import label_files, labels_in
from monai_superunet.data.label_assignment import FoundLabels, assign_labels
from monai_superunet.data.label_sources import StructureFiles, has_no_file
from monai_superunet.data.pairing import expand, named_labels, unnamed_labels
from monai_superunet.errors import InputError, listing
from monai_superunet.io.files import stem
from monai_superunet.utils.console import say

_ADVICE = (
    "Name them with --images and --labels, each a folder or a pattern such as '*_mask.png'. "
    "For a mask file for each structure, give --labels once for each."
)
ONE_FILE_EACH = "Each case must be one image file: channels in separate files cannot be read yet."


def pair_folder(
    folder: Path, files: Sequence[Path], images: str | None = None, labels: Sequence[str] = ()
) -> list[Case]:
    """The cases among `files`. `images` and `labels` are folders or patterns that settle roles."""
    if not files and not images and not labels:
        raise InputError(f"The folder '{folder}' holds no images.")
    groups = [label_files(pattern, folder, anywhere=True) for pattern in labels]
    chosen = {file for group in groups for file in group}
    usual = [] if images and labels else labels_in(folder, files)
    if images:
        image_files = sorted(set(expand(images, folder, anywhere=True)) - chosen)
        groups = groups or [sorted(set(usual or files) - set(image_files))]
    else:
        rest = [file for file in files if file not in chosen]
        # With the labels named, the rest are images even if their names suggest otherwise.
        image_files = _images(folder, rest, usual) or (rest if labels else [])
        groups = groups or [usual]
    if not image_files or not all(groups):
        raise InputError(f"Cannot tell the images from the labels in '{folder}'. {_ADVICE}")
    _refuse_channel_files([*image_files, *groups[0]])

    # Choosing some of the images leaves the labels of the others over.
    spare_labels = bool(images) and not labels
    found = assign_labels(image_files, groups, spare_labels=spare_labels)
    if len(labels) == 1 and len(found.label_of) < len(image_files):
        found = _as_one_of_the_structures(folder, files, image_files, chosen) or found
    problems = found.problems + [f"{f}: no image found." for f in found.spare if not spare_labels]
    cases = _cases(folder, image_files, found)
    problems += [f"{c.image}: no label found." for c in cases if not c.label and c.part != "test"]
    if problems:
        channels = any("could be the label" in problem for problem in problems)
        advice = f"{_ADVICE} {ONE_FILE_EACH}" if channels else _ADVICE
        raise listing(f"Cannot pair the images and labels in '{folder}'. {advice}", problems)
    if empty := [case.name for case in cases if has_no_file(case.label)]:
        say(f"With no mask file, these count as background: {naming.some(empty)}.")
    return cases


def _images(folder: Path, files: Sequence[Path], labels: Sequence[Path]) -> list[Path]:
    others = sorted(set(files) - set(labels))
    return [file for file in others if naming.role(file, folder) == "image"] or others


def _cases(folder: Path, images: Sequence[Path], found: FoundLabels) -> list[Case]:
    labels = [found.label_of.get(image) for image in images]
    parts = [
        naming.part_of(image, folder) or coco_part(label)
        for image, label in zip(images, labels, strict=True)
    ]
    cases = [
        Case(name, image, label, name, part)
        for name, image, label, part in zip(
            naming.distinct_names(images), images, labels, parts, strict=True
        )
    ]
    # A part without a single mask is unlabelled, not healthy.
    labelled = {case.part for case in cases if not has_no_file(case.label)}
    return [
        case if case.part in labelled else Case(case.name, case.image, None, case.name, case.part)
        for case in cases
    ]


def _as_one_of_the_structures(
    folder: Path, files: Sequence[Path], images: Sequence[Path], chosen: set[Path]
) -> FoundLabels | None:
    """The chosen masks, if the folder has one for each structure and so may leave some out."""
    every = named_labels(files, folder) or unnamed_labels(files, folder)
    found = assign_labels(images, [every], spare_labels=True)
    sources = {i: s for i, s in found.label_of.items() if isinstance(s, StructureFiles)}
    if not chosen <= {file for source in sources.values() for _, file in source.files}:
        return None
    return FoundLabels(
        {
            image: StructureFiles(tuple(pair for pair in source.files if pair[1] in chosen))
            for image, source in sources.items()
        }
    )


def _refuse_channel_files(files: Sequence[Path]) -> None:
    """nnU-Net's a_0000 and a_0001 are one case, unless each has a label of its own name."""
    stems = [stem(file) for file in files]
    present = set(stems)
    for file, name in zip(files, stems, strict=True):
        case = re.sub(r"_0001$", "", name)
        if case != name and {f"{case}_0000", case} <= present:
            raise InputError(f"{file} is a second channel of {case}. {ONE_FILE_EACH}")
