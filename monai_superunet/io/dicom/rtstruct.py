"""Writes a mask as an RT Structure Set on the source's own slices."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom.uid import ImplicitVRLittleEndian

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.contours import trace
from monai_superunet.io.dicom.derived import MAKER, PURPOSE, Source, derived_from, item, save
from monai_superunet.io.dicom.geometry import placement_of
from monai_superunet.io.dicom.instances import RT_STRUCTURE_SET
from monai_superunet.io.dicom.tags import Dataset, text
from monai_superunet.io.masks import PALETTE
from monai_superunet.io.scan import Scan

_STUDY = "1.2.840.10008.3.1.2.3.1"  # the class by which planning systems refer to a study


def write_rtstruct(path: Path, mask: np.ndarray, scan: Scan, names: Sequence[str]) -> None:
    """`names` are those of the classes from 1 on."""
    source = Source.of(scan)
    if source.layers.to_patient is None or placement_of(source.header) is None:
        raise InputError("it has no position and spacing in the patient. Use dicom-seg")
    space, contours = source.uid("FrameOfReferenceUID"), _contours(mask, source)
    series = item(
        SeriesInstanceUID=source.uid("SeriesInstanceUID"),
        ContourImageSequence=[item(**reference) for reference in source.references],
    )
    study = item(
        ReferencedSOPClassUID=_STUDY,
        ReferencedSOPInstanceUID=source.uid("StudyInstanceUID"),
        RTReferencedSeriesSequence=[series],
    )
    values = range(1, len(names) + 1)
    dataset = derived_from(source, RT_STRUCTURE_SET, "RTSTRUCT")
    content = item(
        OperatorsName="",
        FrameOfReferenceUID=space,
        PositionReferenceIndicator=text(source.header, "PositionReferenceIndicator"),
        StructureSetLabel="RESEARCH",
        StructureSetName=PURPOSE,
        StructureSetDate=dataset.SeriesDate,
        StructureSetTime=dataset.SeriesTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=space, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[
            item(
                ROINumber=value,
                ROIName=name,
                ReferencedFrameOfReferenceUID=space,
                ROIGenerationAlgorithm="AUTOMATIC",
                ROIGenerationDescription=MAKER,
            )
            for value, name in zip(values, names, strict=True)
        ],
        ROIContourSequence=[
            item(
                ReferencedROINumber=value,
                ROIDisplayColor=PALETTE[value].tolist(),
                **({"ContourSequence": contours[value]} if contours[value] else {}),
            )
            for value in values
        ],
        RTROIObservationsSequence=[
            item(
                ObservationNumber=value,
                ReferencedROINumber=value,
                RTROIInterpretedType="",
                ROIInterpreter="",
            )
            for value in values
        ],
    )
    dataset.update(content)
    # An explicit value representation could not hold a contour of over 64 kB.
    save(path, dataset, ImplicitVRLittleEndian)


def _contours(mask: np.ndarray, source: Source) -> dict[int, list[Dataset]]:
    found = defaultdict(list)
    for index, reference in enumerate(source.references):
        cut = source.layers.cut(mask, index, source.size)
        for value in filter(None, np.unique(cut).tolist()):
            for outline in trace(cut == value):
                indices = np.pad(outline, ((0, 0), (0, 1))) + source.layers.corners[index]
                contour = item(
                    ContourImageSequence=[item(**reference)],
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(outline),
                    ContourData=[f"{x:.5f}" for x in source.layers.points(indices).ravel()],
                )
                found[value].append(contour)
    return found
