"""Which files are one case's channels."""

import json
from pathlib import Path

import pytest

from monai_superunet.data.channels import Channels
from monai_superunet.data.layouts import find_cases
from monai_superunet.errors import InputError
from monai_superunet.io.files import find_scans
from tests.data.layout_helpers import touch


def write(folder, *files):
    touch(folder, *(f"{file.format(f'c{n}')}.nii.gz" for file in files for n in range(3)))
    return folder


def declare(folder, *names):
    (folder / "dataset.json").write_text(json.dumps({"channel_names": dict(enumerate(names))}))


def names_of(case):
    return [channel.name for channel in case.channels.channels]


@pytest.mark.parametrize(
    ("images", "label", "names"),
    [
        (("imagesTr/{0}_0000", "imagesTr/{0}_0001"), "labelsTr/{0}", ["0000", "0001"]),
        (("{0}/{0}_flair", "{0}/{0}_t1", "{0}/{0}_t1ce"), "{0}/{0}_seg", ["flair", "t1", "t1ce"]),
        (("{0}/{0}-t1c", "{0}/{0}-t2f"), "{0}/{0}-seg", ["t1c", "t2f"]),
        (("{0}/t1", "{0}/t1_ce"), "{0}/seg", ["t1", "t1_ce"]),
        (("{0}/CT_image", "{0}/PET_image"), "{0}/mask", ["CT", "PET"]),
        (("images/{0}__CT", "images/{0}__PT"), "labels/{0}", ["CT", "PT"]),
        (("ct/{0}", "pet/{0}"), "labels/{0}", ["ct", "pet"]),
        (("ct_images/{0}_ct", "pet_images/{0}_pet"), "labels/{0}", ["ct", "pet"]),
        (("{0}_dapi", "{0}_gfp"), "{0}_mask", ["dapi", "gfp"]),
    ],
)
def test_channels_are_found_with_no_option(images, label, names, tmp_path):
    cases = find_cases(write(tmp_path, *images, label))
    assert [case.name for case in cases] == [case.subject for case in cases] == ["c0", "c1", "c2"]
    assert names_of(cases[1]) == names
    files = [tmp_path / f"{file.format('c1')}.nii.gz" for file in (*images, label)]
    assert [*cases[1].channels.files, cases[1].label] == files

    found, unused = Channels(cases[0].channels.channels).find(find_scans(tmp_path))
    assert found == [case.channels for case in cases]
    assert unused == [case.label for case in cases]


@pytest.mark.parametrize(
    ("images", "options"),
    [
        (("{0}/water", "{0}/fat"), ["water.nii.gz", "fat.nii.gz"]),
        (("water/{0}", "fat/{0}"), ["water", "fat"]),
        (("images/{0}_water", "images/{0}_fat"), ["*_water.nii.gz", "*_fat.nii.gz"]),
    ],
)
def test_other_names_are_channels_only_when_given(images, options, tmp_path):
    write(tmp_path, *images, "labels/{0}")
    with pytest.raises(InputError, match="--images"):
        find_cases(tmp_path)
    cases = find_cases(tmp_path, images=options)
    assert [(case.name, names_of(case)) for case in cases] == [
        (f"c{n}", ["water", "fat"]) for n in range(3)
    ]


def test_one_of_the_channels_can_be_chosen(tmp_path):
    cases = find_cases(write(tmp_path, "{0}/t1", "{0}/t2", "{0}/seg"), images="t2.nii.gz")
    assert [(case.image.name, case.channels) for case in cases] == [("t2.nii.gz", None)] * 3


@pytest.mark.parametrize("endings", [("ct", "mr"), ("0000", "0001")])
def test_images_with_labels_of_their_own_stay_cases(endings, tmp_path):
    write(tmp_path, *(f"{kind}/{{0}}_{end}" for kind in ("images", "labels") for end in endings))
    assert [case.channels for case in find_cases(tmp_path)] == [None] * 6


def test_four_digits_number_the_cases_where_folders_name_the_channels(tmp_path):
    touch(tmp_path, *(f"{kind}/p_000{n}.nii" for kind in ("ct", "pet", "labels") for n in range(3)))
    assert [(case.name, names_of(case)) for case in find_cases(tmp_path)] == [
        (f"p_000{n}", ["ct", "pet"]) for n in range(3)
    ]


def test_a_missing_channel_is_named(tmp_path):
    write(tmp_path, "{0}/t1", "{0}/t2", "{0}/seg")
    (tmp_path / "c1/t2.nii.gz").unlink()
    with pytest.raises(InputError, match="c1 has no t2"):
        find_cases(tmp_path)


def test_channels_go_by_name_where_a_dataset_numbers_them_otherwise(tmp_path):
    write(tmp_path, "imagesTs/{0}_0000", "imagesTs/{0}_0001")
    channels = Channels.from_config({"T2": "0000", "ADC": "0001"}, "T2")
    declare(tmp_path, "ADC", "T2")
    [case, *_], _ = channels.find(find_scans(tmp_path))
    assert [file.name for file in case.files] == ["c0_0001.nii.gz", "c0_0000.nii.gz"]
    declare(tmp_path, "T2", "DWI")
    with pytest.raises(InputError, match="c0 has no ADC"):
        channels.find(find_scans(tmp_path))


def test_declared_names_are_distinct_and_never_config_code(tmp_path):
    write(tmp_path, *(f"imagesTr/{{0}}_000{n}" for n in range(3)), "labelsTr/{0}")
    declare(tmp_path, "zscore", "zscore", "$print(1)")
    assert names_of(find_cases(tmp_path)[0]) == ["zscore 0", "zscore 1", "print 1"]


def test_other_sequences_beside_a_case_are_passed_over():
    files = [Path(f"/p1/{name}.nii") for name in ("T1", "t2", "t1_bias", "flair", "t2_mask")]
    [case], unused = Channels.from_config({"t1": "t1", "t2": "t2"}, None).find(files)
    assert (list(case.files), set(unused)) == (files[:2], set(files[2:]))
