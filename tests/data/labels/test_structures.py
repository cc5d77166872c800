"""Labels that name their structures: a file for each, Slicer, labelme, COCO and DICOM."""

import base64
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Outline

from monai_superunet.data.label_sources import CocoImage, StructureFiles
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.segments import FORMATS, write_segments
from tests.data.labels.label_files import (
    asked,
    disc,
    run_lengths,
    save_coco,
    save_json,
    save_labelme,
    save_segments,
    settle,
    thirds,
)
from tests.helpers import save, save_ct_series, save_volume

LIVER, TUMOUR, SPLEEN = np.zeros((3, 20, 24, 16), np.uint8)
LIVER[2:12, 3:15, 4:12] = TUMOUR[5:8, 5:9, 6:8] = SPLEEN[14:18, 16:20, 5:9] = 1


@pytest.fixture
def volume(tmp_path):
    return save_volume(tmp_path / "ct.nii", LIVER)


@pytest.fixture
def picture(tmp_path):
    return save(tmp_path / "image.png", np.zeros((30, 40), np.uint8))


def files(case, order=(), ending=".nii", **masks):
    saver = save_volume if ending == ".nii" else save
    pairs = [(name, saver(Path(case, f"{name}{ending}"), mask)) for name, mask in masks.items()]
    return StructureFiles(tuple(pairs), order)


def test_an_absent_file_is_an_absent_structure(volume):
    labels = [files("a", spleen=SPLEEN * 255, liver=LIVER), files("b", liver=LIVER), files("c")]
    scheme = settle(labels, image=volume)
    assert scheme.names == ("background", "liver", "spleen")
    for label, expected in zip(labels, (LIVER + 2 * SPLEEN, LIVER, 0 * LIVER), strict=True):
        assert np.array_equal(scheme.read(label, read_image(volume)), expected)


def test_the_smaller_structure_wins_an_overlap_and_the_pixels_are_counted(volume, capsys):
    label = files("a", cancer=TUMOUR, liver=LIVER)
    scheme = settle([label], image=volume)
    assert np.array_equal(scheme.read(label), 2 * LIVER - TUMOUR)
    assert "overlap in 24 pixels. There the later in this order wins: liver, cancer." in (
        capsys.readouterr().out
    )


def test_the_users_order_decides_an_overlap(volume):
    shifted = np.roll(LIVER, 6, axis=0)
    label = files("a", a=LIVER, b=shifted)
    assert settle([label], "--classes", "b,a", image=volume).read(label)[10, 5, 5] == 2
    given = StructureFiles(label.files, ("b", "a"))
    assert settle([given], image=volume).read(given)[10, 5, 5] == 2
    with pytest.raises(InputError, match="Nothing is left of tumour, because liver covers it"):
        settle([files("b", liver=LIVER, tumour=TUMOUR)], "--classes", "tumour,liver", image=volume)


def test_classes_pick_merge_and_rename_structures(volume, capsys):
    label = files("a", liver=LIVER, spleen=SPLEEN, tumour=TUMOUR)
    scheme = settle([label], "--classes", "organ=Liver,organ=spleen", image=volume)
    assert np.array_equal(scheme.read(label), LIVER + SPLEEN)
    assert "Left out: tumour." in capsys.readouterr().out
    scheme = settle([label], "--classes", "organ=any", "--ignore", "tumour", image=volume)
    assert np.array_equal(scheme.read(label), LIVER + SPLEEN + TUMOUR)
    with pytest.raises(InputError, match=r"Unknown structure 'livre'\. Did you mean 'liver'"):
        settle([label], "--classes", "livre", image=volume)


def test_two_observers_are_not_taken_for_two_structures(volume):
    label = files("a", alice=LIVER, bob=np.roll(LIVER, 1, axis=0))
    assert [words[1] for words in asked([label], image=volume)] == ["alice", "bob", "alice,bob"]


