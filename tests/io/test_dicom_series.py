"""Folders of DICOM files: which series they hold, and where each slice lies."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pydicom.uid import SecondaryCaptureImageStorage

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import patient_id
from monai_superunet.io.files import exists, files_of, find_scans, find_structures, stem
from monai_superunet.io.masks import write_mask
from monai_superunet.io.reader import read_image, read_scan
from tests.helpers import save_ct_series, save_dicom
from tests.io.dicom_files import (
    AXIAL,
    EVEN,
    OBLIQUE,
    PIXELS,
    SAMPLES,
    UNEVEN,
    in_patient,
    positions,
    save_report,
    save_series,
)


def test_slices_out_of_order_are_sorted_and_rescaled(tmp_path):
    hounsfield = PIXELS.T.astype(np.int16) * 5 - 1000
    affine = save_ct_series(tmp_path / "ct", hounsfield)
    assert find_scans(tmp_path) == [tmp_path / "ct"]
    scan = read_image(tmp_path / "ct", 3)
    assert np.array_equal(scan.values[0], hounsfield)
    assert (scan.values.dtype, scan.modality) == (np.float32, "CT")
    assert np.allclose(scan.affine, affine)


def test_a_pacs_export_has_a_case_for_each_series():
    flat = Path("export/P2")
    save_series("export/P1/study/ct")
    t1 = save_series(flat, prefix="A", PatientID="P2", SeriesNumber=3, SeriesDescription="T1 ax/+C")
    save_series(flat, prefix="B", pixels=PIXELS + 1, SeriesNumber=4, SeriesDescription="T2")
    save_series(flat, [0, 9], OBLIQUE, prefix="S", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(flat / "dose.dcm", PIXELS[0], SOPClassUID=SecondaryCaptureImageStorage)
    save_report(flat / "A7")
    shutil.copy(t1[2], flat / "copy of A2")
    shutil.copy(SAMPLES / "rtstruct.dcm", flat)
    shutil.copy(SAMPLES / "dicomdirtests/DICOMDIR", "export")
    (flat / "README.TXT").write_text("Open the viewer")
    scans = find_scans(Path("export"))
    assert list(map(stem, scans)) == ["ct", "3_T1_ax_C", "4_T2"]
    assert list(map(patient_id, scans)) == ["P1", "P2", "P1"]
    assert find_structures(Path("export")) == [flat / "rtstruct.dcm"]
    assert all(map(exists, scans))
    assert len(files_of(scans[1])) == 7
    assert np.array_equal(read_scan(scans[1]).values[0].T, PIXELS)
    assert np.array_equal(read_scan(scans[2]).values[0].T, PIXELS + 1)
    assert not exists(flat / "5_T2.series")
    assert patient_id(flat / "README.TXT") is None
    with pytest.raises(InputError, match=r"holds 2 DICOM series.*4_T2\.series"):
        read_scan(flat)


def test_series_with_no_names_keep_theirs_when_another_arrives():
    for prefix in "AB":
        save_series("a", prefix=prefix)
    before = set(find_scans(Path("a")))
    save_series("a", prefix="0")
    assert len(before) == 2
    assert before < set(find_scans(Path("a")))


@pytest.mark.parametrize("first_part", [4, 6])
def test_a_series_spread_over_folders_is_one_case_and_a_copy_is_another(first_part):
    slices = save_series("cd/0", SeriesDescription="chest")
    shutil.copytree("cd/0", "copies/a")
    shutil.copytree("cd/0", "copies/b")
    Path("cd/1").mkdir()
    for path in slices[first_part:]:
        shutil.move(path, "cd/1")
    joined, *copies = find_scans(Path())
    assert stem(joined).startswith("chest")
    assert copies == [Path("copies/a"), Path("copies/b")]
    assert len(files_of(joined)) == 7
    assert np.array_equal(read_scan(joined).values[0].T, PIXELS)


def test_photographs_of_one_series_are_cases_even_as_secondary_captures():
    tags = {"SOPClassUID": SecondaryCaptureImageStorage, "SeriesInstanceUID": "2.25.5"}
    photographs = [save_dicom(Path(f"{n}.dcm"), PIXELS[n], **tags) for n in range(3)]
    assert find_scans(Path()) == photographs


@pytest.mark.parametrize(
    ("keyword", "name"),
    [("EchoNumbers", "echo"), ("TriggerTime", "trigger"), ("AcquisitionNumber", "acquisition")],
)
def test_each_echo_or_phase_is_a_volume_of_its_own(keyword, name):
    for n in (1, 2):
        tags = {keyword: n, "SeriesInstanceUID": "2.25.5", "SeriesNumber": 5}
        save_series("a", prefix=f"{n}_", pixels=PIXELS * n, **tags)
    for n, path in zip((1, 2), find_scans(Path("a")), strict=True):
        assert stem(path).startswith(f"5_{name}{n}")
        assert np.array_equal(read_scan(path).values[0].T, PIXELS * n)


def test_a_cine_loop_of_files_is_no_volume():
    save_series("a", heights=[0] * 7)
    assert find_scans(Path()) == [Path("a")]
    with pytest.raises(InputError, match=r"same position.*time points"):
        read_scan("a")


@pytest.mark.parametrize("gone", [[1], [3, 4], [2, 4]])
def test_a_missing_slice_is_not_taken_for_uneven_spacing(gone):
    slices = save_series("a")
    for index in gone:
        slices[index].unlink()
    with pytest.raises(InputError, match=f"a: slices are missing between IM{gone[0] - 1} and"):
        read_scan("a")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_a_last_slice_cut_short_anywhere_is_named():
    last = save_series("a", EVEN[:3])[-1]
    content = last.read_bytes()
    for length in range(0, len(content), 7):
        last.write_bytes(content[:length])
        assert find_scans(Path()) == [Path("a")], length
        with pytest.raises(InputError, match="a: its slice IM2 "):
            read_scan("a")


@pytest.mark.parametrize("change", [{"PixelSpacing": [2, 2]}, {"Rows": 10}])
def test_a_slice_that_does_not_fit_is_named(change):
    save_series("a", SeriesInstanceUID="2.25.5")
    save_series("a", [14], prefix="odd", SeriesInstanceUID="2.25.5", **change)
    with pytest.raises(InputError, match="its slice odd0 cannot be used"):
        read_scan("a")


@pytest.mark.parametrize("orientation", [AXIAL, OBLIQUE])
@pytest.mark.parametrize("tilt", [0.47, -0.47])
def test_tilted_slices_lie_in_their_place_on_an_orthogonal_grid(orientation, tilt):
    marked = PIXELS.copy()
    marked[:, 0, 0] = 1000 + np.arange(7)
    save_series("a", orientation=orientation, tilt=tilt, pixels=marked)
    scan = read_scan("a")
    found = [np.argwhere(scan.values[0] == 1000 + z)[0] for z in range(7)]
    errors = in_patient(scan, found) - positions(EVEN, orientation, tilt)
    assert np.linalg.norm(errors, axis=1).max() <= 0.5
    assert scan.spacing == pytest.approx((0.8, 1, 2))
    assert abs(np.linalg.det(scan.affine)) == pytest.approx(1.6)


@pytest.mark.slow
def test_itk_finds_the_mask_of_a_tilted_series_in_its_place():
    import itk

    marked = PIXELS.copy()
    marked[6, 0, 0] = 1000
    save_series("a", tilt=0.47, pixels=marked)
    scan = read_scan("a")
    write_mask(Path("m.nii.gz"), (scan.values[0] == 1000).astype(np.uint8), scan, (0, 1))
    mask = itk.imread("m.nii.gz")
    place = mask.TransformIndexToPhysicalPoint(np.argwhere(np.asarray(mask).T)[0].tolist())
    assert list(place) == pytest.approx(positions(tilt=0.47)[6], abs=0.5)


def test_uneven_slices_lie_in_their_place():
    # Each slice's value is ten times its height, and so must each layer's be.
    save_series(
        "a", UNEVEN, pixels=(PIXELS * 0 + np.array(UNEVEN)[:, None, None] * 10).astype("u2")
    )
    scan = read_scan("a")
    heights = in_patient(scan, [[0, 0, z] for z in range(scan.size[2])])[:, 2] - 30
    assert scan.values[0, 3, 4] == pytest.approx(heights * 10, abs=1e-3)
    assert heights[[0, -1]] == pytest.approx([0, 19.5])
    assert scan.spacing[2] <= 2.5


def test_rounded_positions_are_still_even():
    save_series("a", (np.arange(7) * 0.625).round(1))
    assert np.array_equal(read_scan("a").values[0].T, PIXELS)
