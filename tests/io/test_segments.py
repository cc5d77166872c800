"""Masks out as named segments, and RTSTRUCT and DICOM-SEG in as structures."""

import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from skimage.measure import grid_points_in_poly

from monai_superunet.errors import InputError
from monai_superunet.io.dicom import contours
from monai_superunet.io.dicom.headers import is_structures, referenced_scans
from monai_superunet.io.dicom.structures import read_structures, structure_names
from monai_superunet.io.files import find_scans, find_structures
from monai_superunet.io.nrrd import read_nrrd_header
from monai_superunet.io.reader import read_scan
from monai_superunet.io.segments import FORMATS, write_segments
from tests.helpers import overlap, save, save_dicom
from tests.io.dicom_files import (
    EVEN,
    OBLIQUE,
    PIXELS,
    UNEVEN,
    item,
    positions,
    save_enhanced,
    save_series,
)

NAMES = ["background", "tumour", "absent", "Ödem"]
DICOM_FORMATS = ["dicom-seg", "rtstruct"]
SOURCES = {
    "axial": lambda: save_series("ct")[0].parent,
    "oblique": lambda: save_series("ct", orientation=OBLIQUE)[0].parent,
    "tilted": lambda: save_series("ct", tilt=0.47)[0].parent,
    "enhanced": lambda: save_enhanced("ct.dcm", [0, 4, 8, 12, 2, 6, 10]),
    "one slice": lambda: save_series("ct")[3],
}


def classes(values):
    """Speckles with holes and islands, which touch the edges."""
    return np.select([values > 185, values > 125], [3, 1]).astype(np.uint8)


def written(format, source, mask=None):
    scan, path = read_scan(source), Path(f"out/a{FORMATS[format]}")
    mask = classes(scan.values[0]) if mask is None else mask
    write_segments(format, path, mask, scan, NAMES)
    return path, scan, mask


def merged(path, scan):
    return sum(NAMES.index(name) * region for name, region in read_structures(path, scan))


@pytest.mark.parametrize("format", DICOM_FORMATS)
@pytest.mark.parametrize("source", SOURCES)
def test_a_mask_comes_back_exactly(source, format):
    source = SOURCES[source]()
    path, scan, mask = written(format, source)
    assert is_structures(path)
    assert structure_names(path) == NAMES[1:]
    assert np.array_equal(merged(path, scan), mask)
    other = save_series("same frame of reference")[0].parent
    assert referenced_scans(path, [other, source]) == [source]


@pytest.mark.parametrize("format", DICOM_FORMATS)
def test_an_empty_mask_keeps_its_names(format):
    path, scan, _ = written(format, SOURCES["axial"](), np.zeros(PIXELS.T.shape, np.uint8))
    assert {name: mask.any() for name, mask in read_structures(path, scan)} == dict.fromkeys(
        NAMES[1:], False
    )


