import json
import re
from collections import defaultdict

import numpy as np
import pytest

from monai_superunet.data.cases import PARTS
from monai_superunet.data.layouts import find_cases
from monai_superunet.data.splits import split_cases
from monai_superunet.errors import InputError
from tests.data.layout_helpers import touch, touch_pairs
from tests.helpers import save_dicom

PEOPLE = ["adams", "baker", "clark", "davis", "evans", "frank"]


def groups(cases):
    found = defaultdict(set)
    for case in cases:
        found[case.subject].add(case.image)
    return sorted(map(sorted, found.values()))


def sizes(cases):
    return sorted(map(len, groups(cases)))


def question(folder):
    cases = find_cases(folder)
    with pytest.raises(InputError) as error:
        split_cases(cases)
    return str(error.value)


def options_in(message):
    return re.findall(r"--subject '(.+?)'", message)


@pytest.mark.parametrize(
    ("form", "pieces"),
    [
        ("patient{n:02}_slice{piece}", "012"),
        ("Patient{n:02}Slice{piece}", "012"),
        ("slice{piece}_PATIENT-{n}", "012"),
        ("patient_{name}_{piece}", "012"),
        ("patient_files/subject {n}/{piece}", "abc"),
        ("p{n:02}_{piece}", "LR"),
        ("P{n:03}-{piece}", "123"),
        ("visit{piece}/p{n}", "12"),
        ("2023010{piece}_p{n}", "12"),
        ("sub-{n:02}_ses-{piece}", "12"),
        ("sub-{name}/ses-{piece}/anat/sub-{name}_ses-{piece}_T1w", "12"),
        ("case_{n:02}/slice_00{piece}", "123"),
        ("case{n}_{piece}", "123"),
        ("case{n}{piece}", "abc"),
        ("P{n}S{piece}", "123"),
        ("scan{piece}_case{n}", "123"),
        ("video{n}/{piece}", "123"),
        ("vid{n}frame00{piece}", "123"),
        ("Image_{n:02}{piece}", "LR"),
        ("{n}_{piece}", ["left", "right"]),
        ("{n:04}_{piece}", ["OD", "OS"]),
        ("A{n}_{piece}", ["L_CC", "L_MLO", "R_CC"]),
        ("LIDC-IDRI-{n:04}_z{piece}", "123"),
        ("200{n}_slice{piece}", "123"),
        ("benign/x{n}_tile_{piece}", "123"),
        ("{name}_slice{piece}", "123"),
        ("{name}/frame_{piece}", "123"),
        ("{name}_{piece}", ["left", "right"]),
        ("img{n}{piece}", ["", "_flip", "_rot90"]),
        ("img{n}_jpg.rf.{piece}", ["0a1b2c", "9f8e7d"]),
        ("mouse{n}_day{piece}", "137"),
    ],
)
def test_subjects_in_names(form, pieces, tmp_path):
    people = [
        [form.format(n=n, name=name, piece=piece) for piece in pieces]
        for n, name in enumerate(PEOPLE)
    ]
    cases = find_cases(touch_pairs(tmp_path, [name for own in people for name in own]))
    expected = [sorted(tmp_path / "images" / f"{name}.png" for name in own) for own in people]
    assert groups(cases) == sorted(expected)
    split = split_cases(cases)
    assert sum(len({case.subject for case in getattr(split, part)}) for part in PARTS) == 6


@pytest.mark.parametrize(
    "form", ["{n:03}_{piece}", "TCGA_CS_49{n:02}_{piece}", "MR{n}/{piece}", "T{n}_slice{piece}"]
)
def test_many_shared_numbers_are_kept_together(form, tmp_path):
    names = [form.format(n=n, piece=piece) for n in range(10) for piece in range(3)]
    cases = find_cases(touch_pairs(tmp_path, names))
    assert sizes(cases) == [3] * 10
    assert len(split_cases(cases).test) == 6


@pytest.mark.parametrize(
    ("form", "kinds"),
    [
        ("{kind}_{n:03}", ["image"]),
        ("{kind}_{n:04}", ["ISIC"]),
        ("{kind}_{n}", ["frame"]),
        ("{kind}{n}", ["case"]),
        ("{kind}_{n}", ["benign", "malignant", "normal"]),
        ("{kind} ({n})", ["benign", "malignant"]),
        ("{kind}_{n}", ["adenoma", "hyperplastic", "serrated"]),
        ("{kind}/{n}", ["adenoma", "hyperplastic"]),
        ("{kind}/case_{n}", ["benign", "malignant"]),
        ("{kind}/frame_{n}", ["benign", "malignant"]),
        ("{kind}_{n}", [f"grade{n}" for n in range(5)]),
        ("{kind}/{n}", ["batch_1", "batch_2", "site3"]),
        ("{kind}_{n:03}", ["2022", "2023"]),
        ("IMG_{kind}_1200{n:02}", ["20230101", "20230102"]),
        ("{kind}_{n:03}", ["BraTS20_Training"]),
        ("{kind}_{n}", ["patient_scan", "pattern", "rat_liver", "sub_image"]),
        ("cju{kind}q{n}wl35piu", ["0", "1"]),
        ("{kind}_slice{n}_512", ["ct"]),
        ("{kind}_{n}_512x512", ["img"]),
    ],
)
def test_what_is_no_subject_is_not_grouped(form, kinds, tmp_path):
    names = [form.format(kind=kind, n=n) for kind in kinds for n in range(10)]
    cases = find_cases(touch_pairs(tmp_path, names))
    assert [case.subject for case in cases] == [case.name for case in cases]
    assert len(split_cases(cases).test) == len(names) // 5


