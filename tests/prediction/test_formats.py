"""`predict --format`, and corrections made in those formats."""

from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pandas as pd
import pytest

from tests.helpers import case, refused, save, save_ct_series, save_volume, superunet

pytestmark = pytest.mark.slow
PREDICT = ("predict", "ct", "-o", "out", "--bundle", "hippocampus", "--resume")
DRAWN = np.pad(np.full((4, 4, 2), 2, np.uint8), ((2, 18), (6, 14), (1, 3)))


@pytest.fixture
def affine():
    return save_ct_series(Path("ct"), np.random.default_rng(0).integers(0, 200, (24, 24, 6)))


def test_a_format_is_added_on_resuming_and_follows_a_corrected_mask(affine):
    superunet(*PREDICT)
    superunet(*PREDICT, "--format", "seg-nrrd", "--format", "dicom-seg", "--format", "rtstruct")
    written = sorted(path.name for path in Path("out").glob("ct.*"))
    assert written == ["ct.nii.gz", "ct.rtstruct.dcm", "ct.seg.dcm", "ct.seg.nrrd"]
    save_volume(Path("out/ct.nii.gz"), DRAWN, affine)
    superunet(*PREDICT)
    assert np.array_equal(nrrd.read("out/ct.seg.nrrd")[0], DRAWN)


def test_a_corrected_seg_nrrd_is_kept_and_the_mask_follows_it(affine):
    superunet(*PREDICT, "--format", "seg-nrrd")
    nrrd.write("out/ct.seg.nrrd", DRAWN, nrrd.read_header("out/ct.seg.nrrd"))
    corrected = Path("out/ct.seg.nrrd").read_bytes()
    assert "Kept 1 corrected mask (ct.seg.nrrd)" in superunet(*PREDICT, "--format", "seg-nrrd")
    assert Path("out/ct.seg.nrrd").read_bytes() == corrected
    assert np.array_equal(nibabel.load("out/ct.nii.gz").get_fdata(), DRAWN)
    assert pd.read_csv("out/summary.csv")["voxels"].tolist() == [0, 32]


def test_a_users_own_seg_nrrd_is_never_overwritten(affine):
    superunet(*PREDICT)
    Path("out/ct.seg.nrrd").write_text("mine")
    assert "ct.seg.nrrd" in refused(*PREDICT, "--format", "seg-nrrd", "--overwrite")
    assert Path("out/ct.seg.nrrd").read_text() == "mine"


def test_a_format_that_cannot_be_written_fails_the_command_but_not_the_mask(small_run):
    command = ("predict", save(Path("a.png"), case()[0]), "-o", "out", "--bundle", small_run)
    assert "Did you mean 'dicom-seg'" in refused(*command, "--format", "dicomseg")
    assert "could not be written" in refused(*command, "--format", "dicom-seg")
    assert [path.name for path in Path("out").glob("a.*")] == ["a.png"]
