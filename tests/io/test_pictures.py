"""The same picture gives the same mask, however it was saved."""

import struct
import time
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image, read_scan
from tests.helpers import overlap, python, retina, save, save_dicom


def pillow(mode="RGB", **options):
    return lambda path, pixels: save(path, Image.fromarray(pixels).convert(mode), **options)


def tiff(change=lambda pixels: pixels, photometric="rgb", **options):
    return lambda path, pixels: tifffile.imwrite(
        path, change(pixels), photometric=photometric, **options
    )


def deep_png(path, pixels):
    path.write_bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 16))


LOSSLESS = {
    "a.png": pillow(),
    "A.PNG": pillow(format="PNG"),
    "really_png.jpg": pillow(format="PNG"),
    "really_tiff.png": pillow(format="TIFF"),
    "rgba.png": pillow("RGBA"),
    "12bit.png": deep_png,
    "a.bmp": pillow(),
    "a.ppm": pillow(),
    "a.webp": pillow(lossless=True),
    "lzw.tif": pillow(compression="tiff_lzw"),
    "cmyk.tif": pillow("CMYK"),
    "16bit.tif": tiff(lambda pixels: pixels.astype(np.uint16) * 257),
    "float.tif": tiff(lambda pixels: pixels.astype(np.float32) / 255),
    "planar.tif": tiff(lambda pixels: np.moveaxis(pixels, 2, 0), planarconfig="separate"),
    "tagged_grey.tif": tiff(photometric="minisblack", planarconfig="contig"),
    "a.dcm": save_dicom,
}
LOSSY = {
    "a.jpg": pillow(quality=95),
    "cmyk.jpg": pillow("CMYK", quality=95),
    "lossy.webp": pillow(quality=95),
    "a.gif": save,
    "palette.png": lambda path, pixels: save(path, Image.fromarray(pixels).quantize()),
}


@pytest.fixture(scope="module")
def expected(vessels):
    mask = vessels(retina())
    assert 0.03 < mask.mean() < 0.2
    return mask


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSLESS)
def test_every_lossless_format_gives_the_same_mask(name, vessels, expected, tmp_path):
    LOSSLESS[name](tmp_path / name, retina())
    assert overlap(vessels(name), expected) >= 0.995


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_format_gives_the_mask_of_the_colours_that_it_kept(name, vessels, tmp_path):
    # A palette of 256 colours erases faint vessels, so the original's mask is not the reference.
    LOSSY[name](tmp_path / name, retina())
    with Image.open(name) as picture:
        kept = np.array(picture.convert("RGB"))
    assert np.abs(kept.astype(int) - retina()).mean() < 3
    assert np.array_equal(vessels(name), vessels(kept))


def test_grey_gives_the_same_mask_as_rgb_or_in_16_bits(vessels, tmp_path):
    green = retina()[..., 1]
    expected = vessels(green)
    for index, pixels in enumerate([np.dstack([green] * 3), green.astype(np.uint16) * 200]):
        assert overlap(vessels(save(tmp_path / f"{index}.png", pixels)), expected) >= 0.995


@pytest.mark.parametrize("ending", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_read_as_a_viewer_shows_it(orientation, ending, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a.{ending}", retina()[100:120, 100:130], exif=exif)
    with Image.open(path) as picture:
        shown = np.array(ImageOps.exif_transpose(picture))
    assert shown.shape[:2] == ((20, 30) if orientation < 5 else (30, 20))
    assert np.array_equal(read_image(path).values.T, shown)


@pytest.mark.parametrize("size", [(1, 1), (20, 30), (3, 3000), (2000, 2)])
def test_tiny_and_oblong_pictures_work(size, vessels):
    assert vessels(np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)).shape == size


@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_blank_picture_has_no_vessels(value, vessels):
    assert not vessels(np.full((60, 80, 3), value, np.uint8)).any()


@pytest.mark.parametrize("ending", ["tif", "gif"])
def test_further_pages_are_never_dropped(ending, tmp_path):
    more = [Image.fromarray(retina()[::-1])]
    path = save(tmp_path / f"a.{ending}", retina(), save_all=True, append_images=more)
    with pytest.raises(InputError, match=rf"a\.{ending}: it has 2 pages"):
        read_image(path)


@given(st.sampled_from(["png", "jpg", "tif", "gif", "bmp"]), st.floats(0, 0.8))
def test_a_cut_short_file_is_named(tmp_path_factory, ending, share):
    path = save(tmp_path_factory.mktemp("cut") / f"cut.{ending}", retina()[200:260, 200:280])
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{ending}"):
        read_image(path)


@pytest.mark.parametrize("side", [15_000, 60_000])
def test_a_picture_past_the_limit_is_refused_from_its_header(side, tmp_path):
    content = bytearray(save(tmp_path / "a.png", retina()).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    tifffile.imwrite(tmp_path / "a.tif", shape=(side, side), dtype=np.uint8)  # a sparse file
    for name in ("a.png", "a.tif"):
        began = time.monotonic()
        with pytest.raises(InputError, match="200 megapixels"):
            read_image(tmp_path / name)
        assert time.monotonic() - began < 5


@pytest.mark.parametrize(
    "array", [np.zeros((3, 40, 50)), np.zeros(5), np.zeros((0, 4)), np.full((4, 4), np.nan)]
)
def test_a_bad_array_is_refused(array, vessels):
    with pytest.raises(InputError, match="The array"):
        vessels(array)


@pytest.mark.slow
def test_segmenting_starts_no_telemetry(tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "cache"))
    save(tmp_path / "a.tif", retina())
    code = "import monai_superunet as m; m.Segmenter()('a.tif')"
    assert python("-c", code).status == 0
    assert not list(tmp_path.rglob("deviceid"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "mode"),
    [(f"a.{ending}", "RGB") for ending in ("png", "jpg", "webp", "bmp", "ppm", "gif", "tif")]
    + [("a.jpg", "CMYK"), ("a.jpg", "L"), ("a.tif", "CMYK"), ("a.tif", "P"), ("a.webp", "RGBA")],
)
def test_pillows_own_limit_does_not_apply(name, mode, tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / name, Image.fromarray(retina()).convert(mode), exif=exif)
    usual = read_scan(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert np.array_equal(read_scan(path).values, usual.values)
    assert Image.MAX_IMAGE_PIXELS == 1000


def test_reading_changes_no_global_setting_and_loads_no_dicom_library(tmp_path):
    save(tmp_path / "a.png", retina())
    (tmp_path / "b.nrrd").write_text(
        "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 2 2\nencoding: raw\n\n0000"
    )
    code = """
import os, pathlib, sys
from PIL import Image
limit, os.chdir = Image.MAX_IMAGE_PIXELS, None
from monai_superunet.io import files, reader, segments
from monai_superunet.io.dicom import headers, structures
print([reader.read_scan(path).size for path in files.find_scans(pathlib.Path())])
print(Image.MAX_IMAGE_PIXELS == limit, "pydicom" in sys.modules, "itk" in sys.modules)
"""
    assert python("-c", code).text.splitlines() == ["[(470, 400), (2, 2)]", "True False False"]


def test_a_wholly_clear_picture_is_empty_as_a_label_but_shown_as_an_image(tmp_path):
    path = save(tmp_path / "a.png", np.dstack([retina(), np.zeros((400, 470), np.uint8)]))
    assert not read_scan(path).alpha.any()
    assert np.array_equal(read_image(path).values.T, retina())
