"""Training and predicting with a file for each channel, and each modality's normalisation."""

import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from monai_superunet import Segmenter
from monai_superunet.authoring.planner import plan_bundle
from monai_superunet.bundle.datasets import DataOptions
from monai_superunet.data.channels import Channels
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.segments import write_segments
from monai_superunet.transforms import NormalizeChannelsd, RestoreHounsfieldd
from tests.helpers import QUICK, case, refused, save, save_volume, superunet
from tests.io.dicom_files import save_series

SIZE = (24, 20, 16)
# Coarser than the CT, and with its first axis reversed.
PET_GRID = np.array([[-2, 0, 0, 22.5], [0, 2, 0, 0.5], [0, 0, 2, 0.5], [0, 0, 0, 1]])
PET_AND_CT = Channels.from_config({"ct": "ct", "pet": "pet"}, "ct")


def tumour(seed, size=SIZE):
    centre = np.random.default_rng(seed).uniform(0.3, 0.7, 3) * size
    return np.linalg.norm(np.moveaxis(np.indices(size), 0, -1) - centre, axis=-1) < min(size) / 4


def hounsfield(seed, air=True, size=SIZE):
    values = np.random.default_rng(seed).normal(50, 10, size)
    values[:6] -= 150
    values[:3] = -1000 if air else values[:3]
    return (values + 60 * tumour(seed, size)).astype(np.int16)


def write_pet_and_ct(folder, count=6):
    for seed in range(count):
        uptake = 1 + 6 * tumour(seed).reshape(12, 2, 10, 2, 8, 2).mean(axis=(1, 3, 5))
        save_volume(folder / f"p{seed}/ct.nii.gz", hounsfield(seed))
        save_volume(folder / f"p{seed}/pet.nii.gz", uptake[::-1].astype(np.float32), PET_GRID)
        save_volume(folder / f"p{seed}/tumour.nii.gz", tumour(seed).astype(np.uint8))
    return folder


def double(path):
    image = nibabel.load(path)
    save_volume(path, 2 * image.get_fdata(dtype=np.float32), image.affine)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("channels")
    data = write_pet_and_ct(root / "data")
    text = superunet("train", data, "-o", root / "run", *QUICK, "--width", 8)
    return data, root / "run", text


def test_a_channel_is_resampled_to_its_place(tmp_path):
    scan = read_image(PET_AND_CT.one_case(write_pet_and_ct(tmp_path, 1)))
    assert np.array_equal(scan.values[0], hounsfield(0))
    centres = [np.argwhere(region).mean(axis=0) for region in (scan.values[1] > 4, tumour(0))]
    assert centres[0] == pytest.approx(centres[1], abs=0.3)


def test_channels_that_lie_apart_are_refused(tmp_path):
    elsewhere = nibabel.affines.from_matvec(np.eye(3), [500, 0, 0])
    save_volume(write_pet_and_ct(tmp_path, 1) / "p0/pet.nii.gz", np.ones(SIZE), elsewhere)
    with pytest.raises(InputError, match=r"pet.nii.gz: only 0% of it overlaps .*ct.nii.gz"):
        read_image(PET_AND_CT.one_case(tmp_path))


def test_the_grid_is_that_of_the_channel_that_the_labels_fit(tmp_path):
    for folder in sorted(write_pet_and_ct(tmp_path).iterdir()):
        hot = nibabel.load(folder / "pet.nii.gz").get_fdata() > 4
        save_volume(folder / "tumour.nii.gz", hot.astype(np.uint8), PET_GRID)
    spec, checked = plan_bundle(tmp_path, DataOptions())
    assert spec.channels.to_config()["label_grid"] == "pet"
    assert read_image(checked.cases[0].source).values.shape == (2, 12, 10, 8)


@pytest.mark.parametrize(
    ("name", "values", "modality", "clipped"),
    [
        ("scan", hounsfield, "CT", True),
        ("scan", lambda seed: hounsfield(seed, air=False), "CT", True),
        ("scan", lambda seed: (hounsfield(seed) + 1024).astype(np.uint16), "CT", True),
        ("scan", lambda seed: (hounsfield(seed, False) + 1024).astype(np.uint16), "CT", True),
        ("ct", lambda seed: hounsfield(seed).clip(0), "CT", True),
        ("ct", lambda seed: hounsfield(seed) / 1000, "CT", False),
        ("flair", lambda seed: hounsfield(seed) + 1024, "MRI", False),
        ("scan", lambda seed: hounsfield(seed).clip(0) * 9, "volumes of unknown modality", False),
    ],
)
def test_modality_comes_from_names_and_values(name, values, modality, clipped, tmp_path):
    for seed in range(4):
        save_volume(tmp_path / f"data/p{seed}/{name}.nii.gz", values(seed))
        save_volume(tmp_path / f"data/p{seed}/seg.nii.gz", tumour(seed).astype(np.uint8))
    spec, _ = plan_bundle(tmp_path / "data", DataOptions())
    last = spec.recipe.preprocessing[-1]
    assert spec.modality == modality
    assert (-300 < last.get("a_min", -np.inf) < 0) == clipped


def test_only_unsigned_ct_loses_its_offset():
    bone = np.random.default_rng(0).exponential(400, SIZE) + 200
    signed = hounsfield(0), hounsfield(0, air=False), np.where(tumour(0), bone, 40)
    for values in signed:
        for offset in (0, 1024):
            restored = RestoreHounsfieldd("image")({"image": values[None] + offset})["image"]
            assert restored[0].numpy() == pytest.approx(values, abs=1e-3)


