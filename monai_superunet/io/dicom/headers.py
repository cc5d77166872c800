"""Whose a DICOM scan is, and which scans an RTSTRUCT or a DICOM-SEG was drawn on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.instances import Instance, Role, read_instance
from monai_superunet.io.dicom.series import is_series, slices_of
from monai_superunet.io.dicom.tags import Dataset, is_dicom, read_dataset, text

# The sequences that lead to a reference. Contours and frames repeat what these hold.
_LINKS = (
    *("ReferencedSeriesSequence", "ReferencedInstanceSequence", "SourceImageSequence"),
    *("ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence"),
    *("RTReferencedSeriesSequence", "ContourImageSequence", "StructureSetROISequence"),
    "StudiesContainingOtherReferencedInstancesSequence",
)


@dataclass
class References:
    """The UIDs by which an RTSTRUCT or a DICOM-SEG names its source."""

    instances: set[str] = field(default_factory=set)
    series: set[str] = field(default_factory=set)
    frames_of_reference: set[str] = field(default_factory=set)


def patient_id(path: Path) -> str | None:
    """None unless `path` is a DICOM file or series that names its patient."""
    return next((instance.patient for instance in _instances(path) if instance.patient), None)


def frame_of_reference(path: Path) -> str | None:
    """The UID of the coordinate system that a DICOM file or series gives its positions in."""
    return next(filter(None, (instance.frame_of_reference for instance in _instances(path))), None)


def is_structures(path: Path) -> bool:
    """Whether `path` is an RTSTRUCT or a DICOM-SEG."""
    return is_dicom(path) and read_instance(path).role == Role.STRUCTURES


def referenced_scans(structures: Path, scans: Sequence[Path]) -> list[Path]:
    """Those of `scans` that an RTSTRUCT or a DICOM-SEG refers to.

    Its slices decide, else its series. Its frame of reference counts only where it names neither,
    because a PET and its CT share one.
    """
    try:
        references = references_of(read_dataset(structures))
    except Exception:  # pydicom fails on a damaged file in many ways
        raise InputError(f"{structures}: it is damaged or cut short.") from None
    members = {scan: _instances(scan) for scan in scans}
    named = references.instances or references.series
    for attribute, wanted in (
        ("uid", references.instances),
        ("series", references.series),
        ("frame_of_reference", set() if named else references.frames_of_reference),
    ):
        found = [s for s in scans if any(getattr(i, attribute) in wanted for i in members[s])]
        if found:
            return found
    return []


def references_of(dataset: Dataset) -> References:
    references, items = References(), [dataset]
    for item in items:
        items += [child for keyword in _LINKS for child in item.get(keyword) or []]
        if "RTReferencedSeriesSequence" not in item:  # there it is the study's
            references.instances.add(text(item, "ReferencedSOPInstanceUID"))
        if item is not dataset:
            references.series.add(text(item, "SeriesInstanceUID"))
        for keyword in ("FrameOfReferenceUID", "ReferencedFrameOfReferenceUID"):
            references.frames_of_reference.add(text(item, keyword))
    for uids in vars(references).values():
        uids.discard("")
    return references


def _instances(path: Path) -> list[Instance]:
    if not is_series(path):
        return [read_instance(path)] if is_dicom(path) else []
    try:
        return slices_of(path)
    except InputError:
        return []  # reading it will say why
