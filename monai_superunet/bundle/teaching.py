"""Checks that one bundle can teach another's run."""

import torch

from monai_superunet.bundle.config import Config
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.prediction import load_model
from monai_superunet.data.labels.encoding import name_key
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.training.teacher import Teacher


def load_teacher(
    bundle: Bundle, student: Bundle, scheme: LabelScheme, share: float, device: torch.device
) -> Teacher:
    """`scheme` is that of the student's data."""
    name = f"The teacher {bundle.metadata['name']}"
    if bundle.spatial_dims != student.spatial_dims or bundle.channels != student.channels:
        raise InputError(f"{name} takes another kind of image, or other channels, than this run.")
    own, wanted = bundle.scheme.names[1:], scheme.names[1:]
    # One class can be nothing else. Several must be the same, and in the same order.
    if len(own) != len(wanted) or (
        len(own) > 1 and [*map(name_key, own)] != [*map(name_key, wanted)]
    ):
        raise InputError(
            f"{name} has the classes {', '.join(own)}, and the labels {', '.join(wanted)}. If they "
            "are the same, give the labels the teacher's names and order with --classes."
        )
    return Teacher(load_model(bundle, device), bundle.config("inference")["threshold"], share)


def teacher_record(teacher: Bundle | None) -> Config:
    """What a run's record says of its teacher. The version names its weights."""
    return {"teacher": "{name} {version}".format_map(teacher.metadata)} if teacher else {}


def check_same_teacher(run: Bundle, teacher: Bundle | None) -> None:
    if (began := run.record.get("teacher")) != teacher_record(teacher).get("teacher"):
        raise InputError(
            f"Cannot resume {run.root}: it was started with "
            f"{f'the teacher {began}' if began else 'no teacher'}. Repeat its first command with "
            "--resume."
        )
