import numpy as np
import pytest
import tifffile
from PIL import Image

from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image, read_scan
from tests.helpers import retina

STACK = np.random.default_rng(0).integers(0, 255, (5, 6, 20, 30), np.uint8)  # z, channel, y, x
MARKED = STACK[0, 0] > 200


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"compression": "zlib"}])
def test_true_is_marked_in_a_boolean_array(options):
    tifffile.imwrite("a.tif", MARKED, **options)
    assert np.array_equal(read_scan("a.tif").values[0].T > 0, MARKED)


@pytest.mark.parametrize("pixels", [MARKED, STACK[0, 0]])
def test_a_scanners_white_is_zero_file_is_read_as_a_viewer_shows_it(pixels):
    tifffile.imwrite("a.tif", pixels, photometric="miniswhite", metadata=None, software="Scanner")
    with Image.open("a.tif") as picture:
        assert np.array_equal(read_scan("a.tif").values[0].T, picture.convert("L"))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("P", "tiff_lzw"), ("CMYK", None), ("YCbCr", "jpeg"), ("RGBX", None)],
)
def test_other_colour_models_agree_with_pillow(mode, compression):
    Image.fromarray(retina()).convert(mode).save("a.tif", compression=compression)
    with Image.open("a.tif") as picture:
        shown = np.array(picture.convert("RGB")).T
    values = read_scan("a.tif").values
    assert ((values > 0) == (shown > 0) if mode == "1" else values == shown).all()


@pytest.mark.parametrize("count", [2, 4, 6])
@pytest.mark.parametrize("layout", ["contig", "separate", "imagej", "ome"])
def test_further_channels_are_not_opacity(layout, count):
    channels = STACK[0, :count]
    if layout in ("imagej", "ome"):
        tifffile.imwrite("a.tif", channels, metadata={"axes": "CYX"}, **{layout: True})
    else:
        pixels = np.moveaxis(channels, 0, -1) if layout == "contig" else channels
        tifffile.imwrite("a.tif", pixels, photometric="minisblack", planarconfig=layout)
    assert np.array_equal(read_image("a.tif").values, channels.transpose(0, 2, 1))


def test_declared_opacity_is_opacity():
    pixels = np.dstack([STACK[0, 0], MARKED * np.uint8(255)])
    tifffile.imwrite("a.tif", pixels, photometric="minisblack", extrasamples=["unassalpha"])
    assert np.array_equal(read_image("a.tif").values, (STACK[0, 0] * MARKED).T[None])


OME = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm", "PhysicalSizeZ": 2}
SCALED = {
    "ome": ({"ome": True}, OME),
    "imagej": ({"imagej": True, "resolution": (2, 4)}, {"unit": "micron", "spacing": 2}),
}


@pytest.mark.parametrize("kind", SCALED)
def test_a_declared_spacing_makes_a_stack_a_volume(kind):
    options, metadata = SCALED[kind]
    tifffile.imwrite("stack.tif", STACK, metadata=metadata | {"axes": "ZCYX"}, **options)
    tifffile.imwrite("one.tif", STACK[0, 0], metadata=metadata | {"axes": "YX"}, **options)
    tifffile.imwrite("film.tif", STACK[:, 0], metadata=metadata | {"axes": "TYX"}, **options)
    scan = read_scan("stack.tif")
    assert np.array_equal(scan.values, STACK.transpose(1, 3, 2, 0))
    assert scan.spacing == pytest.approx((0.0005, 0.00025, 0.002))
    assert read_scan("one.tif").spacing == pytest.approx((0.0005, 0.00025))
    with pytest.raises(InputError, match="5 pages"):
        read_scan("film.tif")


def test_dots_per_inch_are_no_spacing():
    tifffile.imwrite("a.tif", STACK[0, 0], resolution=(300, 300), resolutionunit="inch")
    assert read_scan("a.tif").spacing is None