def test_dense_bone_in_ct_that_is_clipped_at_zero_is_no_offset():
    values = np.where(tumour(0), 1100, hounsfield(0).clip(0))[None]
    assert np.array_equal(RestoreHounsfieldd("image")({"image": values})["image"], values)


def test_pet_in_other_units_is_relative_or_refused():
    suv = 1 + 6 * tumour(0)[None]
    relative = NormalizeChannelsd("image", ["uptake"])
    low, high = (relative({"image": suv * dose})["image"].numpy() for dose in (1, 3000))
    assert low == pytest.approx(high, abs=1e-5)
    with pytest.raises(InputError, match="takes SUV"):
        NormalizeChannelsd("image", ["suv"])({"image": suv * 3000})


@pytest.mark.slow
def test_the_plan_names_the_channels_and_the_run_stores_them(trained):
    _, run, text = trained
    assert all(words in text for words in ("CT and PET", "ct: CT, clipped", "pet: PET"))
    stored = json.loads((run / "configs/metadata.json").read_text())["network_data_format"]
    assert stored["inputs"]["image"]["channel_def"] == {"0": "ct", "1": "pet"}


@pytest.mark.slow
def test_predict_writes_a_mask_for_each_case_and_notices_any_change(trained):
    shutil.copytree(trained[0], "data")
    command = ("predict", "data", "-o", "out", "--bundle", trained[1], "--resume")
    superunet(*command)
    assert pd.read_csv("out/summary.csv")["case"].tolist() == [f"p{n}" for n in range(6)]
    assert nibabel.load("out/p0.nii.gz").shape == SIZE
    superunet("evaluate", "out", "data", "--images", "data", "-o", "scores")
    assert len(pd.read_csv("scores/scores.csv")) == 6

    double(Path("data/p2/pet.nii.gz"))
    assert "5 of 6 images are already done" in superunet(*command)
    resuming = ("train", "data", "-o", shutil.copytree(trained[1], "run"), *QUICK, "--resume")
    assert "Missing or changed: p2" in refused(*resuming, "--width", 8)
    Path("data/p3/pet.nii.gz").unlink()
    assert "p3 has no pet" in refused(*command)


@pytest.mark.slow
def test_segmenter_takes_a_folder_or_files_in_any_order(trained):
    folder, segment = trained[0] / "p1", Segmenter(trained[1])
    files = {name: folder / f"{name}.nii.gz" for name in ("pet", "ct")}
    chances = segment.probabilities(folder)
    assert chances.shape == (1, *SIZE)
    for given in (files, list(files.values())):
        assert np.array_equal(segment.probabilities(given), chances)
    assert segment.preprocessing({"image": folder})["image"].shape == (2, *SIZE)
    with pytest.raises(InputError, match="p1 has no pet"):
        segment(files["ct"])
    with pytest.raises(InputError, match="6 cases"):
        segment(trained[0])


def test_a_bundle_of_one_file_says_what_to_do_with_channels(tmp_path):
    data = write_pet_and_ct(tmp_path / "data", 3)
    assert "without --bundle" in refused("train", data, "-o", "run", "--bundle", "hippocampus")


@pytest.mark.slow
def test_pictures_with_repeated_images():
    for seed in range(6):
        image, label = case(seed)
        for folder, pixels in (("nuclei", image[..., 0]), ("actin", image[..., 1]), ("gt", label)):
            save(Path(f"data/{folder}/{seed}.png"), pixels)
    channels = ("--images", "nuclei", "--images", "actin")
    text = superunet("train", "data", "-o", "run", *channels, *QUICK, "--width", 8)
    assert "Channel actin: unknown modality, standardised" in text
    superunet("predict", "data/actin/3.png", "data/nuclei/3.png", "-o", "out", "--bundle", "run")
    assert [mask.name for mask in Path("out").glob("*.png")] == ["3.png"]


@pytest.mark.slow
def test_dicom_series_with_contours_on_one_of_them():
    heights = np.arange(SIZE[2]) * 2.0
    for seed in range(6):
        own = {"PatientID": f"P{seed}", "FrameOfReferenceUID": f"2.25.{seed + 10}"}
        stored = (hounsfield(seed).T + 1024).astype(np.uint16)
        rescale = {"RescaleIntercept": -1024, "RescaleSlope": 1}
        save_series(f"data/p{seed}/CT/image", heights, pixels=stored, **own, **rescale)
        uptake = (2000 + 9000 * tumour(seed).T[:, ::2, ::2]).astype(np.uint16)
        coarse = {"Modality": "PT", "PixelSpacing": [2, 1.6]}
        save_series(f"data/p{seed}/PET/image", heights, pixels=uptake, **own, **coarse)
        scan, mask = read_image(f"data/p{seed}/CT/image"), tumour(seed).astype(np.uint8)
        write_segments("rtstruct", Path(f"data/p{seed}/RS.dcm"), mask, scan, ["background", "GTV"])
    text = superunet("train", "data", "-o", "run", *QUICK, "--width", 8)
    assert all(words in text for words in ("GTV", "CT: CT, clipped", "PET: PET, relative"))
    superunet("predict", "data/p0", "-o", "out", "--bundle", "run", "--format", "rtstruct")
    assert nibabel.load("out/p0.nii.gz").shape == SIZE
    assert Path("out/p0.rtstruct.dcm").exists()
