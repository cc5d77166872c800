"""Makes cases of a folder's files, by telling the images from the labels and pairing them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import coco_part
from monai_superunet.data.cases import Case
from monai_superunet.data.channel_cases import assign_to_cases, channels_among
from monai_superunet.data.channel_survey import given_channels
from monai_superunet.data.channels import Channels
from monai_superunet.data.finding_labels import label_files, labels_in
from monai_superunet.data.label_assignment import FoundLabels, assign_labels
from monai_superunet.data.label_sources import StructureFiles, has_no_file
from monai_superunet.data.pairing import expand, named_labels, unnamed_labels
from monai_superunet.errors import InputError, listing
from monai_superunet.io.channels import ChannelFiles
from monai_superunet.utils.console import say

_ADVICE = (
    "Name them with --images and --labels, each a folder or a pattern such as '*_mask.png'. "
    "For a mask file for each structure, give --labels once for each."
)
_CHANNELS_ADVICE = "If a case's images are its channels, give --images once for each."


def pair_folder(
    folder: Path,
    files: Sequence[Path],
    images: Sequence[str] = (),
    labels: Sequence[str] = (),
    channels: Channels | None = None,
    *,
    unlabelled: bool = False,
) -> list[Case]:
    """The cases among `files`.

    Args:
        images: folders or patterns that pick the images, one for each channel.
        labels: likewise for the labels, one for each structure.
        channels: those of the bundle that the cases are for.
        unlabelled: whether an image outside the test part may have no label.
    """
    if not files and not images and not labels:
        raise InputError(f"The folder '{folder}' holds no images.")
    groups = [label_files(pattern, folder, anywhere=True) for pattern in labels]
    chosen = {file for group in groups for file in group}
    usual = [] if images and labels else labels_in(folder, files)
    picked = [sorted(set(expand(pattern, folder, anywhere=True)) - chosen) for pattern in images]
    if images:
        image_files = sorted({file for group in picked for file in group})
        groups = groups or [sorted(set(usual or files) - set(image_files))]
    else:
        rest = [file for file in files if file not in chosen]
        # With the labels named, the rest are images even if their names suggest otherwise.
        image_files = _images(folder, rest, usual) or (rest if labels else [])
        image_files = sorted(set(rest) - set(usual)) if channels else image_files
        groups = groups or [usual]
    if not image_files or not all(groups) or not all(picked):
        raise InputError(f"Cannot tell the images from the labels in '{folder}'. {_ADVICE}")

    # Choosing some of the images leaves the labels of the others over.
    spare_labels = bool(images) and not labels
    channels = channels or (given_channels(picked) if len(picked) > 1 else None)
    if not channels:
        found = assign_labels(image_files, groups, spare_labels=spare_labels)
        channels = channels_among(image_files, found, folder)
    sources: Sequence[ChannelFiles] = ()
    if channels:
        sources, unused = channels.find(image_files)
        if unused:
            say(f"Not used, since they are of no channel: {naming.some(unused)}.")
        sources, found = assign_to_cases(sources, groups, spare_labels=spare_labels)
        image_files = [source.case for source in sources]
    if len(labels) == 1 and len(found.label_of) < len(image_files):
        found = _as_one_of_the_structures(folder, files, image_files, chosen) or found
    problems = found.problems + [f"{f}: no image found." for f in found.spare if not spare_labels]
    cases = _cases(folder, image_files, found, {source.case: source for source in sources})
    if not (unlabelled and found.label_of):
        problems += [
            f"{c.image}: no label found." for c in cases if not c.label and c.part != "test"
        ]
    if problems:
        shared = any("could be the label" in problem for problem in problems)
        advice = f"{_ADVICE} {_CHANNELS_ADVICE}" if shared else _ADVICE
        raise listing(f"Cannot pair the images and labels in '{folder}'. {advice}", problems)
    if empty := [case.name for case in cases if has_no_file(case.label)]:
        say(f"With no mask file, these count as background: {naming.some(empty)}.")
    return cases


def _images(folder: Path, files: Sequence[Path], labels: Sequence[Path]) -> list[Path]:
    others = sorted(set(files) - set(labels))
    return [file for file in others if naming.role(file, folder) == "image"] or others


def _cases(
    folder: Path, paths: Sequence[Path], found: FoundLabels, channels: dict[Path, ChannelFiles]
) -> list[Case]:
    cases = []
    for name, path in zip(naming.distinct_names(paths), paths, strict=True):
        own, label = channels.get(path), found.label_of.get(path)
        image = own.grid_file if own else path
        part = naming.part_of(image, folder) or coco_part(label)
        cases.append(Case(name, image, label, name, part, channels=own))
    # A part without a single mask is unlabelled, not healthy.
    labelled = {case.part for case in cases if not has_no_file(case.label)}
    return [case if case.part in labelled else replace(case, label=None) for case in cases]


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