@pytest.mark.parametrize(
    ("form", "prefixes"),
    [
        ("{}_{}", "012"),
        ("A{}/{}", "012"),
        ("{}_{}", PEOPLE),
        ("{}/{}", PEOPLE),
        ("{}_slice{}", PEOPLE[:3]),
    ],
)
def test_two_readings_stop_the_split_and_each_option_works(form, prefixes, tmp_path):
    touch_pairs(tmp_path, [form.format(prefix, n) for prefix in prefixes for n in range(4)])
    together, apart = options_in(question(tmp_path))
    assert sizes(find_cases(tmp_path, subject=together)) == [4] * len(prefixes)
    cases = find_cases(tmp_path, subject=apart)
    assert sizes(cases) == [1] * 4 * len(prefixes)
    assert split_cases(cases).test


@pytest.mark.parametrize("name", ["{n}", "case_{n}", "{n}_L", "case{n}/slice1"])
def test_parts_that_number_their_own_cases_share_no_subject(name, tmp_path):
    for part in ("train", "test"):
        touch_pairs(tmp_path / part, [name.format(n=n) for n in range(4)])
    assert len(split_cases(find_cases(tmp_path)).test) == 4


def test_a_patient_in_two_given_parts_stops_the_split(tmp_path):
    touch_pairs(tmp_path / "train", [f"patient{n}_slice1" for n in range(4)])
    touch_pairs(tmp_path / "test", ["patient01_slice2"])
    message = question(tmp_path)
    assert "is in both the test part" in message
    assert len(split_cases(find_cases(tmp_path, subject=options_in(message)[0])).test) == 1


def test_the_slices_of_one_patient_are_split_only_when_asked(tmp_path):
    touch_pairs(tmp_path, [f"patient1_slice{n}" for n in range(10)])
    [option] = options_in(question(tmp_path))
    assert len(split_cases(find_cases(tmp_path, subject=option)).test) == 2


def test_folders_above_the_data_name_no_subject(tmp_path):
    folder = touch_pairs(tmp_path / "patient7", ["x1-a", "x1-b", "x2-a"])
    assert [c.subject for c in find_cases(folder, subject=r"(\d)")] == ["1", "1", "2"]
    assert sizes(find_cases(touch_pairs(tmp_path / "patient8", "abc"))) == [1, 1, 1]


@pytest.mark.parametrize(
    ("pattern", "cause"), [("(", "not a regular expression"), (r"x(\d)", r"images/b\.png")]
)
def test_a_pattern_that_fails_says_where(pattern, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        find_cases(touch_pairs(tmp_path, ["x1", "b"]), subject=pattern)


def test_the_grouping_is_printed_with_an_example(tmp_path, capsys):
    find_cases(touch_pairs(tmp_path, ["p01_L", "p01_R", "p02_L"]))
    assert "Subjects: 2 for 3 images. For example, p01 has p01_L, p01_R." in capsys.readouterr().out


def photographs(folder, ids):
    for name, patient in ids.items():
        save_dicom(folder / "images" / f"{name}.dcm", np.ones((8, 8), "u1"), PatientID=patient)
        touch(folder, f"masks/{name}.png")
    return folder


def test_dicom_patient_ids_group_but_are_not_stored(tmp_path):
    cases = find_cases(photographs(tmp_path, {f"im{n}": f"MRN77{n % 5}" for n in range(10)}))
    assert sizes(cases) == [2] * 5
    assert "MRN" not in json.dumps(split_cases(cases).record())


def test_a_placeholder_is_no_patient_id(tmp_path):
    cases = find_cases(photographs(tmp_path, {f"im{n}": "Anonymous" for n in range(5)}))
    assert len(split_cases(cases).test) == 1


def test_one_patient_id_for_all_is_settled_by_names_or_by_the_user(tmp_path):
    named = photographs(tmp_path / "a", {f"patient{n // 2}_{n}": "X1" for n in range(6)})
    assert sizes(find_cases(named)) == [2, 2, 2]
    plain = photographs(tmp_path / "b", {f"im{n}": "X1" for n in range(6)})
    assert "the same DICOM patient id" in question(plain)
