import json
from pathlib import Path

import numpy as np
import pydicom
import pytest

from monai_superunet.data.finding_labels import find_labels
from monai_superunet.data.label_sources import CocoImage
from monai_superunet.data.layouts import find_cases
from monai_superunet.errors import InputError
from tests.data.layout_helpers import touch
from tests.helpers import save_ct_series, save_dicom

CASES = ("s01", "s02", "s03")
STRUCTURE_FORMS = [
    ("{c}/ct.nii.gz", "{c}/segmentations/{s}.nii.gz"),
    ("{c}/{c}_ct.nii.gz", "{c}/{c}_{s}_mask.nii.gz"),
    ("images/{c}.nii.gz", "labels/{c}/{s}.nii.gz"),
    ("images/{c}/ct.nii.gz", "labels/{c}/{s}.nii.gz"),
    ("images/{c}.png", "{s}/{c}.png"),
    ("images/{c}.png", "{s}_masks/{c}.png"),
    ("images/{c}.png", "masks/{s}/{c}.png"),
    ("images/{c}.png", "masks/{c}_{s}.png"),
    (
        "1. Original Images/a. Training Set/{c}.jpg",
        "2. Groundtruths/a. Training Set/1. {s}/{c}_X.tif",
    ),
]


def write_structures(folder, image, label, structures=("liver", "rib_L1")):
    labels = [label.format(c=case, s=name) for case in CASES for name in structures]
    return touch(folder, *(image.format(c=case) for case in CASES), *labels)


def names_in(label):
    return [name for name, _ in label.files]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_coco(path, names):
    images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
    return write_json(path, {"images": images, "annotations": [], "categories": []})


@pytest.mark.parametrize(("image", "label"), STRUCTURE_FORMS)
def test_a_mask_file_for_each_structure(image, label, tmp_path):
    write_structures(tmp_path, image, label)
    (tmp_path / label.format(c="s02", s="liver")).unlink()
    cases = find_cases(tmp_path)
    assert [case.image for case in cases] == [tmp_path / image.format(c=c) for c in CASES]
    assert [names_in(c.label) for c in cases] == [
        ["liver", "rib_L1"],
        ["rib_L1"],
        ["liver", "rib_L1"],
    ]
    assert dict(cases[2].label.files)["liver"] == tmp_path / label.format(c="s03", s="liver")
    assert cases[0].label.order == ()


@pytest.mark.parametrize(("image", "label"), STRUCTURE_FORMS)
def test_predictions_find_their_structures_and_the_rest_count_once(image, label, tmp_path):
    cases = find_cases(write_structures(tmp_path, image, label))
    masks = [Path("out", f"{case.name}.png") for case in cases[:2]]
    found = find_labels(str(tmp_path), masks)
    assert list(found.label_of.items()) == [
        (m, c.label) for m, c in zip(masks, cases, strict=False)
    ]
    assert (len(found.spare), found.problems) == (1, [])


def test_an_image_without_any_lesion_is_background_but_an_unlabelled_part_is_not(tmp_path, capsys):
    write_structures(tmp_path / "train", "images/{c}.png", "{s}/{c}.png")
    touch(tmp_path, "train/images/healthy.png", "test/images/new.png")
    labels = {case.name: case.label for case in find_cases(tmp_path)}
    assert (labels["healthy"].files, labels["new"]) == ((), None)
    assert "count as background: healthy" in capsys.readouterr().out


def test_a_prediction_of_another_dataset_is_not_scored_as_healthy(tmp_path):
    touch(write_structures(tmp_path, "images/{c}.png", "{s}/{c}.png"), "images/healthy.png")
    masks = [Path("out", f"{name}.png") for name in ("s01", "healthy", "stranger")]
    assert list(find_labels(str(tmp_path), masks).label_of) == masks[:2]


def test_a_case_without_its_folder_of_structures_is_unlabelled(tmp_path):
    touch(write_structures(tmp_path, *STRUCTURE_FORMS[0]), "s04/ct.nii.gz")
    with pytest.raises(InputError, match=r"s04/ct\.nii\.gz: no label"):
        find_cases(tmp_path)


def test_a_structure_may_share_its_name_with_the_dataset_or_a_modality(tmp_path):
    folder, names = tmp_path / "liver", ["liver", "vertebrae_T1"]
    write_structures(folder, "images/liver_{c}.png", "masks/{s}/liver_{c}.png", names)
    assert [names_in(case.label) for case in find_cases(folder)] == [names] * 3


def test_structures_in_parts_with_the_same_names(tmp_path):
    for part in ("train", "test"):
        write_structures(tmp_path / part, "images/{c}.png", "{s}/{c}.png")
    cases = find_cases(tmp_path)
    assert len(cases) == 6
    assert all(f.parts[-3] == case.part for case in cases for _, f in case.label.files)


def test_repeated_labels_choose_structures_and_their_order(tmp_path):
    write_structures(tmp_path, *STRUCTURE_FORMS[0], structures=("a", "liver", "tumour"))
    cases = find_cases(tmp_path, labels=["tumour.nii.gz", "*/*/liver.nii.gz"])
    assert {case.label.order for case in cases} == {("tumour", "liver")}
    assert [names_in(case.label) for case in cases] == [["tumour", "liver"]] * 3


def test_one_chosen_lesion_may_be_absent(tmp_path):
    write_structures(tmp_path, "images/{c}.png", "{s}/{c}.png")
    (tmp_path / "liver/s02.png").unlink()
    cases = find_cases(tmp_path, labels="liver")
    assert [names_in(case.label) for case in cases] == [["liver"], [], ["liver"]]


