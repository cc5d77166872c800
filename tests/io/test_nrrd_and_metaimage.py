import gzip
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest

from monai_superunet.errors import InputError
from monai_superunet.io.files import files_of
from monai_superunet.io.masks import write_mask
from monai_superunet.io.reader import read_scan
from tests.helpers import save_volume

VALUES = np.random.default_rng(0).integers(0, 100, (5, 6, 7), np.uint8)
AFFINE = np.array([[0, -0.8, 0, 9], [0.7, 0, 0, -4], [0, 0, 3, 2], [0, 0, 0, 1]])
DIRECTIONS = "space directions: (5,0,0) (0,5,0) (0,0,5)"


def save_nrrd(*lines, name="a.nrrd", content=None):
    head = ["NRRD0004", "type: uchar", "dimension: 3", "sizes: 5 6 7", "encoding: raw", *lines]
    voxels = VALUES.tobytes("F") if content is None else content
    Path(name).write_bytes("\n".join([*head, "", ""]).encode() + voxels)
    return Path(name)


def save_mhd(*lines):
    Path("a.mhd").write_text("\n".join(["NDims = 3", "DimSize = 5 6 7", *lines, ""]))
    return Path("a.mhd")


@pytest.mark.slow
@pytest.mark.parametrize("compression", [False, True])
@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd"])
def test_what_itk_writes_agrees_with_nifti(ending, compression, tmp_path):
    import itk

    nifti = save_volume(tmp_path / "in" / "a.nii", VALUES.astype(np.int16) - 50, AFFINE)
    path = tmp_path / f"a.{ending}"
    itk.imwrite(itk.imread(str(nifti)), str(path), compression=compression)
    scan = read_scan(path)
    assert scan.fingerprint() == read_scan(nifti).fingerprint()
    assert np.allclose(scan.affine, AFFINE, atol=1e-5)
    assert set(files_of(path)) == set(tmp_path.glob("a.*"))


@pytest.mark.parametrize("kind", ["i1", "u1", ">i2", "u2", "i4", ">u4", "i8", "u8", "f4", ">f8"])
@pytest.mark.parametrize(("channels", "axis"), [(1, 0), (2, 0), (7, 3)])
def test_every_type_and_channel_count(kind, channels, axis):
    values = np.stack([VALUES + channel for channel in range(channels)]).astype(kind)
    directions = np.insert(AFFINE[:3, :3].T, axis, np.nan, axis=0)
    header = {"space": "RAS", "space directions": directions, "space origin": AFFINE[:3, 3]}
    nrrd.write("a.nrrd", np.moveaxis(values, 0, axis), header)
    scan = read_scan("a.nrrd")
    assert np.array_equal(scan.values, values)
    assert scan.values.dtype == np.dtype(kind.strip(">"))
    assert np.allclose(scan.affine, AFFINE)


@pytest.mark.parametrize(
    ("lines", "millimetres"),
    [
        (["space: LPS", DIRECTIONS], 5),
        (["space: LPS", DIRECTIONS, 'space units: "um" "um" "um"'], 0.005),
        (["space: LPS", DIRECTIONS, 'space units: "µm" "µm" "µm"'], 0.005),
        (["space: LPS", DIRECTIONS, 'space units: "cm" "cm" "cm"'], 50),
        (["space: LPS", DIRECTIONS, 'space units: "pixel" "pixel" "pixel"'], None),
        (["spacings: 5 5 5", 'units: "microns" "microns" "microns"'], 0.005),
        (["spacings: 5 5 nan"], None),
        ([], None),
    ],
)
def test_the_spacing_is_the_files_own_or_unknown_in_the_mask_too(lines, millimetres):
    scan = read_scan(save_nrrd(*lines))
    write_mask(Path("m.nii.gz"), VALUES % 2, scan, (0, 1))
    expected = millimetres and pytest.approx([millimetres] * 3)
    assert scan.spacing == expected
    assert read_scan("m.nii.gz").spacing == expected
    assert np.allclose(nibabel.load("m.nii.gz").affine, scan.affine)


def test_a_colour_picture_and_a_film():
    nrrd.write("a.nrrd", VALUES[:3], {"kinds": ["RGB-color", "domain", "domain"]})
    assert np.array_equal(read_scan("a.nrrd").values, VALUES[:3])
    with pytest.raises(InputError, match="over time"):
        read_scan(save_nrrd("kinds: domain domain time"))


@pytest.mark.parametrize(
    "where", ["s%d.raw 0 6 1", "LIST" + "".join(f"\ns{z}.raw" for z in range(7))]
)
def test_a_file_for_each_slice(where):
    for z in range(7):
        Path(f"s{z}.raw").write_bytes(VALUES[..., z].tobytes("F"))
    for header in (
        save_nrrd(f"data file: {where}", name="a.nhdr", content=b""),
        save_mhd("ElementType = MET_UCHAR", f"ElementDataFile = {where}"),
    ):
        assert np.array_equal(read_scan(header).values[0], VALUES)
        assert read_scan(header).spacing is None
        assert len(files_of(header)) == 8


@pytest.mark.parametrize("skip", [9, -1])
def test_big_endian_metaimage_data_behind_another_header(skip):
    Path("my data.raw").write_bytes(bytes(9) + VALUES.astype(">i2").tobytes("F"))
    options = [f"HeaderSize = {skip}", "ElementByteOrderMSB = True", "ElementSize = 1 2 3"]
    scan = read_scan(save_mhd("ElementType = MET_SHORT", *options, "ElementDataFile = my data.raw"))
    assert np.array_equal(scan.values[0], VALUES)
    assert scan.spacing == (1, 2, 3)


def test_missing_or_short_data_is_refused():
    header = save_mhd("ElementType = MET_UCHAR", "ElementDataFile = a.raw")
    with pytest.raises(InputError, match=r"a\.mhd: .*a\.raw"):
        read_scan(header)
    Path("a.raw").write_bytes(bytes(100))
    short = save_nrrd(content=gzip.compress(VALUES.tobytes())[:-20], name="b.nrrd")
    short.write_bytes(short.read_bytes().replace(b"raw", b"gzip", 1))
    for path in (header, save_nrrd(content=bytes(100)), short):
        with pytest.raises(InputError, match="as many voxels as its header says"):
            read_scan(path)