@pytest.mark.parametrize(("heights", "tilt"), [(EVEN, 0.47), (UNEVEN, 0), (UNEVEN, -0.3)])
def test_outputs_lie_on_the_sources_own_slices(heights, tilt):
    pixels = np.broadcast_to(PIXELS[0], PIXELS.shape)
    slices = save_series("ct", heights, tilt=tilt, pixels=pixels)
    uids = [pydicom.dcmread(path).SOPInstanceUID for path in slices]
    places = dict(zip(uids, positions(heights, tilt=tilt), strict=True))
    seg = pydicom.dcmread(written("dicom-seg", "ct")[0])
    assert (seg.Rows, seg.Columns) == PIXELS.shape[1:]
    for frame in seg.PerFrameFunctionalGroupsSequence:
        uid = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        assert np.allclose(frame.PlanePositionSequence[0].ImagePositionPatient, places[uid])
    drawn = pydicom.dcmread(written("rtstruct", "ct")[0]).ROIContourSequence[0].ContourSequence
    for contour in drawn:
        place = places[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert np.allclose(contour.ContourData[2::3], place[2])
    if heights == EVEN or not tilt:
        assert (seg.pixel_array[:7] == (classes(PIXELS[0]) == 1)).all()


def test_outputs_are_marked_and_belong_to_their_study():
    source = SOURCES["axial"]()
    seg, rtstruct = (pydicom.dcmread(written(format, source)[0]) for format in DICOM_FORMATS)
    for dataset in (seg, rtstruct):
        assert "research" in dataset.SeriesDescription
        assert (dataset.PatientID, dataset.StudyInstanceUID) == ("P1", "2.25.1")
    assert {segment.SegmentAlgorithmType for segment in seg.SegmentSequence} == {"AUTOMATIC"}
    assert {roi.ROIGenerationAlgorithm for roi in rtstruct.StructureSetROISequence} == {"AUTOMATIC"}
    assert len({tuple(roi.ROIDisplayColor) for roi in rtstruct.ROIContourSequence}) == 3


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
@pytest.mark.parametrize("format", DICOM_FORMATS)
@pytest.mark.parametrize("source", ["oblique", "enhanced"])
def test_dciodvfy_finds_no_error(source, format):
    done = subprocess.run(["dciodvfy", written(format, SOURCES[source]())[0]], capture_output=True)
    assert [line for line in done.stderr.splitlines() if line.startswith(b"Error")] == []


def test_a_photograph_takes_a_seg_but_no_contours():
    photograph = save_dicom(Path("eye.dcm"), PIXELS[0])
    path, scan, mask = written("dicom-seg", photograph)
    assert np.array_equal(merged(path, scan), mask)
    with pytest.raises(InputError, match="does not refer to its image"):
        merged(path, read_scan(save_dicom(Path("other.dcm"), PIXELS[1])))
    with pytest.raises(InputError, match="no position"):
        written("rtstruct", photograph)
    assert list(Path("out").iterdir()) == [path]


@pytest.mark.parametrize("format", DICOM_FORMATS)
def test_dicom_cannot_refer_to_other_formats(format):
    with pytest.raises(InputError, match="Use seg-nrrd"):
        written(format, save(Path("a.png"), PIXELS[0]))


def test_a_slicer_segmentation_has_names_and_the_sources_geometry():
    path, scan, mask = written("seg-nrrd", SOURCES["oblique"]())
    header, back = read_nrrd_header(path), read_scan(path)
    assert [header[f"Segment{n}_Name"] for n in range(3)] == NAMES[1:]
    assert [header[f"Segment{n}_LabelValue"] for n in range(3)] == ["1", "2", "3"]
    assert np.array_equal(back.values[0], mask)
    assert np.allclose(back.affine, scan.affine)
    path, _, mask = written("seg-nrrd", save(Path("a.png"), PIXELS[0]))
    assert np.array_equal(read_scan(path).values[0], mask)
    assert read_scan(path).spacing is None


@given(arrays(bool, (9, 11), fill=st.nothing()))
def test_contours_keep_holes_open_in_viewers_that_add_them_up(region):
    for mask in (region, ~region, np.pad(region, 1, constant_values=True)):
        outlines = contours.trace(mask)
        assert len(outlines) == ndimage.label(mask)[1]
        assert np.array_equal(contours.fill(outlines, mask.shape), mask)
        added = sum(grid_points_in_poly(mask.shape, outline) * 1 for outline in outlines)
        assert (added == mask).all()


@pytest.mark.parametrize("format", DICOM_FORMATS)
def test_structures_meet_a_cropped_and_turned_copy_of_their_series(format):
    path, scan, mask = written(format, SOURCES["oblique"]())
    turn = [[2, -1], [0, 1], [1, -1]]
    copy = nibabel.Nifti1Image(mask, scan.affine).slicer[2:, :-3, 1:5].as_reoriented(turn)
    nibabel.save(copy, "copy.nii")
    assert np.array_equal(merged(path, read_scan("copy.nii")), copy.dataobj)


@pytest.mark.parametrize("format", DICOM_FORMATS)
@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"FrameOfReferenceUID": "2.25.9"}, "another frame of reference"),
        ({"heights": np.add(EVEN, 1)}, "other slices"),
        ({"heights": np.arange(7)}, "other slices"),
        ({"heights": np.add(EVEN, 100)}, "outside its image"),
    ],
)
def test_structures_of_another_series_are_refused(other, words, format):
    path = written(format, SOURCES["axial"]())[0]
    save_series("other", **other)
    with pytest.raises(InputError, match=f"{path.name}: .*{words}"):
        merged(path, read_scan("other"))


@pytest.mark.parametrize("format", DICOM_FORMATS)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
def test_structures_cut_short_are_refused(format, share):
    path, scan, _ = written(format, SOURCES["axial"]())
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name}: .*cut short"):
        merged(path, scan)


def test_a_contour_inside_another_is_a_hole_and_a_point_is_no_structure():
    def contour(kind, *pixels):
        points = [value for x, y in pixels for value in (5 + 0.8 * x, y - 7, 32)]
        return item(ContourGeometricType=kind, ContourData=np.round(points, 3).tolist())

    def square(low, high):
        return contour("CLOSED_PLANAR", (low, low), (high, low), (high, high), (low, high))

    path, scan, _ = written("rtstruct", SOURCES["axial"]())
    dataset = pydicom.dcmread(path)
    dataset.ROIContourSequence[0].ContourSequence = [square(1.5, 7.5), square(3.5, 5.5)]
    dataset.ROIContourSequence[2].ContourSequence = [contour("POINT", (1, 1))]
    dataset.save_as(path)
    ring = np.zeros(scan.size, bool)
    ring[2:8, 2:8, 1], ring[4:6, 4:6, 1] = True, False
    assert structure_names(path) == ["tumour", "absent"]
    assert np.array_equal(merged(path, scan), ring)


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP"])
def test_fractional_and_label_map_segmentations(kind):
    path, scan, mask = written("dicom-seg", SOURCES["axial"]())
    dataset = pydicom.dcmread(path)
    frames = np.where(dataset.pixel_array, 200, 50) if kind == "FRACTIONAL" else mask.T
    del dataset.PerFrameFunctionalGroupsSequence[len(frames) :]
    eight_bits = {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "MaximumFractionalValue": 255}
    dataset.update(eight_bits | {"SegmentationType": kind, "NumberOfFrames": len(frames)})
    dataset.PixelData = frames.astype(np.uint8).tobytes()
    dataset.save_as(path)
    assert np.array_equal(merged(path, scan), mask)


def test_real_contours_match_their_published_masks(real_data):
    from nibabel.processing import resample_from_to

    scans, files = (find(real_data / "Sarcoma-DICOM") for find in (find_scans, find_structures))
    assert len(scans) == len(files) == 6
    for file in files:
        [path] = referenced_scans(file, scans)
        scan, (patient, modality) = read_scan(path), path.parts[-3:-1]
        [(_, mask)] = read_structures(file, scan)
        published = nibabel.load(
            real_data / f"Sarcoma-DICOM-masks/{patient}/{modality}_mask.nii.gz"
        )
        published = resample_from_to(published, (scan.size, scan.affine), order=0).get_fdata()
        assert overlap(mask, published) >= 0.97
