"""What the DICOM objects that we write have in common: their patient, study, source and maker."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import pydicom
from pydicom import config, datadict
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from monai_superunet import __version__
from monai_superunet.errors import InputError
from monai_superunet.io.dicom.instances import sop_class
from monai_superunet.io.dicom.layers import Layers
from monai_superunet.io.dicom.tags import Dataset, frame_count, read_dataset, text
from monai_superunet.io.scan import Scan

MAKER = "monai_superunet"
PURPOSE = "Automatic segmentation, for research only"
# These must be present, even if empty.
_INHERITED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("ReferringPhysicianName", "StudyID", "AccessionNumber"),
)
_INHERITED_IF_STATED = ("IssuerOfPatientID", "StudyDescription", "PatientAge", "PatientWeight")


@dataclass(frozen=True)
class Source:
    """The DICOM images that a mask was made from.

    Attributes:
        header: of the first.
        references: an item for each slice, which names its instance and frame.
    """

    header: Dataset
    references: list[dict[str, Any]]
    layers: Layers

    @classmethod
    def of(cls, scan: Scan) -> "Source":
        headers = {path: read_dataset(path, brief=True) for path in {f.path for f in scan.frames}}
        references = []
        for frame in scan.frames:
            header = headers[frame.path]
            kind, uid = sop_class(header), text(header, "SOPInstanceUID")
            if not (kind and uid):
                raise InputError(f"{frame.path.name} has no SOP class and instance UID to refer to")
            part = {"ReferencedFrameNumber": frame.number + 1} if frame_count(header) > 1 else {}
            references.append(
                {"ReferencedSOPClassUID": kind, "ReferencedSOPInstanceUID": uid} | part
            )
        return cls(headers[scan.frames[0].path], references, Layers.of(scan))

    @property
    def size(self) -> tuple[int, int]:
        return self.header.Columns, self.header.Rows

    def uid(self, keyword: str) -> str:
        """The source's UID. Where anonymisation removed it, every output gets the same stand-in."""
        seed = f"{keyword} {self.references[0]['ReferencedSOPInstanceUID']}"
        return text(self.header, keyword) or f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, seed).int}"


def item(**attributes: Any) -> Dataset:
    """A dataset that takes values as they are, since those of the source may break a rule."""
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        kind = datadict.dictionary_VR(keyword)[:2]
        dataset.add(pydicom.DataElement(keyword, kind, value, validation_mode=config.IGNORE))
    return dataset


def code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def decimals(values: Sequence[float] | Any) -> list[str]:
    return [format_number_as_ds(round(float(value), 9) + 0.0) for value in values]


def check_names(names: Sequence[str]) -> None:
    for name in names:
        if len(name) > 64 or "\\" in name or not name.isprintable():
            raise InputError(
                f"the class {name!r} needs a name of at most 64 characters, with no backslash"
            )


def derived_from(source: Source, kind: str, modality: str) -> Dataset:
    """A new series of one instance, in the source's study."""
    now, header = datetime.now(), source.header
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    inherited = [*_INHERITED, *(key for key in _INHERITED_IF_STATED if text(header, key))]
    return item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=kind,
        SOPInstanceUID=generate_uid(None),
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        InstanceNumber=1,
        StudyInstanceUID=source.uid("StudyInstanceUID"),
        SeriesInstanceUID=generate_uid(None),
        SeriesNumber=900,  # after the scanner's own
        SeriesDate=date,
        SeriesTime=time,
        SeriesDescription=PURPOSE,
        Modality=modality,
        Manufacturer=MAKER,
        ManufacturerModelName=MAKER,
        DeviceSerialNumber="0",
        SoftwareVersions=__version__,
        **{keyword: text(header, keyword) for keyword in inherited},
    )


def save(path: Path, dataset: Dataset, syntax: str) -> None:
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if pydicom.__version__ < "3":
        dataset.save_as(path, write_like_original=False)
    else:
        dataset.save_as(path, enforce_file_format=True)