def test_repeated_labels_for_different_images_are_plain_masks(tmp_path):
    touch(tmp_path, "train/images/a.png", "train/x/a.png", "test/images/b.png", "test/x/b.png")
    labels = [case.label for case in find_cases(tmp_path, labels=["train/x", "test/x"])]
    assert labels == [tmp_path / "test/x/b.png", tmp_path / "train/x/a.png"]


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("images/{c}.png", "masks/{s}/{c}.png", ("rater1", "rater2")),
        ("images/{c}.png", "{s}/{c}.png", ("1st_manual", "2nd_manual")),
        ("images/{c}.png", "{s}/{c}.png", ("masks", "fov_masks")),
        ("images/{c}.png", "masks/{c}_{s}.png", ("1", "2")),
        ("{c}/images/{c}.png", "{c}/masks/{s}x{c}.png", ("ab", "cd")),
        ("{c}.png", "{c}_{s}.png", ("dapi", "actin")),
    ],
)
def test_observers_objects_and_channels_are_not_taken_for_structures(image, label, names, tmp_path):
    with pytest.raises(InputError, match="--labels"):
        find_cases(write_structures(tmp_path, image, label, names))


def test_labelme_files_beside_their_images(tmp_path):
    touch(tmp_path, "a.jpg", "a_2.jpg", "b.jpg")
    for name, image in (("a", "old.jpg"), ("a_2", "a_2.jpg"), ("outline", "..\\x\\b.jpg")):
        write_json(tmp_path / f"{name}.json", {"shapes": [], "imagePath": image})
    write_json(tmp_path / "notes.json", [1])
    expected = ["a.json", "a_2.json", "outline.json"]
    assert [case.label.name for case in find_cases(tmp_path)] == expected
    assert [case.label.name for case in find_cases(tmp_path, images="*.jpg")] == expected
    touch(tmp_path, "c.jpg")
    with pytest.raises(InputError, match=r"c\.jpg: no label"):
        find_cases(tmp_path)


@pytest.mark.parametrize(
    ("image", "coco"),
    [("{}/1.jpg", "{}/_annotations.coco.json"), ("{}2017/1.jpg", "annotations/instances_{}.json")],
)
def test_a_coco_file_for_each_part(image, coco, tmp_path):
    for part in ("train", "val"):
        touch(tmp_path, image.format(part))
        write_coco(tmp_path / coco.format(part), ["1.jpg"])
    assert [(case.part, case.label) for case in find_cases(tmp_path)] == [
        ("train", CocoImage(tmp_path / coco.format("train"), 0)),
        ("validation", CocoImage(tmp_path / coco.format("val"), 0)),
    ]


def test_a_coco_file_by_option_in_a_list_and_for_predictions(tmp_path):
    touch(tmp_path, "images/a.jpg", "images/b.jpg")
    file = write_coco(tmp_path / "test.json", ["x\\b.jpg", "a.jpg"])
    expected = [CocoImage(file, 1), CocoImage(file, 0)]
    assert [case.label for case in find_cases(tmp_path, labels="test.json")] == expected
    found = find_labels(str(file), [Path("out/a.png")])
    assert (list(found.label_of.values()), found.spare) == (expected[:1], expected[1:])
    (tmp_path / "a.csv").write_text("image,label\nimages/a.jpg,test.json\nimages/b.jpg,test.json")
    assert [case.label for case in find_cases(tmp_path)] == expected


def test_a_coco_entry_never_labels_an_image_of_a_shorter_name(tmp_path):
    write_coco(touch(tmp_path, "a.jpg") / "coco.json", ["a_2.jpg"])
    with pytest.raises(InputError, match=r"(?s)no image found.*a\.jpg: no label"):
        find_cases(tmp_path)


def test_a_segmentation_goes_with_the_series_that_it_refers_to(tmp_path):
    for series, name in (("a", "b"), ("b", "a")):
        save_ct_series(tmp_path / series, np.zeros((4, 4, 3), int))
        reference = pydicom.Dataset()
        reference.SeriesInstanceUID = pydicom.dcmread(tmp_path / series / "IM0").SeriesInstanceUID
        save_dicom(
            tmp_path / "export" / f"{name}.dcm",
            np.zeros((4, 4), "u1"),
            SOPClassUID=pydicom.uid.SegmentationStorage,
            Modality="SEG",
            ReferencedSeriesSequence=[reference],
        )
    pairs = [(case.image.name, case.label.name) for case in find_cases(tmp_path)]
    assert pairs == [("a", "b.dcm"), ("b", "a.dcm")]
    assert [case.label.name for case in find_cases(tmp_path, images="a")] == ["b.dcm"]
    found = find_labels(str(tmp_path), [Path("out/a.nii.gz")])
    assert [label.name for label in (*found.label_of.values(), *found.spare)] == ["b.dcm", "a.dcm"]


def test_predictions_for_a_known_datasets_test_part_are_complete(tmp_path):
    eyes = ("01L", "11L", "12L")
    touch(
        tmp_path, *(f"Image_{e}{end}" for e in eyes for end in (".jpg", "_1stHO.png", "_2ndHO.png"))
    )
    found = find_labels(str(tmp_path), [Path("out/Image_11L.png")])
    assert list(found.label_of.values()) == [tmp_path / "Image_11L_1stHO.png"]
    assert found.spare == [tmp_path / "Image_12L_1stHO.png"]