def test_a_structures_own_files_are_surveyed_too(tmp_path):
    image = save(tmp_path / "image.png", disc())
    inverted = files("a", ending=".png", disc=255 - 255 * disc(), cup=255 - 255 * disc(radius=5))
    scheme = settle([inverted], *asked([inverted], image=image)[0], image=image)
    assert np.array_equal(scheme.read(inverted).T, 2 * disc() - disc(radius=5))
    image = save(tmp_path / "image.png", thirds(0, 1, 2))
    voided = files("b", ending=".png", lesion=thirds(0, 1, 255))
    read = [settle([voided], *w, image=image).read(voided).T for w in asked([voided], image=image)]
    assert np.array_equal(read, [thirds(0, 1, 2), thirds(0, 1, 1)])


def test_segments_go_by_name_and_not_by_number(volume, tmp_path):
    labels = [
        save_segments(
            tmp_path / f"{a}.seg.nrrd", [LIVER * a + SPLEEN * b], [(name, 0, a), ("Milz ä", 0, b)]
        )
        for name, a, b in (("liver", 1, 2), ("Liver ", 2, 1))
    ]
    scheme = settle(labels, image=volume)
    assert scheme.names == ("background", "liver", "Milz ä")
    assert all(np.array_equal(scheme.read(label), LIVER + 2 * SPLEEN) for label in labels)


@pytest.mark.parametrize("value", [1, None])
def test_cropped_layers_are_put_back_in_their_place(value, volume, tmp_path):
    layers = np.array([LIVER, TUMOUR])[:, 2:12, 3:15, 4:12]
    segments = [("liver", 0, value), ("tumour", 1, value)]
    label = save_segments(tmp_path / "a.seg.nrrd", layers, segments, (2, 3, 4))
    scheme = settle([label], image=volume)
    assert np.array_equal(scheme.read(label, read_image(volume)), LIVER + TUMOUR)


def test_one_slice_and_one_voxel_are_segmentations_too(volume, picture, tmp_path):
    part = [np.ones((3, 4, 1))]
    thin = save_segments(tmp_path / "a.seg.nrrd", part, [("tumour", 0, 1)], (5, 5, 6))
    empty = save_segments(
        tmp_path / "b.seg.nrrd", [np.zeros((1, 1, 1))], [("tumour", 0, 1)], (99, 0, 0)
    )
    scheme = settle([thin, empty], image=volume)
    assert np.array_equal(scheme.read(thin, read_image(volume)), TUMOUR * (np.arange(16) == 6))
    assert not scheme.read(empty, read_image(volume)).any()
    assert np.argwhere(scheme.read(thin, read_image(picture)))[[0, -1]].tolist() == [[5, 5], [7, 8]]


@pytest.mark.parametrize(
    ("layer", "start", "cause"),
    [
        (LIVER + 2 * SPLEEN, (0, 0, 0), "no segment is named for its value 2"),
        (LIVER, (12, 0, 0), "marked pixels lie outside its image"),
    ],
)
def test_a_segmentation_that_does_not_fit_is_named(layer, start, cause, volume, tmp_path):
    label = save_segments(tmp_path / "a.seg.nrrd", [layer], [("liver", 0, 1)], start)
    with pytest.raises(InputError, match=rf"a\.seg\.nrrd: .*{cause}"):
        settle([label], image=volume)


def test_named_and_numbered_labels_need_the_numbers(volume, tmp_path):
    both = LIVER + 2 * SPLEEN
    named = save_segments(tmp_path / "a.seg.nrrd", [both], [("liver", 0, 1), ("spleen", 0, 2)])
    labels = [named, save_volume(tmp_path / "b.nii", 2 * LIVER + SPLEEN)]
    assert asked(labels, image=volume) == [["--classes", "liver=1,spleen=2"]]
    scheme = settle(labels, "--classes", "liver=2,spleen=1", image=volume)
    assert all(np.array_equal(scheme.read(label), both) for label in labels)


