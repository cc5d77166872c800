import gzip

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_superunet.data.labels import read_label
from monai_superunet.errors import InputError
from monai_superunet.io.files import find_scans
from monai_superunet.io.reader import read_image
from tests.helpers import case, refused, retina, save, save_ct_series, save_volume

IMAGE, LABEL = case(size=(20, 24, 12), classes=3)
AFFINE = np.array([[0, -0.8, 0, 9], [0.7, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1]])
turns = st.builds(
    lambda axes, signs: np.column_stack([axes, signs]),
    st.permutations([0, 1, 2]),
    st.tuples(*[st.sampled_from([-1, 1])] * 3),
)


def test_a_trailing_axis_and_float_labels_are_read(tmp_path):
    image = read_image(save_volume(tmp_path / "i.nii.gz", IMAGE[..., None], AFFINE), 3)
    label = save_volume(tmp_path / "l.nii", LABEL.astype(np.float32) + 1e-4, AFFINE)
    assert np.array_equal(image.values[0], IMAGE)
    assert image.spacing == pytest.approx((0.7, 0.8, 3))
    assert np.array_equal(read_label(label, (0, 1, 2), image), LABEL)


@given(turns)
def test_a_label_stored_in_another_orientation_meets_its_image(tmp_path_factory, turn):
    folder = tmp_path_factory.mktemp("turn")
    image = read_image(save_volume(folder / "i.nii", IMAGE, AFFINE))
    nibabel.save(nibabel.Nifti1Image(LABEL, AFFINE).as_reoriented(turn), folder / "l.nii")
    assert np.array_equal(read_label(folder / "l.nii", (0, 1, 2), image), LABEL)


@pytest.mark.parametrize(
    ("label", "affine", "cause"),
    [
        (LABEL, AFFINE * [1, 1, 1.2, 1], "spacing, origin or direction"),
        (LABEL[1:], AFFINE, "19×24×12"),
        (LABEL * 2, AFFINE, "0, 2, 4"),
        (LABEL / np.float32(2), AFFINE, "not whole numbers"),
    ],
)
def test_a_label_that_does_not_fit_is_named(label, affine, cause, tmp_path):
    image = read_image(save_volume(tmp_path / "i.nii", IMAGE, AFFINE))
    with pytest.raises(InputError, match=f"l.nii: .*{cause}"):
        read_label(save_volume(tmp_path / "l.nii", label, affine), (0, 1, 2), image)


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_itk_formats_agree_with_nifti(ending, tmp_path):
    import itk

    path = tmp_path / f"a.{ending}"
    itk.imwrite(itk.imread(str(save_volume(tmp_path / "a.nii", IMAGE, AFFINE))), str(path))
    scan = read_image(path, 3)
    assert np.array_equal(scan.values[0], IMAGE)
    assert np.allclose(scan.affine, AFFINE, atol=1e-5)


def test_dicom_slices_out_of_order_and_without_endings(tmp_path):
    hounsfield = IMAGE.astype(np.int16) * 5 - 1000
    affine = save_ct_series(tmp_path / "ct", hounsfield)
    assert find_scans(tmp_path) == [tmp_path / "ct"]
    scan = read_image(tmp_path / "ct", 3)
    assert np.array_equal(scan.values[0], hounsfield)
    assert np.allclose(scan.affine, affine)


def test_two_series_or_a_missing_slice_get_a_message(tmp_path):
    for folder, prefix in (("two", "A"), ("two", "B"), ("gap", "A")):
        save_ct_series(tmp_path / folder, IMAGE.astype(np.int16), prefix=prefix)
    (tmp_path / "gap" / "A1").unlink()
    with pytest.raises(InputError, match="two: it holds 2 DICOM series"):
        read_image(tmp_path / "two")
    with pytest.raises(InputError, match=r"gap: .*missing"):
        read_image(tmp_path / "gap")


def test_nan_voxels_get_a_message(tmp_path):
    with pytest.raises(InputError, match=r"a\.nii: \d+ values are NaN"):
        read_image(save_volume(tmp_path / "a.nii", np.where(LABEL, np.nan, IMAGE)))


def test_the_wrong_dimensions_name_a_bundle_that_fits(tmp_path):
    volume = save_volume(tmp_path / "a.nii", IMAGE)
    assert "hippocampus" in refused("predict", volume, "-o", "out")
    with pytest.raises(InputError, match="fundus_vessels"):
        read_image(save(tmp_path / "a.png", retina()), 3)


def test_a_volume_past_the_limit_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 600))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(40)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 2000 600\nencoding: raw\n\n0"
    )
    for name in ("a.nii.gz", "a.nrrd"):
        with pytest.raises(InputError, match="2 billion voxels"):
            read_image(tmp_path / name)
