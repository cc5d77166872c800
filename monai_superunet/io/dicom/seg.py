"""Writes a mask as a binary DICOM Segmentation on the source's own slices."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, generate_uid
from skimage.color import rgb2lab

from monai_superunet.io.dicom import geometry
from monai_superunet.io.dicom.derived import (
    MAKER,
    PURPOSE,
    Source,
    code,
    decimals,
    derived_from,
    item,
    save,
)
from monai_superunet.io.dicom.instances import SEGMENTATION
from monai_superunet.io.dicom.tags import Dataset, text
from monai_superunet.io.masks import PALETTE
from monai_superunet.io.scan import Scan


def write_seg(path: Path, mask: np.ndarray, scan: Scan, names: Sequence[str]) -> None:
    """`names` are those of the classes from 1 on."""
    source = Source.of(scan)
    placed = source.layers.to_patient is not None and bool(geometry.placement_of(source.header))
    cuts = [source.layers.cut(mask, index, source.size) for index in range(len(source.references))]
    # Empty frames are left out, except that the two ends give a reader the source's extent.
    present = {
        (value, n) for n, cut in enumerate(cuts) for value in np.unique(cut).tolist() if value
    }
    frames = sorted(present | {(1, 0), (1, len(cuts) - 1)})
    dataset = derived_from(source, SEGMENTATION, "SEG")
    instances = {
        r["ReferencedSOPInstanceUID"]: r["ReferencedSOPClassUID"] for r in source.references
    }
    series = item(
        SeriesInstanceUID=source.uid("SeriesInstanceUID"),
        ReferencedInstanceSequence=[
            item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=uid)
            for uid, kind in instances.items()
        ],
    )
    content = item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentDate=dataset.SeriesDate,
        ContentTime=dataset.SeriesTime,
        ContentLabel="RESEARCH",
        ContentDescription=PURPOSE,
        ContentCreatorName="",
        ReferencedSeriesSequence=[series],
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=[_segment(value, name) for value, name in enumerate(names, start=1)],
        SharedFunctionalGroupsSequence=[_shared(source, scan, placed)],
        PerFrameFunctionalGroupsSequence=[_frame(source, v, n, placed) for v, n in frames],
        NumberOfFrames=len(frames),
        Columns=source.size[0],
        Rows=source.size[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
        LossyImageCompression="01" if scan.lossy else "00",
        PixelData=_packed(cuts, frames),
    )
    for part in (content, _dimensions(placed), _coordinates(source, placed)):
        dataset.update(part)
    save(path, dataset, ExplicitVRLittleEndian)


def _segment(value: int, name: str) -> Dataset:
    lightness, *hue = rgb2lab(PALETTE[value])
    lab = [lightness / 100 * 0xFFFF, *((part + 128) * 257 for part in hue)]
    # A class has a name but no anatomical code, and a code is required.
    tissue = ("85756007", "SCT", "Tissue")
    return item(
        SegmentNumber=value,
        SegmentLabel=name,
        SegmentDescription=name,
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName=MAKER,
        SegmentedPropertyCategoryCodeSequence=code(*tissue),
        SegmentedPropertyTypeCodeSequence=code(*tissue),
        RecommendedDisplayCIELabValue=[round(part) for part in lab],
    )


def _shared(source: Source, scan: Scan, placed: bool) -> Dataset:
    shared = item()
    if spacing := geometry.pixel_spacing(source.header):
        shared.PixelMeasuresSequence = [item(PixelSpacing=decimals(spacing[::-1]))]
    if placed:
        assert source.layers.to_patient is not None
        axes = source.layers.to_patient[:3, :3].T
        lengths = np.linalg.norm(axes, axis=1)
        cosines = decimals((axes / lengths[:, None])[:2].ravel())
        shared.PlaneOrientationSequence = [item(ImageOrientationPatient=cosines)]
        measures = shared.PixelMeasuresSequence[0]
        measures.SliceThickness = decimals([geometry.slice_thickness(source.header) or lengths[2]])
        if source.layers.size[2] == len(scan.frames):  # evenly spaced
            measures.SpacingBetweenSlices = decimals(lengths[2:])
    return shared


def _frame(source: Source, value: int, index: int, placed: bool) -> Dataset:
    image = item(
        **source.references[index],
        PurposeOfReferenceCodeSequence=code(
            "121322", "DCM", "Source image for image processing operation"
        ),
        SpatialLocationsPreserved="YES",
    )
    derivation = item(
        SourceImageSequence=[image], DerivationCodeSequence=code("113076", "DCM", "Segmentation")
    )
    frame = item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[item(DimensionIndexValues=[value, index + 1] if placed else value)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=value)],
    )
    if placed:
        position = decimals(source.layers.points(source.layers.corners[index]))
        frame.PlanePositionSequence = [item(ImagePositionPatient=position)]
    return frame


def _dimensions(placed: bool) -> Dataset:
    uid = generate_uid(None)
    pointers = {"ReferencedSegmentNumber": "SegmentIdentificationSequence"}
    if placed:
        pointers["ImagePositionPatient"] = "PlanePositionSequence"
    return item(
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=uid)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=uid,
                DimensionIndexPointer=Tag(attribute),
                FunctionalGroupPointer=Tag(group),
            )
            for attribute, group in pointers.items()
        ],
    )


def _coordinates(source: Source, placed: bool) -> Dataset:
    if not placed:
        return item(PatientOrientation=text(source.header, "PatientOrientation"))
    return item(
        FrameOfReferenceUID=source.uid("FrameOfReferenceUID"),
        PositionReferenceIndicator=text(source.header, "PositionReferenceIndicator"),
    )


def _packed(cuts: list[np.ndarray], frames: list[tuple[int, int]]) -> bytes:
    """Frames follow each other bit by bit, and any eight of them fill whole bytes."""
    groups = (frames[start : start + 8] for start in range(0, len(frames), 8))
    content = b"".join(
        np.packbits([value == cuts[index].T for value, index in group], bitorder="little").tobytes()
        for group in groups
    )
    return content + bytes(len(content) % 2)
