"""Pairs cases of one file for each channel with their labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.annotation_files import is_annotation_file
from monai_superunet.data.cases import Case
from monai_superunet.data.channel_survey import survey_channels
from monai_superunet.data.channels import Channels
from monai_superunet.data.label_assignment import FoundLabels, assign_labels
from monai_superunet.data.label_sources import has_no_file
from monai_superunet.data.pairing import several_labels
from monai_superunet.io.channels import ChannelFiles


def channels_among(images: Sequence[Path], alone: FoundLabels, folder: Path) -> Channels | None:
    """The channels that `images` are, unless they have labels of their own in `alone`.

    A patient's CT and MRI that each have a label are two cases, and so are frames 0000 and 0001.
    """
    if not (channels := survey_channels(images)):
        return None
    labelled = {image for image, label in alone.label_of.items() if not has_no_file(label)}
    cases = [[files[0] for files in own.values()] for own in channels.gather(images)[0].values()]
    several = any(len(files) > 1 and naming.part_of(files[0], folder) != "test" for files in cases)
    apart = any(len(labelled.intersection(files)) > 1 for files in cases)
    return channels if several and not apart else None


def assign_to_cases(
    cases: Sequence[ChannelFiles], groups: Sequence[Sequence[Path]], *, spare_labels: bool
) -> tuple[list[ChannelFiles], FoundLabels]:
    """`assign_labels` by each case's path. A case starts on the grid that its label refers to."""
    if not any(is_annotation_file(file) for group in groups for file in group):
        paths = [case.case for case in cases]
        return list(cases), assign_labels(paths, groups, spare_labels=spare_labels)
    files = [file for case in cases for file in case.files]
    drawn = assign_labels(files, groups, spare_labels=spare_labels)
    found, placed = FoundLabels({}, drawn.spare, drawn.problems), []
    for case in cases:
        own = {n: drawn.label_of[f] for n, f in enumerate(case.files) if f in drawn.label_of}
        if len(own) > 1:
            found.problems.append(several_labels(case.case, list(own.values())))
        if own:
            found.label_of[case.case] = own[min(own)]
        placed.append(replace(case, grid=min(own, default=case.grid)))
    return placed, found


def channels_of(cases: Sequence[Case]) -> Channels | None:
    """The channels of checked cases, with the grid that most of their labels lie on."""
    sources = [case.channels for case in cases if case.channels and case.label]
    if not sources:
        return None
    [(grid, _)] = Counter(source.grid for source in sources).most_common(1)
    return Channels(sources[0].channels, grid)
