"""Finds a dataset's cases: in a list, in a known dataset's layout, or by pairing its files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_superunet.data import naming
from monai_superunet.data.case_lists import is_case_list, read_csv_cases, read_decathlon
from monai_superunet.data.cases import Case
from monai_superunet.data.channel_cases import channels_of
from monai_superunet.data.channels import Channels
from monai_superunet.data.finding_labels import labels_in
from monai_superunet.data.folders import pair_folder
from monai_superunet.data.known_datasets import LAYOUTS, Known, recognise
from monai_superunet.data.subject_patterns import subjects_by_pattern
from monai_superunet.data.subjects import describe_subjects, find_subjects
from monai_superunet.data.unlabelled import (
    idrid_for_vessels,
    in_unlabelled_folders,
    unlabelled_cases,
)
from monai_superunet.errors import InputError, listing, unknown
from monai_superunet.io.files import existing_folder, find_scans, stem
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import read_json

__all__ = ["LAYOUTS", "find_cases"]


def find_cases(
    source: str | Path | int,
    layout: str | None = None,
    *,
    images: str | Sequence[str] | None = None,
    labels: str | Sequence[str] | None = None,
    subject: str | None = None,
    channels: Channels | None = None,
    unlabelled: bool = False,
) -> list[Case]:
    """The cases in a folder or a list, with their subjects, which are printed.

    Args:
        source: a folder, a CSV file or a Decathlon `dataset.json`.
        layout: the known dataset that is expected. Other data is found all the same.
        images: a folder or a pattern that picks the images; or several, one for each channel.
        labels: likewise for the labels; or several, one for each structure.
        subject: a regular expression whose first group, in an image's path, is its subject.
        channels: those of the bundle that the cases are for, if it takes a file for each.
        unlabelled: whether images with no label are cases too, for a teacher to label.
    """
    if layout is not None and layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    images, patterns = (
        [own] if isinstance(own, str) else list(own or []) for own in (images, labels)
    )
    path = Path(str(source)).expanduser()
    if path.is_file():
        if images or patterns:
            raise InputError(f"{path} names the files itself; leave out --images and --labels.")
        folder, cases = path.parent, _listed(path)
        listed = [file for case in cases for file in (*case.image_files, case.label)]
        known = recognise([file for file in listed if isinstance(file, Path)])
    else:
        folder = existing_folder(source)
        files = find_scans(folder)
        diseased, files = idrid_for_vessels(files) if layout == "fundus" else ([], files)
        apart = in_unlabelled_folders(files, folder)
        files = sorted(set(files) - set(apart)) if apart else files
        known = recognise(files, layout)
        cases = _in_folder(folder, files, known, images, patterns, channels, unlabelled)
        if unlabelled:
            cases += diseased + unlabelled_cases(apart, cases, channels or channels_of(cases))
        elif unused := len(diseased) + len(apart):
            say(f"{unused} images have no labels, and are not used. With --teacher they would be.")
    cases = _informed_by(cases, known.cases)
    if subject:
        cases = subjects_by_pattern(cases, folder, str(subject))
    else:
        cases = find_subjects(cases, folder)
    if names := sorted({case.layout for case in cases if case.layout}):
        say(f"Recognised the layout of {' and '.join(names)}.")
    if not any(case.subject_question for case in cases):
        say(describe_subjects(cases))
    return cases


def _in_folder(
    folder: Path,
    files: list[Path],
    known: Known,
    images: list[str],
    labels: list[str],
    channels: Channels | None,
    may_lack_labels: bool,
) -> list[Case]:
    lists = _lists(folder, with_decathlon=not known.cases)
    own = known.cases[0].channels if known.cases else None
    if images or labels or (channels and channels.members != (own and own.channels)):
        # Of a dataset with several channels, any modality and its mask may be what is asked for.
        if known.cases and not own:
            masks = [case.label for case in known.cases if isinstance(case.label, Path)]
            files = [case.image for case in known.cases] + masks * (not labels) + known.others
        cases = pair_folder(folder, files, images, labels, channels, unlabelled=may_lack_labels)
        return _informed_by(cases, _listed(lists[0])) if len(lists) == 1 else cases
    if len(lists) > 1:
        raise InputError(
            f"Both {lists[0]} and {lists[1]} list cases. Give one of them as the data."
        )
    if lists:
        return _listed(lists[0])
    if not known.cases:
        return pair_folder(folder, files, unlabelled=may_lack_labels)
    unlabelled = [case for case in known.cases if not case.label and case.part != "test"]
    if unlabelled and not may_lack_labels:
        problems = (f"{case.image}: no label found." for case in unlabelled)
        raise listing(f"The data in '{folder}' is incomplete:", problems)
    return known.cases + _own_cases(folder, known)


def _own_cases(folder: Path, known: Known) -> list[Case]:
    """The cases that the user has put beside a known dataset."""
    if not known.others:
        return []
    if not labels_in(folder, known.others):
        say(f"Not used, since they have no labels: {naming.some(known.others)}.")
        return []
    cases = pair_folder(folder, known.others)
    names = naming.distinct_names([c.image for c in cases], (c.name for c in known.cases))
    return [replace(case, name=name, subject=name) for case, name in zip(cases, names, strict=True)]


def _lists(folder: Path, *, with_decathlon: bool) -> list[Path]:
    decathlon = folder / "dataset.json"
    if with_decathlon and decathlon.is_file() and "training" in read_json(decathlon):
        return [decathlon]
    return [file for file in sorted(folder.glob("[!.]*.[cC][sS][vV]")) if is_case_list(file)]


def _listed(path: Path) -> list[Case]:
    return read_decathlon(path) if path.suffix == ".json" else read_csv_cases(path)


def _informed_by(cases: list[Case], others: list[Case]) -> list[Case]:
    """`cases` with the subjects and parts that a list or a layout gives to the same images."""
    by_path = {file.absolute(): other for other in others for file in other.image_files}
    # A resized or enhanced copy keeps its name.
    by_stem = {stem(other.image): other for other in others}
    if len(by_stem) < len(others) or any(case.image.absolute() in by_path for case in cases):
        by_stem = {}
    informed = [by_path.get(c.image.absolute()) or by_stem.get(stem(c.image)) for c in cases]
    # Parts that the user has made replace the dataset's, and so does a choice of test cases alone.
    own_parts = any(c.part for c, other in zip(cases, informed, strict=True) if other)
    own_parts |= all(other and other.part == "test" for other in informed)
    return [
        replace(
            case,
            subject=case.subject if case.subject_stated else other.subject,
            subject_stated=case.subject_stated or other.subject_stated,
            part=case.part if own_parts else other.part,
            layout=other.layout,
        )
        if other
        else case
        for case, other in zip(cases, informed, strict=True)
    ]
