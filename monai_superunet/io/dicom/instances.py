"""What one DICOM file is, from its header alone."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from monai_superunet.io.dicom.geometry import Placement, placement_of
from monai_superunet.io.dicom.tags import (
    Dataset,
    frame_count,
    frame_group,
    is_dicom,
    number,
    read_dataset,
    text,
)

_STORAGE = "1.2.840.10008.5.1.4.1.1."
RT_STRUCTURE_SET, SEGMENTATION = f"{_STORAGE}481.3", f"{_STORAGE}66.4"
_LABEL_MAP, _RT_DOSE, _SPECTROSCOPY = f"{_STORAGE}66.7", f"{_STORAGE}481.2", f"{_STORAGE}4.2"
_PRIVATE = "private object"
_SECONDARY_CAPTURES = tuple(f"{_STORAGE}7{variant}" for variant in ("", ".1", ".2", ".3", ".4"))


class Role(Enum):
    IMAGE = auto()
    ANCILLARY = auto()  # a scout, a screenshot or a dose grid
    STRUCTURES = auto()  # an RTSTRUCT or a DICOM-SEG
    OTHER = auto()  # a report, a plan, a DICOMDIR or anything else with no image
    DAMAGED = auto()


@dataclass(frozen=True)
class Instance:
    """The attributes by which files are sorted into series.

    Attributes:
        placement: of a file that holds one slice.
        variants: what may tell it from another image at the same position, such as its echo.
    """

    path: Path
    role: Role
    uid: str = ""
    patient: str = ""
    series: str = ""
    series_name: str = ""
    frame_of_reference: str = ""
    number: float | None = None
    frames: int = 1
    placement: Placement | None = None
    variants: dict[str, str] = field(default_factory=dict)


def read_instance(path: Path) -> Instance:
    return _read(path, state_of(path))


def state_of(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def role_of(dataset: Dataset) -> Role:
    kind = sop_class(dataset)
    if kind in (RT_STRUCTURE_SET, SEGMENTATION, _LABEL_MAP):
        return Role.STRUCTURES
    if not (dataset.get("Rows") and dataset.get("Columns")) or kind == _SPECTROSCOPY:
        # A file that ends within its class UID looks like a private object with no series.
        nameless = describe(dataset) == _PRIVATE and not text(dataset, "SeriesInstanceUID")
        return Role.DAMAGED if nameless or "Image" in describe(dataset) else Role.OTHER
    scout = "LOCALIZER" in text(dataset, "ImageType")
    screenshot = kind in _SECONDARY_CAPTURES and placement_of(dataset) is None
    return Role.ANCILLARY if scout or screenshot or kind == _RT_DOSE else Role.IMAGE


def sop_class(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")


def describe(dataset: Dataset) -> str:
    """The standard's name for this kind of file, such as "RT Plan"."""
    from pydicom import config, uid

    kind = uid.UID(sop_class(dataset), validation_mode=config.IGNORE)
    return _PRIVATE if kind.name == kind else kind.name.removesuffix(" Storage")


def variants_of(dataset: Dataset, frame: int = 0) -> dict[str, str]:
    """In the order in which they are tried."""
    content = frame_group(dataset, frame, "FrameContentSequence")
    echo = frame_group(dataset, frame, "MREchoSequence").get("EffectiveEchoTime")
    diffusion = frame_group(dataset, frame, "MRDiffusionSequence").get("DiffusionBValue")
    phase = text(dataset, "TemporalPositionIdentifier") or content.get("TemporalPositionIndex")
    return {
        "echo": text(dataset, "EchoNumbers"),
        "te": text(dataset, "EchoTime") or f"{echo or ''}",
        "type": text(dataset, "ImageType").partition("\\")[2].partition("\\")[2],
        "b": "" if diffusion is None else f"{diffusion:g}",
        "phase": f"{phase or ''}",
        "trigger": text(dataset, "TriggerTime"),
        "time": text(dataset, "FrameReferenceTime"),
        "acquisition": text(dataset, "AcquisitionNumber"),
    }


# Finding, checking and reading a case each need every header in its folder.
@lru_cache(maxsize=20_000)
def _read(path: Path, _state: tuple[int, ...]) -> Instance:
    if not is_dicom(path):
        return Instance(path, Role.DAMAGED)
    try:
        dataset = read_dataset(path, brief=True)
        frames = frame_count(dataset)
        return Instance(
            path,
            role_of(dataset),
            uid=text(dataset, "SOPInstanceUID"),
            patient=text(dataset, "PatientID"),
            series=text(dataset, "SeriesInstanceUID"),
            series_name=f"{text(dataset, 'SeriesNumber')} {text(dataset, 'SeriesDescription')}",
            frame_of_reference=text(dataset, "FrameOfReferenceUID"),
            number=number(dataset, "InstanceNumber") if text(dataset, "InstanceNumber") else None,
            frames=frames,
            placement=placement_of(dataset) if frames == 1 else None,
            variants=variants_of(dataset),
        )
    except Exception:  # pydicom fails on a damaged header in many ways
        return Instance(path, Role.DAMAGED)
