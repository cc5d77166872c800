"""DICOM in and DICOM out, through the commands."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from monai_superunet.io.dicom.structures import read_structures
from monai_superunet.io.reader import read_scan
from tests.helpers import case, refused, retina, save_dicom, superunet
from tests.io.dicom_files import save_report, save_series

pytestmark = pytest.mark.slow


def test_an_export_gets_segments_for_each_whole_series():
    pixels = case(size=(20, 24, 12), classes=3)[0].T.astype(np.uint16)
    for number in (1, 2):
        tags = {"SeriesNumber": number, "SeriesDescription": "T1", "Modality": "MR"}
        slices = save_series("export", np.arange(12), prefix=f"{number}_", pixels=pixels, **tags)
    slices[-1].write_bytes(slices[-1].read_bytes()[:-100])
    save_report("export/report.dcm")
    formats = [
        word for name in ("dicom-seg", "rtstruct", "seg-nrrd") for word in ("--format", name)
    ]
    # The generated volume is no hippocampus, so only a low threshold marks anything.
    options = ["--bundle", "hippocampus", "--threshold", 0.001, *formats]
    text = refused("predict", "export", "-o", "out", *options)
    assert "its slice 2_11 cannot be used" in text
    scan, mask = read_scan("export/1_T1.series"), nibabel.load("out/1_T1.nii.gz").get_fdata()
    assert mask.any()
    assert np.array_equal(read_scan("out/1_T1.seg.nrrd").values[0], mask)
    for ending in ("seg.dcm", "rtstruct.dcm"):
        regions = dict(read_structures(Path(f"out/1_T1.{ending}"), scan))
        assert np.array_equal(regions["anterior"] + 2 * regions["posterior"], mask)


def test_an_eye_photograph_is_measured_at_its_own_spacing():
    superunet(
        "predict", save_dicom(Path("eye.dcm"), retina(), PixelSpacing=[0.01] * 2), "-o", "out"
    )
    [row] = pd.read_csv("out/summary.csv").itertuples()
    assert row.area_mm2 == pytest.approx(row.pixels * 1e-4, rel=1e-3)
    assert row.pixels > 1000
