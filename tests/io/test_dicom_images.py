"""One DICOM file: its pixels and its spacing."""

from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate

from monai_superunet.errors import InputError
from monai_superunet.io.files import find_scans
from monai_superunet.io.reader import read_scan
from tests.helpers import retina, save_dicom
from tests.io.dicom_files import PIXELS, SAMPLES, in_patient, item, save_enhanced, save_frames


def region(scale, units=3):
    return item(
        PhysicalUnitsXDirection=units,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=scale,
        PhysicalDeltaY=scale,
    )


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": [0.01, 0.02]}, (0.02, 0.01)),
        ({"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": [0.2, 0.2]}, (0.1, 0.1)),
        ({"ImagerPixelSpacing": [0.2, 0.2]}, (0.2, 0.2)),
        ({"ImagerPixelSpacing": [1, 1], "EstimatedRadiographicMagnificationFactor": 2}, (0.5, 0.5)),
        ({"NominalScannedPixelSpacing": [0.3, 0.3]}, (0.3, 0.3)),
        ({"SequenceOfUltrasoundRegions": [region(0.5), region(0.2, units=4)]}, (5, 5)),
        ({"SequenceOfUltrasoundRegions": [region(0.5), region(0.2)]}, None),
    ],
)
def test_the_spacing_is_the_files_own_or_unknown(tags, spacing):
    assert read_scan(save_dicom(Path("a.dcm"), PIXELS[0], **tags)).spacing == spacing


@pytest.mark.parametrize("kind", ["77.1.7", "77.1.5.5", "77.1.5.7"])
def test_dermoscopic_wide_field_and_en_face_classes_in_16_bit_colour(kind):
    pixels = retina().astype(np.uint16) * 200
    path = save_dicom(Path("a.dcm"), pixels, SOPClassUID=f"1.2.840.10008.5.1.4.1.1.{kind}")
    assert np.array_equal(read_scan(path).values.T, pixels)


@pytest.mark.parametrize("without", ["preamble", "meta"])
def test_a_file_with_no_preamble_and_no_ending(without):
    content = (SAMPLES / "MR_small_implicit.dcm").read_bytes()
    start = 132 if without == "preamble" else 144 + int.from_bytes(content[140:144], "little")
    Path("IM1").write_bytes(content[start:])
    assert find_scans(Path()) == [Path("IM1")]
    assert np.array_equal(read_scan("IM1").values, read_scan(SAMPLES / "MR_small.dcm").values)


@pytest.mark.parametrize(
    "variant", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"]
)
def test_every_transfer_syntax_gives_the_same_pixels(variant):
    expected = pydicom.dcmread(SAMPLES / "MR_small.dcm").pixel_array
    scan = read_scan(SAMPLES / f"MR_small_{variant}.dcm")
    assert np.array_equal(scan.values[0].T, expected)
    assert (scan.modality, scan.lossy) == ("MR", False)


def test_lossless_jpeg():
    dataset = pydicom.dcmread(save_dicom(Path("a.dcm"), PIXELS[0]))
    stream = imagecodecs.jpeg8_encode(PIXELS[0], lossless=True, bitspersample=16)
    dataset.PixelData = encapsulate([stream])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    dataset.save_as("a.dcm")
    assert np.array_equal(read_scan("a.dcm").values[0].T, PIXELS[0])


@pytest.mark.parametrize(
    "name",
    ["rgb_jpeg_dcmtk", "rgb_jpeg_gdcm", "rgb_dcmtk_+eb+cr", "ybr_full_422_uncompressed"],
)
def test_every_colour_model_gives_rgb(name):
    expected = pydicom.dcmread(SAMPLES / "SC_rgb_rle.dcm").pixel_array.astype(int)
    assert np.abs(read_scan(SAMPLES / f"SC_{name}.dcm").values.T - expected).mean() < 3


def test_monochrome1_is_read_as_a_viewer_shows_it():
    tags = {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12, "HighBit": 11}
    scan = read_scan(save_dicom(Path("a.dcm"), PIXELS[0], **tags))
    assert np.array_equal(scan.values[0].T, 4095 - PIXELS[0])


@pytest.mark.parametrize(
    ("name", "fingerprint"),
    [
        ("CT_small.dcm", "44fa6494d6e9caf2"),
        ("MR_small.dcm", "a90ab0c4873b9d0d"),
        ("693_J2KI.dcm", "affff83426a5f5bb"),
        ("JPGExtended.dcm", "c0f51a35bc6ca035"),
        ("SC_rgb_jpeg_dcmtk.dcm", "e4a0fe286751f775"),
    ],
)
def test_fingerprints_that_bundles_have_stored_do_not_change(name, fingerprint):
    assert read_scan(SAMPLES / name).fingerprint() == fingerprint


def test_interleaved_frames_are_sorted_and_each_is_rescaled():
    heights, slopes = [0, 4, 8, 12, 2, 6, 10], np.arange(1, 4.5, 0.5)
    scan = read_scan(save_enhanced("a.dcm", heights, slopes.tolist()))
    assert np.array_equal(scan.values[0].T, (PIXELS * slopes[:, None, None])[np.argsort(heights)])
    assert scan.spacing == pytest.approx((0.8, 1, 2))


def test_frames_stored_from_the_top_down_keep_their_order():
    scan = read_scan(save_enhanced("a.dcm", [12, 10, 8, 6, 4, 2, 0]))
    assert np.array_equal(scan.values[0].T, PIXELS)
    assert np.allclose(in_patient(scan, [[0, 0, 0], [0, 0, 6]])[:, 2], [42, 30])


def test_frames_are_a_volume_only_where_the_file_says_so():
    declared = read_scan(save_frames("a.dcm", PixelSpacing=[1, 1], SpacingBetweenSlices=3))
    assert declared.spacing == (1, 1, 3)
    assert read_scan(save_frames("a.dcm", VolumetricProperties="VOLUME")).spacing is None
    with pytest.raises(InputError, match="7 frames are a cine loop"):
        read_scan(save_frames("a.dcm", FrameTime=33))
    with pytest.raises(InputError, match="7 frames are pictures with no positions"):
        read_scan(save_frames("a.dcm"))
    with pytest.raises(InputError, match="frame 1 and frame 4 lie at the same position"):
        read_scan(save_enhanced("a.dcm", [0, 2, 4, 0, 2, 4, 6]))


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (SAMPLES / "rtplan.dcm", "DICOM RT Plan, not an image"),
        (SAMPLES / "test-SR.dcm", "DICOM Comprehensive SR, not an image"),
        (SAMPLES / "liver_1frame.dcm", "DICOM Segmentation, not an image. It can be the label"),
        (SAMPLES / "MR_truncated.dcm", "cut short"),
        (Path(nibabel.__file__).parent / "tests/data/0.dcm", "Siemens mosaic"),
    ],
)
def test_a_refusal_says_what_the_file_is(path, words):
    with pytest.raises(InputError, match=words):
        read_scan(path)


def test_a_file_past_the_limit_is_refused_from_its_header():
    with pytest.raises(InputError, match="200 megapixels"):
        read_scan(save_dicom(Path("a.dcm"), PIXELS[0], Rows=20_000, Columns=20_000))
    with pytest.raises(InputError, match="2 billion voxels"):
        read_scan(save_dicom(Path("a.dcm"), PIXELS[0], NumberOfFrames=10**8))
