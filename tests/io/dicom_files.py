"""Small DICOM series, written as scanners write them."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, generate_uid

from tests.helpers import save_dicom

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
AXIAL = [1, 0, 0, 0, 1, 0]
OBLIQUE = [0.6, 0.8, 0, 0, 0, -1]
EVEN = [2.0 * z for z in range(7)]
UNEVEN = [0, 2.5, 5, 7.5, 11.5, 15.5, 19.5]
# (z, y, x). The pixel count of a slice is no multiple of 8.
PIXELS = np.random.default_rng(0).integers(100, 200, (7, 15, 19), np.uint16)


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def positions(heights=EVEN, orientation=AXIAL, tilt=0):
    x, y = np.reshape(orientation, (2, 3))
    return (np.outer(heights, np.cross(x, y) + tilt * y) + np.array([5, -7, 30])).round(4)


def save_series(
    folder, heights=EVEN, orientation=AXIAL, tilt=0, prefix="IM", pixels=PIXELS, **tags
):
    """Slices with no ending, 0.8 mm along x and 1 mm along y. Returns their paths in order."""
    shared = {
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "PatientID": "P1",
        "PatientName": "Doe^Jane",
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": "2.25.2",
        "ImageOrientationPatient": orientation,
        "PixelSpacing": [1, 0.8],
    }
    return [
        save_dicom(
            Path(folder) / f"{prefix}{z}",
            pixels[z],
            **shared | {"ImagePositionPatient": place.tolist(), "InstanceNumber": z + 1} | tags,
        )
        for z, place in enumerate(positions(heights, orientation, tilt))
    ]


def save_frames(path, pixels=PIXELS, **tags):
    """One file that holds (z, y, x) pixels."""
    return save_dicom(
        Path(path), pixels[0], NumberOfFrames=len(pixels), PixelData=pixels.tobytes(), **tags
    )


def save_enhanced(path, heights=EVEN, slopes=(1,) * 7):
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=place.tolist())],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for place, slope in zip(positions(heights), slopes, strict=True)
    ]
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[1, 0.8], SliceThickness=2)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
    )
    return save_frames(
        path,
        SOPClassUID="1.2.840.10008.5.1.4.1.1.4.1",
        Modality="MR",
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )


def save_report(path, **tags):
    dataset = pydicom.dcmread(SAMPLES / "test-SR.dcm")
    dataset.update(tags)
    dataset.save_as(path)


def in_patient(scan, indices):
    """The LPS coordinates of voxel indices."""
    return (np.asarray(indices) @ scan.affine[:3, :3].T + scan.affine[:3, 3]) * [-1, -1, 1]