def test_labelme_shapes_holes_and_ignored_parts(picture, tmp_path):
    shapes = [
        ("cell", "polygon", [[2, 2], [11, 2], [11, 11], [2, 11]]),
        ("_background_", "rectangle", [[6, 6], [5, 5]]),
        ("nucleus", "circle", [[25, 10], [28, 10]]),
        ("__ignore__", "rectangle", [[0, 25], [39, 29]]),
    ]
    label = save_labelme(tmp_path / "a.json", shapes)
    scheme = settle([label], image=picture)
    assert (scheme.names, scheme.ignore_index) == (("background", "cell", "nucleus"), 3)
    classes = scheme.read(label)
    assert np.bincount(classes.ravel())[[1, 3]].tolist() == [96, 200]
    assert classes[[21, 22, 28, 29], 10].tolist() == [0, 2, 2, 0]


def test_a_labelme_mask_lies_in_its_box(picture, tmp_path):
    stamp = np.tri(4, 6, dtype=np.uint8)
    encoded = base64.b64encode(save(tmp_path / "stamp.png", stamp).read_bytes()).decode()
    shape = {"label": "a", "shape_type": "mask", "points": [[10, 5], [15, 8]], "mask": encoded}
    label = save_json(tmp_path / "a.json", {"shapes": [shape]})
    classes = settle([label], image=picture).read(label, read_image(picture))
    assert np.array_equal(classes.T[5:9, 10:16], stamp) and classes.sum() == stamp.sum()


@pytest.mark.parametrize(
    ("shapes", "size", "cause"),
    [
        ([("a", "star", [[1, 1]])], (40, 30), "unknown kind 'star'"),
        ([("a", "circle", [[1, 1]])], (40, 30), "points that it needs"),
        ([], (30, 40), "it is 30×40, and its image is 40×30"),
    ],
)
def test_a_faulty_labelme_file_is_named(shapes, size, cause, picture, tmp_path):
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        settle([save_labelme(tmp_path / "a.json", shapes, size)], image=picture)


@pytest.mark.parametrize("seed", range(3))
def test_a_coco_polygon_takes_the_pixels_whose_centres_it_holds(seed, picture, tmp_path):
    corners = np.random.default_rng(seed).uniform(-8, 48, (7, 2))
    label = CocoImage(save_coco(tmp_path / "c.json", [[("a", [corners.ravel().tolist()])]]), 0)
    inside = Outline(corners).contains_points(np.argwhere(np.ones((40, 30))) + 0.5)
    assert np.array_equal(settle([label], image=picture).read(label).ravel(), inside)


def test_coco_runs_plain_and_compressed(picture, tmp_path):
    mask = np.zeros((40, 30), np.uint8)
    mask[2, 3:9] = mask[3, 3:5] = 1
    # 63, 6, 24, then 2 − 6 and 1105 − 24, in five-bit digits.
    packed = {"size": [30, 40], "counts": "o16h0LiQ1"}
    path = save_coco(tmp_path / "c.json", [[("a", run_lengths(mask))], [("a", packed)], []])
    labels = [CocoImage(path, n) for n in range(3)]
    scheme = settle(labels, image=picture)
    assert scheme.names == ("background", "a")
    assert np.array_equal([scheme.read(label) for label in labels], [mask, mask, 0 * mask])


def test_a_coco_box_is_not_taken_for_an_outline(picture, tmp_path):
    with pytest.raises(InputError, match="only a box"):
        settle([CocoImage(save_coco(tmp_path / "c.json", [[("a", [])]]), 0)], image=picture)


@pytest.mark.parametrize("format", FORMATS)
def test_dicom_structures_are_picked_by_name(format, tmp_path):
    save_ct_series(tmp_path / "ct", LIVER.astype(np.int16))
    image, label = read_image(tmp_path / "ct"), tmp_path / f"a{FORMATS[format]}"
    write_segments(format, label, LIVER + 2 * SPLEEN, image, ["background", "Liver", "GTV 1"])
    scheme = settle([label], "--classes", "tumour=gtv_1", image=tmp_path / "ct")
    assert np.array_equal(scheme.read(label, image), SPLEEN)
