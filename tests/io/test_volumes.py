import gzip

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.masks import write_mask
from monai_superunet.io.reader import read_image, read_scan
from monai_superunet.io.segments import write_segments
from tests.helpers import case, refused, retina, save, save_volume

IMAGE, LABEL = case(size=(20, 24, 12), classes=3)
AFFINE = np.array([[0, -0.8, 0, 9], [0.7, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1]])
SCHEME = LabelScheme.from_values(["background", "a", "b"], (0, 1, 2))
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
    assert np.array_equal(SCHEME.read(label, image), LABEL)


@given(turns)
def test_a_label_stored_in_another_orientation_meets_its_image(tmp_path_factory, turn):
    folder = tmp_path_factory.mktemp("turn")
    image = read_image(save_volume(folder / "i.nii", IMAGE, AFFINE))
    nibabel.save(nibabel.Nifti1Image(LABEL, AFFINE).as_reoriented(turn), folder / "l.nii")
    assert np.array_equal(SCHEME.read(folder / "l.nii", image), LABEL)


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
        SCHEME.read(save_volume(tmp_path / "l.nii", label, affine), image)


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


def in_itk(path):
    import itk

    image = itk.imread(str(path))
    return [*image.GetOrigin(), *image.GetSpacing(), *np.asarray(image.GetDirection()).ravel()]


@pytest.mark.slow
@pytest.mark.parametrize("codes", [(1, 2), (1, 1), (2, 4), (1, 0), (0, 2), (0, 0)])
def test_a_mask_lies_on_its_nifti_whichever_form_a_viewer_follows(codes, tmp_path):
    source = nibabel.Nifti1Image(IMAGE, None)
    source.set_qform(AFFINE, codes[0])
    source.set_sform(AFFINE + np.eye(4, k=3) * 30, codes[1])
    nibabel.save(source, "a.nii.gz")
    scan = read_scan("a.nii.gz")
    write_mask(tmp_path / "m.nii.gz", LABEL, scan, (0, 1, 2))
    write_segments("seg-nrrd", tmp_path / "m.seg.nrrd", LABEL, scan, SCHEME.names)
    assert np.array_equal(nibabel.load("m.nii.gz").affine, nibabel.load("a.nii.gz").affine)
    assert in_itk("m.nii.gz") == in_itk("a.nii.gz")
    assert in_itk("m.seg.nrrd") == pytest.approx(in_itk("a.nii.gz"), abs=1e-5)


@pytest.mark.parametrize("axis", range(3))
def test_a_single_slice_is_a_picture_that_keeps_its_place(axis, tmp_path):
    values, label = IMAGE.take([6], axis), LABEL.take([6], axis)
    path = save_volume(tmp_path / "a.nii", values, AFFINE)
    picture, volume = read_image(path, 2), read_image(path, 3)
    assert np.array_equal(picture.values[0], values.squeeze(axis))
    assert picture.spacing == pytest.approx(np.delete([0.7, 0.8, 3], axis))
    assert np.array_equal(volume.values[0], values)
    assert np.allclose(volume.affine, AFFINE)
    write_segments("seg-nrrd", tmp_path / "m.seg.nrrd", label.squeeze(axis), picture, "-ab")
    written = read_image("m.seg.nrrd", 3)
    assert np.array_equal(written.values[0], label)
    assert np.allclose(written.affine, AFFINE)


@pytest.mark.parametrize("stated", [0, 1])
def test_a_nifti_header_of_placeholders_gives_no_spacing(stated, tmp_path):
    content = bytearray(nibabel.Nifti1Image(IMAGE, None).to_bytes())
    content[80:92] = np.full(3, stated, np.float32).tobytes()
    (tmp_path / "a.nii").write_bytes(content)
    assert read_scan("a.nii").spacing is None


def test_a_sheared_volume_keeps_the_volume_of_its_voxels(tmp_path):
    sheared = np.diag([1.0, 1, 2, 1])
    sheared[1, 2] = 0.9
    scan = read_scan(save_volume(tmp_path / "a.nii", IMAGE, sheared))
    assert np.linalg.det(scan.affine) == pytest.approx(2)
