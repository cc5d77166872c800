"""The same label gives the same classes, however it was saved."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from monai_superunet.data.cases import Case
from monai_superunet.data.classes import survey_labels
from monai_superunet.data.labels import read_label
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from tests.helpers import case, overlap, retina, save

MASK = case(size=(200, 240))[1]
WHITE = MASK * np.uint8(255)


def palette(indices, *colours):
    picture = Image.fromarray(indices)
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def coloured(*colour):
    return MASK[..., None] * np.array(colour, np.uint8)


def thirds(*values):
    return np.repeat(np.array(values, np.uint8), 20, axis=0)[None].repeat(40, axis=0)


NOISE = np.random.default_rng(0).integers(0, 6, MASK.shape, np.uint8)
EXACT = {
    "ones.png": MASK,
    "white.png": WHITE,
    "white.gif": WHITE,
    "bits.png": Image.fromarray(MASK > 0),
    "bits.tif": Image.fromarray(MASK > 0),
    "deep.png": MASK.astype(np.uint16) * 65535,
    "float.tif": MASK.astype(np.float32),
    "palette.png": palette(MASK, (0, 0, 0), (255, 255, 255)),
    "palette.tif": palette(MASK, (0, 0, 0), (128, 0, 0)),
    "reversed.png": palette(1 - MASK, (255, 255, 255), (0, 0, 0)),
    "greys.gif": palette(MASK, (3, 3, 3), (253, 253, 253)),
    "rgb.png": coloured(255, 255, 255),
    "rgb_ones.png": coloured(1, 1, 1),
    "red.png": coloured(255, 0, 0),
    "blue.png": coloured(0, 0, 255),
    "opaque.png": np.dstack([WHITE] * 3 + [WHITE * 0 + 255]),
    "clear.png": coloured(255, 0, 0, 255),
    "black_ink.png": coloured(0, 0, 0, 255),
    "noisy.png": np.where(MASK, 255 - NOISE, NOISE).astype(np.uint8),
}
NEAR = {
    "smooth.png": ndimage.gaussian_filter(WHITE, 0.6),
    "white.jpg": WHITE,
    "rgb.jpg": coloured(255, 255, 255),
    "red.jpg": coloured(255, 0, 0),
}


@pytest.mark.parametrize("name", [*EXACT, *NEAR])
def test_every_form_gives_the_same_label(name, tmp_path):
    path = save(tmp_path / name, (EXACT | NEAR)[name])
    assert overlap(read_label(path, (0, 1)).T, MASK) >= (1 if name in EXACT else 0.97)
    assert survey_labels([Case("a", path, path, "a")]) == [0, 1]


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("value", [0, 255])
def test_empty_and_full_labels_are_valid(value, name, tmp_path):
    label = read_label(save(tmp_path / name, MASK * 0 + value), (0, 1))
    assert (label == (value > 0)).all()


@pytest.mark.parametrize(
    ("name", "pixels", "listed"),
    [
        ("a.png", thirds(0, 128, 255), "0, 128, 255"),
        ("a.png", thirds(0, 1, 2), "0, 1, 2"),
        ("a.png", thirds(0, 1, 255), "0, 1, 255"),
        ("a.png", thirds(0, 85, 170, 255), "0, 85, 170, 255"),
        ("a.png", thirds(1, 2), "1, 2"),
        ("a.png", thirds(128), "128"),
        ("a.png", thirds((0, 0, 0), (255, 0, 0), (0, 255, 0)), "#00ff00, #ff0000"),
        ("a.png", thirds((255, 255, 255), (255, 0, 0)), "#ff0000, #ffffff"),
        ("a.jpg", thirds(0, 1), "0, 1"),
        ("a.jpg", thirds(0, 128, 255), "255"),
        ("a.png", retina()[..., 1], "…"),
    ],
)
def test_an_ambiguous_label_is_refused_with_its_values(name, pixels, listed, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{listed}"):
        read_label(save(tmp_path / name, pixels), (0, 1))


@pytest.mark.parametrize(
    "pixels",
    [
        thirds(0, 1, 2),
        thirds(0, 128, 255),
        thirds((0, 0, 0), (0, 255, 0), (255, 0, 0)),
        palette(thirds(0, 1, 2), (0, 0, 0), (200, 0, 0), (0, 90, 0)),
    ],
)
def test_several_classes_are_found_and_numbered(pixels, tmp_path):
    path = save(tmp_path / "a.png", pixels)
    values = survey_labels([Case("a", path, path, "a")])
    assert np.array_equal(read_label(path, values).T, thirds(0, 1, 2))


def test_several_classes_go_by_colour_where_palettes_differ(tmp_path):
    black, green, red = (0, 0, 0), (0, 255, 0), (255, 0, 0)
    paths = [
        save(tmp_path / "a.png", palette(thirds(0, 1, 2), black, green, red)),
        save(tmp_path / "b.png", palette(thirds(2, 0, 1), green, red, black)),
    ]
    values = survey_labels([Case("a", path, path, "a") for path in paths])
    for path in paths:
        assert np.array_equal(read_label(path, values).T, thirds(0, 1, 2))


def test_classes_that_never_share_a_file_stay_apart(tmp_path):
    paths = [save(tmp_path / f"{value}.png", MASK * value) for value in (1, 2)]
    assert survey_labels([Case("a", path, path, "a") for path in paths]) == [0, 1, 2]


def test_a_label_of_another_size_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.png: it is 200×240, and its image is 240×200"):
        read_label(save(tmp_path / "a.png", WHITE.T), (0, 1), read_image(WHITE))
