"""The same label gives the same classes, however it was saved; and two readings stop the run."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from tests.data.labels.label_files import (
    asked,
    disc,
    lines,
    palette,
    save_json,
    settle,
    thirds,
    write,
)
from tests.helpers import case, overlap, retina, save

MASK = case(size=(200, 240))[1]
WHITE = MASK * np.uint8(255)
BINARY = LabelScheme.from_values(("background", "vessel"), (0, 1))
BLACK, RED, GREEN = (0, 0, 0), (255, 0, 0), (0, 255, 0)


def coloured(*colour):
    return MASK[..., None] * np.array(colour, np.uint8)


NOISE = np.random.default_rng(0).integers(0, 6, MASK.shape, np.uint8)
EXACT = {
    "ones.png": MASK,
    "white.png": WHITE,
    "grey.png": MASK * np.uint8(76),
    "white.gif": WHITE,
    "bits.png": Image.fromarray(MASK > 0),
    "bits.tif": Image.fromarray(MASK > 0),
    "deep.png": MASK.astype(np.uint16) * 65535,
    "float.tif": MASK.astype(np.float32),
    "palette.png": palette(MASK, BLACK, (255, 255, 255)),
    "palette.tif": palette(MASK, BLACK, (128, 0, 0)),
    "reversed.png": palette(1 - MASK, (255, 255, 255), BLACK),
    "greys.gif": palette(MASK, (3, 3, 3), (253, 253, 253)),
    "rgb.png": coloured(255, 255, 255),
    "rgb_ones.png": coloured(1, 1, 1),
    "red.png": coloured(*RED),
    "blue.png": coloured(0, 0, 255),
    "opaque.png": np.dstack([WHITE] * 3 + [WHITE * 0 + 255]),
    "clear.png": coloured(255, 0, 0, 255),
    "black_ink.png": coloured(0, 0, 0, 255),
    "noisy.png": np.where(MASK, 255 - NOISE, NOISE).astype(np.uint8),
}
NEAR = {
    "smooth.png": ndimage.gaussian_filter(WHITE, 0.6),
    "smooth.gif": ndimage.gaussian_filter(WHITE, 0.6),
    "smooth.tif": ndimage.gaussian_filter(MASK.astype(np.float32), 0.6),
    "smooth_deep.png": ndimage.gaussian_filter(MASK.astype(np.uint16) * 65535, 0.6),
    "smooth_red.png": ndimage.gaussian_filter(coloured(*RED), (0.6, 0.6, 0)),
    "white.jpg": WHITE,
    "grey.jpg": MASK * np.uint8(128),
    "rgb.jpg": coloured(255, 255, 255),
    "red.jpg": coloured(*RED),
    "yellow.jpg": coloured(255, 255, 0),
}


@pytest.mark.parametrize("name", [*EXACT, *NEAR])
def test_every_form_of_one_structure_gives_the_same_label(name, tmp_path):
    path = save(tmp_path / name, (EXACT | NEAR)[name])
    scheme = settle([path])
    assert scheme.names == ("background", "foreground")
    for reader in (scheme, BINARY, settle([path], trained=BINARY)):
        assert overlap(reader.read(path).T, MASK) >= (1 if name in EXACT else 0.97)


def test_ones_white_and_jpeg_may_be_mixed_in_a_dataset(tmp_path):
    forms = EXACT | NEAR | {"empty.jpg": MASK * 0}
    names = ("ones.png", "white.png", "greys.gif", "smooth.png", "white.jpg", "empty.jpg")
    paths = [save(tmp_path / name, forms[name]) for name in names]
    scheme = settle(paths)
    assert all(overlap(scheme.read(path).T, MASK) >= 0.97 for path in paths[:-1])
    assert not scheme.read(paths[-1]).any()


def test_every_smoothed_file_is_cut_at_the_same_level():
    faint, bright = (ndimage.gaussian_filter(255 * mask, 1.5) for mask in (disc(radius=2), disc()))
    paths = write([faint, bright])
    assert np.array_equal(settle(paths).read(paths[0]).T, faint > 127)


@pytest.mark.parametrize("ending", [".png", ".jpg"])
def test_empty_and_full_labels_are_valid(ending):
    paths = write([WHITE, MASK * 0, MASK * 0 + 255], ending)
    for scheme in (settle(paths), BINARY):
        assert [scheme.read(path).mean() for path in paths[1:]] == [0, 1]


@pytest.mark.parametrize(
    ("name", "pixels", "listed"),
    [
        ("a.png", thirds(0, 128, 255), "0, 128, 255"),
        ("a.png", thirds(0, 1, 255), "0, 1, 255"),
        ("a.png", thirds(1, 2), "1, 2"),
        ("a.png", thirds(BLACK, RED, GREEN), "#00ff00, #ff0000"),
        ("a.png", thirds((255, 255, 255), RED), "255, #ff0000"),
        ("a.jpg", thirds(0, 1), "0, 1"),
        ("a.jpg", thirds(0, 128, 255), "255"),
        ("a.jpg", thirds(BLACK, RED, GREEN), "JPEG"),
        ("a.jpg", lines(0) * 85 + lines(10) * 170 + lines(20) * 255, "JPEG"),
        ("a.jpg", np.dstack([lines(0), lines(10), lines(0) * 0]) * 255, "JPEG"),
        ("a.png", retina()[..., 1], "…"),
    ],
)
def test_a_label_of_more_than_one_structure_is_not_read_as_one(name, pixels, listed, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{listed}"):
        BINARY.read(save(tmp_path / name, pixels))


@pytest.mark.parametrize(
    "pixels",
    [
        retina()[..., 1],
        ndimage.gaussian_filter(disc(radius=22) * 128 + disc() * 127, 1),
        ndimage.gaussian_filter(
            np.dstack([disc(), disc(9, radius=6), 0 * disc()]) * 255, (1, 1, 0)
        ),
    ],
)
def test_photographs_and_several_smoothed_classes_are_refused(pixels):
    with pytest.raises(InputError, match="neither classes nor one structure"):
        settle(write([pixels, pixels[::-1]]))


@pytest.mark.parametrize(
    "pixels",
    [
        thirds(0, 1, 2),
        thirds(0, 128, 255),
        thirds(0, 0.5, 1, dtype=np.float32),
        thirds(BLACK, GREEN, RED),
        thirds((9, 9, 9, 0), (0, 255, 0, 90), (255, 0, 0, 255)),
        thirds((9, 9, 9, 0), (0, 0, 0, 255), (255, 0, 0, 255)),
        palette(thirds(0, 1, 2), BLACK, (200, 0, 0), (0, 90, 0)),
        palette(thirds(0, 1, 2), BLACK, BLACK, BLACK),
    ],
)
def test_several_classes_are_found_and_numbered(pixels):
    (path,) = write([pixels], ".tif" if np.asarray(pixels).dtype.kind == "f" else ".png")
    assert np.array_equal(settle([path]).read(path).T, thirds(0, 1, 2))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("greys", [(85, 170, 255), (128, 255), tuple(range(25, 226, 25))])
def test_thin_lines_of_exact_greys_are_classes(greys, width):
    classes = sum(n * lines(3 * n, width) for n in range(1, len(greys) + 1))
    paths = write([np.array([0, *greys], np.uint8)[classes]] * 3)
    assert np.array_equal(settle(paths).read(paths[0]).T, classes)


def test_a_thin_rim_of_one_grey_is_a_class():
    paths = write([disc(n, radius=15) * 128 + disc(n) * 127 for n in range(3)])
    assert len(settle(paths).names) == 3


def test_a_few_levels_that_lie_only_on_edges_are_asked_about():
    large = Image.fromarray(disc(size=(128, 144), radius=20) * 255)
    paths = write([large.reduce(2)])
    smoothed, classes = asked(paths)
    assert np.unique(settle(paths, *classes).read(paths[0])).tolist() == [0, 1, 2, 3, 4]
    assert np.array_equal(
        settle(paths, *smoothed).read(paths[0]).T, np.array(large.reduce(2)) > 127
    )


def test_several_classes_go_by_colour_where_palettes_differ():
    paths = write(
        [palette(thirds(0, 1, 2), BLACK, GREEN, RED), palette(thirds(2, 0, 1), GREEN, RED, BLACK)]
    )
    scheme = settle(paths)
    assert all(np.array_equal(scheme.read(path).T, thirds(0, 1, 2)) for path in paths)


def test_a_palette_may_be_named_by_index_or_by_colour():
    paths = write([palette(thirds(0, 1, 2), BLACK, GREEN, RED)])
    for classes in ("b=2,a=1", "b=#ff0000,a=#00FF00"):
        scheme = settle(paths, "--classes", classes)
        assert np.array_equal(scheme.read(paths[0]).T, thirds(0, 2, 1))


def test_classes_that_never_share_a_file_stay_apart():
    assert settle(write([MASK, MASK * 2])).values == (0, 1, 2)
    assert len(settle(write([disc() * 128, disc() * 255], ".jpg")).names) == 3


def test_a_volume_keeps_its_own_values():
    scheme = settle(write([np.stack([thirds(0, 1, 2, 4)] * 3)], ".nii"))
    assert (scheme.values, scheme.names[-1]) == ((0, 1, 2, 4), "class_4")


@pytest.mark.parametrize(("value", "dtype"), [(255, np.uint8), (65535, np.uint16), (-1, np.int16)])
def test_an_ignore_value_is_asked_about(value, dtype, capsys):
    label = np.where(np.arange(96) >= 80, value, lines(0).astype(int)).astype(dtype)
    paths = write([label], ".nii" if value < 0 else ".png")
    ignore, classes = asked(paths)
    assert ignore == ["--ignore", str(value)]
    assert len(settle(paths, *classes).names) == 3
    scheme = settle(paths, *ignore)
    assert (scheme.names, scheme.ignore_index) == (("background", "foreground"), 2)
    assert np.bincount(scheme.read(paths[0]).ravel()).tolist() == [87 * 80, 9 * 80, 96 * 16]
    assert "(ignored)" in (text := capsys.readouterr().out) and "16.7%" in text


def test_wholly_white_files_beside_ones_are_asked_about():
    assert asked(write([disc(), disc(1), disc(2), disc() * 0 + 255]))[0] == ["--ignore", "255"]


def test_the_void_index_of_a_palette_is_asked_about():
    colours = [BLACK, *[(128, n, 0) for n in range(254)], (224, 224, 192)]
    assert asked(write([palette(thirds(0, 15, 255), *colours)]))[0] == ["--ignore", "255"]


@pytest.mark.parametrize(
    ("ground", "ink", "ending", "shown"),
    [
        (255, 0, ".png", "255"),
        (255, 0, ".jpg", "255"),
        (1, 0, ".png", "1"),
        ((255, 255, 255), RED, ".png", "255"),
        ((68, 1, 84), (253, 231, 37), ".png", "#440154"),
    ],
)
def test_a_background_that_is_not_black_is_asked_about(ground, ink, ending, shown):
    paths = write([np.array([ground, ink], np.uint8)[disc(n)] for n in range(3)], ending)
    assert asked(paths) == [["--background", shown], ["--background", "0"]]
    assert overlap(settle(paths, "--background", shown).read(paths[0]).T, disc()) > 0.99


def test_a_structure_may_fill_the_border_once_the_user_says_so():
    paths = write([255 - disc() * 255])
    assert np.array_equal(settle(paths, "--background", "0").read(paths[0]).T, 1 - disc())


def test_one_inverted_file_among_others_is_named():
    with pytest.raises(InputError, match=r"inverted: labels.2\.png"):
        settle(write([disc() * 255, disc(1) * 255, 255 - disc() * 255]))


def cells(count, seed, touching=False):
    points = np.random.default_rng(seed).permutation(np.argwhere(np.ones((8, 8))))[:count] * 12 + 6
    distances = np.linalg.norm(
        np.moveaxis(np.indices((96, 96)), 0, -1)[:, :, None] - points, axis=-1
    )
    return ((distances.argmin(-1) + 1) * (distances.min(-1) < (7 if touching else 4))).astype(
        np.uint16
    )


@pytest.mark.parametrize(
    "pictures",
    [
        [ndimage.label((np.indices((96, 96)) % 9 < 5).all(axis=0))[0].astype(np.uint8)] * 3,
        [ndimage.label((np.indices((96, 96)) % 4 < 2).all(axis=0))[0].astype(np.uint16)] * 3,
        [cells(count, count) for count in (2, 4, 3, 4)],
        [cells(count, count, touching=True) for count in (30, 41, 35)],
        [cells(30, seed, touching=True) for seed in range(4)],
        [cells(7, seed) for seed in range(6)],
        [(cells(4, n) + 100 * n) * (cells(4, n) > 0) for n in range(4)],
    ],
)
def test_numbered_objects_are_asked_about(pictures):
    paths = write(pictures)
    one_class, *each = asked(paths)
    assert one_class == ["--classes", "object=any"]
    assert np.array_equal(settle(paths, *one_class).read(paths[1]).T, pictures[1] > 0)
    for words in each:
        assert len(settle(paths, *words).names) == len(np.unique(pictures))


@pytest.mark.parametrize("side", [1, 4])
@pytest.mark.parametrize("ending", [".png", ".nii"])
def test_255_classes_are_within_the_limit(side, ending):
    label = np.kron(np.arange(256).reshape(16, 16) % 255, np.ones((side, side))).astype(np.uint8)
    paths = write([label if ending == ".png" else np.stack([label.T] * 2, axis=-1)] * 2, ending)
    scheme = settle(paths)
    assert len(scheme.names) == 255
    assert np.array_equal(np.atleast_3d(scheme.read(paths[0]))[..., 0].T, label)
    with pytest.raises(InputError, match="limit is 255"):
        settle(paths, "--classes", "1..256")


def test_a_value_that_the_classes_do_not_list_is_asked_about():
    paths = write([thirds(0, 1, 2)])
    given = ("--classes", "liver=1")
    schemes = [settle(paths, *given, *words) for words in asked(paths, *given)]
    read = [(len(scheme.names), scheme.read(paths[0])[-1, 0]) for scheme in schemes]
    assert read == [(2, 2), (2, 0), (3, 2)]


def test_a_repeated_name_merges_values():
    paths = write([thirds(0, 1, 2, 3)])
    scheme = settle(paths, "--classes", "organ=1,organ=3,tumour=2")
    assert np.array_equal(scheme.read(paths[0]).T, thirds(0, 1, 2, 1))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--classes", "a=1,b=1"), "1 two meanings"),
        (("--classes", "a=1", "--ignore", "1"), "1 two meanings"),
        (("--classes", "a=red"), "'red' is not a number or a colour"),
        (("--classes", "a="), "NAME=VALUE"),
        (("--ignore", "any"), "Only a class"),
        (("--classes", "5..1"), "must run upward"),
    ],
)
def test_faulty_options_are_explained(words, cause):
    with pytest.raises(InputError, match=cause):
        settle(write([disc()]), *words)


@pytest.mark.parametrize(
    "labels",
    [
        {"0": "background", "1": "liver", "2": "tumour", "3": "ignore"},
        {"background": 0, "tumour": 2, "liver": 1, "ignore": 3},
    ],
)
def test_dataset_json_names_the_classes_and_the_ignore_value(labels):
    data = save_json(Path("dataset.json"), {"labels": labels}).parent
    paths = write([thirds(0, 1, 2, 3)])
    scheme = settle(paths, data=data)
    assert (scheme.names, scheme.ignore_index) == (("background", "liver", "tumour"), 3)
    picked = settle(paths, "--classes", "tumour", data=data)
    assert np.array_equal(picked.read(paths[0]).T, thirds(0, 0, 1, 2))
    assert settle(paths, data=data, trained=picked) == picked
    with pytest.raises(InputError, match=r"dataset\.json does not list: 7"):
        settle(write([thirds(0, 1, 7)]), data=data)


def test_a_label_of_another_size_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.png: it is 200×240, and its image is 240×200"):
        BINARY.read(save(tmp_path / "a.png", WHITE.T), read_image(WHITE))
