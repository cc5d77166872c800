"""A case, and a dataset's cases split by subject."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from monai_superunet.data.label_sources import LabelSource
from monai_superunet.io.channels import ChannelFiles

Part = Literal["train", "validation", "test"]
PARTS: tuple[Part, ...] = ("train", "validation", "test")
Record = dict[str, list[dict[str, str]]]
_RECORDED = ("name", "subject", "fingerprint", "label_fingerprint")


@dataclass(frozen=True)
class Case:
    """An image with its label.

    Attributes:
        image: its file; of several channels' files, the one on the label's grid.
        part: the part that the dataset itself puts the case in, if any.
        fingerprint: of the image's pixels, once the case has been checked.
        label_fingerprint: likewise, of the label's class numbers.
        layout: the known dataset that the case belongs to, as `layouts.LAYOUTS` names it.
        thumbnail: from `duplicates.thumbnail`, once the case has been checked.
        label_thumbnail: likewise, of the label.
        classes: the class numbers in the label, once the case has been checked.
        subject_stated: whether the user gave the subject, in a list or with `--subject`.
        subject_question: what the user must settle before the case can be split by subject.
        channels: its files, where it has one for each channel.
        known_background: of an image with no label, masks of what is surely not foreground.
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
    label_thumbnail: bytes = field(default=b"", repr=False, compare=False)
    classes: tuple[int, ...] = ()
    subject_stated: bool = False
    subject_question: str = field(default="", repr=False)
    channels: ChannelFiles | None = None
    known_background: tuple[Path, ...] = ()

    @property
    def source(self) -> Path | ChannelFiles:
        """What to read for the image with all its channels."""
        return self.channels or self.image

    @property
    def image_files(self) -> tuple[Path, ...]:
        return self.channels.files if self.channels else (self.image,)

    @property
    def path(self) -> Path:
        """The image's path, without any channel's name."""
        return self.channels.case if self.channels else self.image

    def as_item(self) -> dict[str, Any]:
        """The dictionary that MONAI's transforms take."""
        item: dict[str, Any] = {"name": self.name, "subject": self.subject, "image": self.source}
        item |= {"known_background": self.known_background} if self.known_background else {}
        return item if self.label is None else item | {"label": self.label}


@dataclass
class Split:
    """The cases of each part.

    Attributes:
        left_out: a line for each image that was dropped because a held-out part has a copy of it.
        sample: the folder of the generated sample, if the cases are that.
        model_labelled: further cases to train on, which only a teacher labels.
    """

    train: list[Case] = field(default_factory=list)
    validation: list[Case] = field(default_factory=list)
    test: list[Case] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    sample: Path | None = None
    left_out_cases: list[Case] = field(default_factory=list)
    model_labelled: list[Case] = field(default_factory=list)

    def leave_out(self, case: Case, reason: str) -> None:
        self.left_out.append(f"Left out {case.image}: {reason}.")
        self.left_out_cases.append(case)

    def record(self) -> Record:
        """What a bundle keeps of its split: no paths, so that it can be moved and shared."""
        lists = {part: getattr(self, part) for part in PARTS} | {"left_out": self.left_out_cases}
        lists |= {"model_labelled": self.model_labelled} if self.model_labelled else {}
        return {
            key: [{name: getattr(case, name) for name in _RECORDED} for case in cases]
            for key, cases in lists.items()
        }


def subjects(cases: Iterable[Case]) -> list[str]:
    """The subjects of `cases`, in a shuffled order that is the same everywhere."""
    return sorted(
        {case.subject for case in cases},
        key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest(),
    )
