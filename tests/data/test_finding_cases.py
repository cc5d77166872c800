import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_superunet.data.case_lists import cases_from_items
from monai_superunet.data.layouts import find_cases
from monai_superunet.data.naming import distinct_names
from monai_superunet.errors import InputError
from tests.data.layout_helpers import touch, touch_pairs

FORMS = [
    ("images/{}.jpg", "masks/{}.png"),
    ("Images/{}.JPG", "Ground Truth/{}.PNG"),
    ("img/{}.png", "GT/{}_mask.png"),
    ("images/{}.ppm", "labels-ah/{}.ah.ppm"),
    ("{}.jpg", "{}_segmentation.png"),
    ("{}.ppm", "{}.ah.ppm"),
    ("image_{}.png", "mask_{}.png"),
    ("{}.png", "labels/{}.png"),
    ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
    ("x{}/image.nii.gz", "x{}/seg.nii.gz"),
    ("x{}/ct.nii.gz", "x{}/tumour_mask.nii.gz"),
    ("x{}/ct.nrrd", "x{}/ct.seg.nrrd"),
    ("images/x{}/a.png", "masks/x{}/a.png"),
]
names = st.lists(
    st.from_regex(r"[$@%=]?[0-9é眼#]{1,2}([ ._][0-9]q)?", fullmatch=True),
    min_size=2,
    max_size=6,
    unique=True,
)


def paired(folder, **options):
    return {
        str(case.image.relative_to(folder)): case.label and str(case.label.relative_to(folder))
        for case in find_cases(folder, **options)
    }


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@given(stems=names)
def test_each_image_gets_its_own_label_or_nothing_is_guessed(form, stems, tmp_path_factory):
    expected = {form[0].format(name): form[1].format(name) for name in stems}
    junk = [".DS_Store", "Thumbs.db", "._a.png", "__MACOSX/images/a.png", "notes.txt"]
    folder = touch(tmp_path_factory.mktemp("d"), *expected, *expected.values(), *junk)
    try:
        assert paired(folder) == expected
    except InputError:
        # With no word for a label, "1.2q.ppm" could be an image or the label of "1.ppm".
        assert form[1] == "{}.ah.ppm"
        assert any(a != b and b.startswith(a) for a in stems for b in stems)


def test_part_folders_keep_equal_names_apart(tmp_path):
    parts = {"train_manual": "train", "val": "validation", "Test": "test"}
    touch(tmp_path, *(f"{part}/{role}/1.png" for part in parts for role in ("image", "label")))
    cases = find_cases(tmp_path)
    assert {c.label.parent.parent.name: c.part for c in cases} == parts
    assert all(c.image.parent.parent == c.label.parent.parent for c in cases)
    assert len({c.name for c in cases}) == 3


def test_two_possible_labels_are_settled_by_the_user(tmp_path):
    touch(tmp_path, "a.jpg", "a_1stHO.png", "a_2ndHO.png")
    with pytest.raises(InputError, match=r"(?s)--labels.*a_1stHO\.png and .*a_2ndHO\.png"):
        find_cases(tmp_path)
    assert paired(tmp_path, labels="*_2ndHO.png") == {"a.jpg": "a_2ndHO.png"}


def test_folders_with_other_names_are_settled_by_the_user(tmp_path):
    touch(tmp_path, "A/1.png", "B/1.png")
    with pytest.raises(InputError, match="--images"):
        find_cases(tmp_path)
    assert paired(tmp_path, images="B", labels="A") == {"B/1.png": "A/1.png"}
    assert paired(tmp_path, labels="A") == {"B/1.png": "A/1.png"}


def test_masks_alone_are_not_their_own_images(tmp_path):
    with pytest.raises(InputError, match="Cannot tell the images"):
        find_cases(touch(tmp_path, "a_mask.png", "b_mask.png"))


def test_every_unpaired_file_is_listed(tmp_path):
    touch(tmp_path, "images/a.png", "images/b.png", "masks/a.png", "masks/c.png")
    with pytest.raises(InputError, match=r"(?s)c\.png: no image.*b\.png: no label"):
        find_cases(tmp_path)


