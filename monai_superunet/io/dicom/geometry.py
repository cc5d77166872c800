"""Where a DICOM frame lies, and the size of its pixels, as its file states them."""

from dataclasses import dataclass

import numpy as np

from monai_superunet.io.dicom.tags import Dataset, frame_group, number, numbers, text

_CENTIMETRES = 3  # in an ultrasound region's Physical Units


@dataclass(frozen=True)
class Placement:
    """A frame's plane in the patient's LPS coordinates.

    Attributes:
        position: of its first pixel's centre.
        orientation: unit vectors along x and along y, a row each.
    """

    position: np.ndarray
    orientation: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.orientation)
        return normal / np.linalg.norm(normal)

    def is_parallel_to(self, other: "Placement") -> bool:
        return bool(np.abs(self.orientation - other.orientation).max() < 2e-3)

    def affine(self, spacing: tuple[float, float] | None, step: float = 1) -> np.ndarray:
        """From (x, y, z) indices to LPS, for slices `step` apart."""
        affine = np.eye(4)
        affine[:3, :2] = self.orientation.T * (spacing or 1)
        affine[:3, 2], affine[:3, 3] = self.normal * step, self.position
        return affine


def placement_of(dataset: Dataset, frame: int = 0) -> Placement | None:
    where = frame_group(dataset, frame, "PlanePositionSequence")
    facing = frame_group(dataset, frame, "PlaneOrientationSequence")
    offset = 0.0
    if (offsets := numbers(dataset, "GridFrameOffsetVector")) is not None:  # a dose grid
        offset = offsets[frame] - offsets[0]
    elif "RECON TOMO" in text(dataset, "ImageType") and dataset.get("DetectorInformationSequence"):
        where = facing = dataset.DetectorInformationSequence[0]  # SPECT
        offset = frame * number(dataset, "SpacingBetweenSlices")
    position = numbers(where, "ImagePositionPatient", 3)
    cosines = numbers(facing, "ImageOrientationPatient", 6)
    if position is None or cosines is None:
        return None
    orientation = cosines.reshape(2, 3)
    if np.linalg.norm(np.cross(*orientation)) < 0.5:
        return None
    orientation = orientation / np.linalg.norm(orientation, axis=1, keepdims=True)
    return Placement(position + offset * np.cross(*orientation), orientation)


def pixel_spacing(dataset: Dataset, frame: int = 0) -> tuple[float, float] | None:
    """Millimetres along x and y, from the attribute that best describes the patient."""
    detector = frame_group(dataset, frame, "FramePixelDataPropertiesSequence")
    magnification = number(dataset, "EstimatedRadiographicMagnificationFactor") or 1
    for holder, keyword, scale in (
        (frame_group(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing", 1),
        (dataset, "PixelSpacing", 1),
        (detector, "ImagerPixelSpacing", 1 / magnification),
        (dataset, "ImagePlanePixelSpacing", 1),
        (dataset, "NominalScannedPixelSpacing", 1),
    ):
        spacing = numbers(holder, keyword, 2)
        if spacing is not None and spacing.min() > 0:
            # DICOM gives the distance between rows first.
            return float(spacing[1] * scale), float(spacing[0] * scale)
    scales = {
        (10 * abs(region.get("PhysicalDeltaX") or 0), 10 * abs(region.get("PhysicalDeltaY") or 0))
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == _CENTIMETRES
        and region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    # Regions at different zooms leave the picture with no one scale.
    return min(scales) if len(scales) == 1 and all(min(scales)) else None


def slice_step(dataset: Dataset) -> float | None:
    measures = frame_group(dataset, 0, "PixelMeasuresSequence")
    return abs(number(measures, "SpacingBetweenSlices")) or None


def slice_thickness(dataset: Dataset) -> float | None:
    return abs(number(frame_group(dataset, 0, "PixelMeasuresSequence"), "SliceThickness")) or None
