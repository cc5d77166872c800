"""A case, and a dataset's cases split by subject."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from monai_superunet.data.label_sources import LabelSource
from monai_superunet.errors import InputError

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")


@dataclass(frozen=True)
class Case:
    """An image with its label.

    Attributes:
        part: the part that the dataset itself puts the case in, if any.
        fingerprint: of the image's pixels, once the case has been checked.
        label_fingerprint: likewise, of the label's class numbers.
        layout: the known dataset that the case belongs to, as `layouts.LAYOUTS` names it.
        thumbnail: from `duplicates.thumbnail`, once the case has been checked.
    """

    name: str
    image: Path
    label: LabelSource | None
    subject: str
    part: Part | None = None
    fingerprint: str = ""
    label_fingerprint: str = ""
    layout: str | None = None
    thumbnail: bytes = field(default=b"", repr=False, compare=False)

    def as_item(self) -> dict[str, Any]:
        """The dictionary that MONAI's transforms take."""
        item = {"name": self.name, "subject": self.subject, "image": self.image}
        return item if self.label is None else item | {"label": self.label}


@dataclass
class Split:
    """The cases of each part.

    Attributes:
        left_out: a line for each image that was dropped because a later part has it too.
        sample: the folder of the generated sample, if the cases are that.
    """

    train: list[Case] = field(default_factory=list)
    validation: list[Case] = field(default_factory=list)
    test: list[Case] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    sample: Path | None = None

    def items(self, part: Part) -> list[dict[str, Any]]:
        return [case.as_item() for case in getattr(self, part)]

    def record(self) -> dict[str, list[dict[str, str]]]:
        """What a bundle keeps of its split: no paths, so that it can be moved and shared."""
        return {
            part: [
                {"name": case.name, "subject": case.subject, "fingerprint": case.fingerprint}
                for case in getattr(self, part)
            ]
            for part in PARTS
        }


def split_cases(
    cases: Sequence[Case], validation_share: float = 0.15, test_share: float = 0.2
) -> Split:
    """Keep the parts that cases come with, and draw the missing ones by subject.

    The draw depends on the subjects' names alone, so every seed and network gets the same split.
    A test part is drawn only where no case has one and there are five subjects or more.
    """
    given = {part: [case for case in cases if case.part == part] for part in PARTS}
    _check_subjects_stay_together(cases)
    placed = {case.subject: case.part for case in cases if case.part in ("validation", "test")}
    pool = [case for case in cases if case.subject not in placed]
    for case in cases:
        if case.part is None and (part := placed.get(case.subject)):
            given[part].append(case)
    if not given["test"] and len(subjects(pool)) >= 5:
        pool, given["test"] = hold_out(pool, test_share)
    notes: list[str] = []
    pool = _without_twins(pool, given["test"], "test", notes)
    given["validation"] = _without_twins(given["validation"], given["test"], "test", notes)
    if not given["validation"]:
        if len(subjects(pool)) < 2:
            raise InputError(
                "Training needs labelled images of two subjects or more outside the test split, "
                f"one of them for validation; found {len(subjects(pool))}."
            )
        pool, given["validation"] = hold_out(pool, validation_share)
    pool = _without_twins(pool, given["validation"], "validation", notes)
    if not pool:
        raise InputError("Every image is in the validation or test part; none is left to train on.")
    return Split(pool, given["validation"], given["test"], left_out=notes)


def restore_split(cases: Sequence[Case], record: dict[str, list[dict[str, str]]]) -> Split:
    """The split that `Split.record` stored, of the same checked `cases`.

    Raises:
        InputError: saying what differs, if the images or labels are not those of the record.
    """
    split = split_cases(cases)
    if any(record.get(part) != split.record()[part] for part in PARTS):
        raise InputError("other data")
    return split


def hold_out(cases: Sequence[Case], share: float) -> tuple[list[Case], list[Case]]:
    """`cases` without, and with only, about `share` of their subjects."""
    names = subjects(cases)
    count = min(max(1, round(share * len(names))), len(names) - 1) if share else 0
    held = set(names[:count])
    return [c for c in cases if c.subject not in held], [c for c in cases if c.subject in held]


def subjects(cases: Iterable[Case]) -> list[str]:
    """The subjects of `cases`, in a shuffled order that is the same everywhere."""
    return sorted(
        {case.subject for case in cases},
        key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest(),
    )


def _without_twins(cases: list[Case], held: list[Case], part: Part, notes: list[str]) -> list[Case]:
    twins = {case.fingerprint: case for case in held if case.fingerprint}
    notes += [
        f"Left out {case.image}: it is the same as {part} image {twins[case.fingerprint].image}."
        for case in cases
        if case.fingerprint in twins
    ]
    return [case for case in cases if case.fingerprint not in twins]


def _check_subjects_stay_together(cases: Sequence[Case]) -> None:
    first: dict[str, Case] = {}
    for case in cases:
        if case.part and (other := first.setdefault(case.subject, case)).part != case.part:
            raise InputError(
                f"Subject {case.subject!r} is in both the {other.part} part ({other.image}) and "
                f"the {case.part} part ({case.image}). Keep each subject in one part."
            )
