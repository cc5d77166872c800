"""Masks on disk and their images, for the commands that take any program's masks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_superunet.data.channel_survey import survey_channels
from monai_superunet.data.pairing import expand, labels_among, match
from monai_superunet.data.unnamed_masks import masks_beside_channels
from monai_superunet.errors import listing
from monai_superunet.io.files import exists
from monai_superunet.io.scan import Scan
from monai_superunet.prediction.journal import Entry, read_journal
from monai_superunet.prediction.sources import content_of, identity


def find_masks(pattern: str) -> list[Path]:
    """The masks that a folder, a file or a pattern names, each case once."""
    files = expand(pattern, Path())
    if not Path(pattern).is_dir():
        return files
    # `predict` may have written beside its images, and a mask in several formats.
    if own := entries_of(files):
        others = {Path(entry.source).name for entry in own.values()}
        others |= {name for entry in own.values() for name in entry.file_names}
        return [file for file in files if file in own or file.name not in others]
    return labels_among(files, Path(pattern))


def entries_of(masks: Sequence[Path]) -> dict[Path, Entry]:
    """The journal's entry for each of `masks` that `predict` wrote."""
    known = {
        folder / entry.mask: entry
        for folder in {mask.parent for mask in masks}
        for entry in read_journal(folder)
    }
    return {mask: known[mask] for mask in masks if mask in known}


def images_of(masks: Sequence[Path], images: str | None) -> dict[Path, Path]:
    """Each mask's image among `images`; without those, the one that `predict` read, if any."""
    if images is None:
        entries = entries_of(masks).items()
        return {mask: image for mask, entry in entries if (image := _source(mask, entry))}
    files = find_images(images, masks)
    if len(masks) == len(files) == 1:
        return {masks[0]: files[0]}
    mask_of, problems = match(files, masks)
    unmasked = sorted(set(files) - set(masks_beside_channels(files))) if problems else []
    if channels := survey_channels(unmasked):
        first = {case.case: case.files[0] for case in channels.find(files)[0]}
        by_case, problems = match(list(first), masks)
        mask_of = {first[case]: mask for case, mask in by_case.items()}
    if problems:
        raise listing(f"Cannot pair each mask with one image in '{images}'.", problems)
    return {mask: image for image, mask in mask_of.items()}


def find_images(pattern: str, masks: Sequence[Path]) -> list[Path]:
    """The images that a folder, a file or a pattern names, without any masks among them."""
    known = set(map(identity, masks))
    files = [file for file in expand(pattern, Path()) if identity(file) not in known]
    labels = set(labels_among(files, Path(pattern)) if Path(pattern).is_dir() else ())
    return [file for file in files if file not in labels] or files


def blank_image(grid: Scan) -> Scan:
    """A black image on a mask's grid, to draw the mask on where its own image is unknown."""
    return replace(grid, values=np.zeros((1, *grid.size), np.uint8), alpha=None, indices=None)


def _source(mask: Path, entry: Entry) -> Path | None:
    places = [Path(entry.source), (mask.parent.resolve() / entry.relative).resolve()]
    for place in places[: 1 + bool(entry.relative)]:
        if exists(place) and content_of(place) == entry.digest:
            return place
    return None