def test_a_decathlon_list(tmp_path):
    listed = {"training": [{"image": "./i/a.nii.gz", "label": "./l/b.nii.gz"}], "test": ["./c.nii"]}
    (tmp_path / "dataset.json").write_text(json.dumps(listed))
    assert paired(tmp_path) == {"i/a.nii.gz": "l/b.nii.gz"}


CLEAN = "image,label,subject,split\ni/é a.png,l/a.png,007,train\ni/b.png,l/b.png,NA,test\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace("split", "split;size, mm"),
        CLEAN.replace("image,label,subject,split", "Filename,Ground Truth,Participant_ID,SET"),
        CLEAN.replace("subject,split", "Patient No.,partition"),
        "Image and label list\n" + CLEAN,
        CLEAN.replace("/", "\\"),
        CLEAN.replace("image,label,subject", "image_path,Mask file,PatientID"),
        CLEAN.replace("image,label", "IMAGE, Label ").replace("test", "Test"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        "Our cases, 2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_a_spreadsheets_list_reads_like_a_clean_one(text, tmp_path):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    for source in (tmp_path, tmp_path / "cases.csv"):
        assert [(c.image, c.label, c.subject, c.part) for c in find_cases(source)] == [
            (tmp_path / "i/é a.png", tmp_path / "l/a.png", "007", "train"),
            (tmp_path / "i/b.png", tmp_path / "l/b.png", "NA", "test"),
        ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("label", "outline").encode(), "no header row"),
        (CLEAN.replace("test", "later").encode(), "line 3: the split 'later'"),
        (CLEAN.replace("l/a.png", "").encode(), "line 2: the label is empty"),
        (CLEAN.replace("007", "").encode(), "line 2: the subject is empty"),
    ],
)
def test_an_unclear_list_names_the_cause(content, cause, tmp_path):
    (tmp_path / "cases.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find_cases(tmp_path / "cases.csv")


def test_a_list_names_its_unused_columns_and_keeps_no_persons_name(tmp_path, capsys):
    rows = "".join(f"{n}.png,{n}_m.png,Ann {n // 2},treated,61\n" for n in range(4))
    (tmp_path / "cases.csv").write_text("image,label,Patient Name,group,age\n" + rows)
    assert [(c.subject, c.part) for c in find_cases(tmp_path)] == [(n, None) for n in "0022"]
    assert "Patient Name as the subject. Not used: group, age." in capsys.readouterr().out


def test_a_list_without_subjects_gets_them_from_the_names(tmp_path):
    rows = "".join(f"{n},p{n // 2}_{n}.png,{n}.png\n" for n in range(4))
    (tmp_path / "cases.csv").write_text("case_id,image,label\n" + rows)
    assert [case.subject for case in find_cases(tmp_path)] == ["p0", "p0", "p1", "p1"]


def test_other_labels_keep_a_lists_subjects_and_parts(tmp_path):
    touch(tmp_path, "i/é a.png", "i/b.png", "second/é a.png", "second/b.png")
    (tmp_path / "cases.csv").write_text(CLEAN, encoding="utf-8")
    cases = find_cases(tmp_path, images="i", labels="second")
    assert [(c.subject, c.part) for c in cases] == [("NA", "test"), ("007", "train")]


def test_monais_dictionaries():
    items = [{"image": f"{folder}/a.png", "label": Path("l.png")} for folder in "xy"]
    cases = cases_from_items(items, "train")
    assert [(c.name, c.image, c.part) for c in cases] == [
        (f"{folder}_a", Path(folder, "a.png"), "train") for folder in "xy"
    ]
    with pytest.raises(InputError, match="channels in separate files"):
        cases_from_items([{"image": ["a.png", "b.png"], "label": "l.png"}], "train")


def test_a_label_of_another_slice_is_not_paired_by_its_folder(tmp_path):
    touch(tmp_path, *(f"p{n}/{name}.png" for n in range(2) for name in ("slice1", "slice2_mask")))
    with pytest.raises(InputError, match="no label found"):
        find_cases(tmp_path)


def write_chase(folder):
    ends = (".jpg", "_1stHO.png", "_2ndHO.png")
    return touch(folder, *(f"Image_{eye}{end}" for eye in ("10L", "10R", "11L") for end in ends))


@pytest.mark.parametrize(
    ("options", "observer"),
    [
        ({"labels": "*_2ndHO.png"}, "2ndHO"),
        ({"images": "*.jpg", "labels": "*_2ndHO.png"}, "2ndHO"),
        ({"images": "*.jpg"}, "1stHO"),
    ],
)
def test_options_keep_a_known_datasets_subjects_and_parts(options, observer, tmp_path):
    cases = find_cases(write_chase(tmp_path), **options)
    assert [(c.subject, c.part) for c in cases] == [("child_10", "train")] * 2 + [
        ("child_11", "test")
    ]
    assert all(observer in case.label.name for case in cases)


def test_a_known_layout_keeps_the_users_own_pairs(tmp_path):
    touch_pairs(write_chase(tmp_path) / "clinic", ["p1_L", "p1_R", "p2_L"])
    cases = find_cases(tmp_path, "chase_db1")
    assert [(c.name, c.subject, c.layout) for c in cases[2:5]] == [
        ("Image_11L", "child_11", "chase_db1"),
        ("p1_L", "clinic_p1", None),
        ("p1_R", "clinic_p1", None),
    ]


def test_a_known_layout_names_the_files_that_it_cannot_use(tmp_path, capsys):
    assert len(find_cases(touch(write_chase(tmp_path), "figure.png"))) == 3
    assert f"have no labels: {tmp_path / 'figure.png'}." in capsys.readouterr().out


KVASIR = [f"c{letter * 24}" for letter in "abcdef"]
ISIC = (
    "ISIC-2017_{}_Data/ISIC_00{}.jpg",
    "ISIC-2017_{}_Part1_GroundTruth/ISIC_00{}_segmentation.png",
)


@pytest.mark.parametrize(
    ("layout", "files", "expected"),
    [
        (
            "chase_db1",
            [
                f"Image_{e}{end}"
                for e in ("10L", "10R", "11L")
                for end in (".jpg", "_1stHO.png", "_2ndHO.png")
            ],
            [("child_10", "train"), ("child_10", "train"), ("child_11", "test")],
        ),
        (
            "fundus",
            [
                f"HRF/{f}"
                for n in ("05", "06")
                for f in (f"images/{n}_dr.JPG", f"manual1/{n}_dr.tif", f"mask/{n}_dr_mask.tif")
            ],
            [("05_dr", "train"), ("06_dr", "test")],
        ),
        (
            "kvasir_seg",
            [f"Kvasir-SEG/{role}/{name}.jpg" for role in ("images", "masks") for name in KVASIR],
            list(zip(KVASIR, ["test", *["train"] * 4, "test"], strict=True)),
        ),
        (
            "isic2017",
            [form.format(*key) for form in ISIC for key in (("Test_v2", 1), ("Validation", 2))]
            + ["ISIC-2017_Test_v2_Data/ISIC_001_superpixels.png"],
            [("ISIC_001", "test"), ("ISIC_002", "validation")],
        ),
        (
            "hippocampus",
            [
                f"{role}Tr/{dot}hippocampus_{n:03}.nii.gz"
                for role in ("images", "labels")
                for n in (8, 9, 10)
                for dot in ("", "._")
            ],
            [("subject_4", "train"), ("subject_5", "test"), ("subject_5", "test")],
        ),
        (
            "rose",
            [
                f"{layer}/{part}/{role}/01.tif"
                for layer in ("SVC", "DVC")
                for part in ("train", "test")
                for role in ("img", "gt", "thin_gt")
            ],
            [("train_01", "train"), ("test_01", "test")],
        ),
    ],
)
@pytest.mark.parametrize("with_bundle", [True, False])
def test_official_layouts(layout, files, expected, with_bundle, tmp_path):
    cases = find_cases(touch(tmp_path, *files), layout if with_bundle else None)
    assert {case.layout for case in cases} == {layout.replace("fundus", "hrf")}
    assert [(case.subject, case.part) for case in cases] == expected
    assert not any(word in str(c.label) for c in cases for word in ("2ndHO", "DVC", "thin", "None"))


@given(st.sets(st.from_regex(r"([ab]/)?(a|A|a_png|b_a)\.(png|jpg)", fullmatch=True), min_size=1))
def test_output_names_never_clash(files):
    chosen = distinct_names([Path(file) for file in sorted(files)], taken=["a_jpg"])
    assert len({name.lower() for name in chosen} - {"a_jpg"}) == len(files)
