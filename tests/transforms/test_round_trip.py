"""From a file to the network's grid and back, with a stand-in network that echoes its input."""

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from monai.data import MetaTensor
from monai.transforms import (
    Compose,
    CropForegroundd,
    Flipd,
    Invertd,
    Orientationd,
    Resized,
    ResizeWithPadOrCropd,
    Rotate90d,
    Rotated,
    Spacingd,
    SpatialPadd,
)
from PIL import Image, ImageDraw

from monai_superunet.io.masks import write_mask
from monai_superunet.io.reader import read_image
from monai_superunet.transforms import LogitsToMaskd, NormalizeFundusd, ReadImaged, ResizeImaged
from tests.helpers import overlap, pixels_of, retina, save
from tests.io.test_volumes import turns


def round_trip(path, output, *steps):
    dims = read_image(path).spatial_dims
    item = Compose([ReadImaged("image", dims), *steps])({"image": path})
    mask = LogitsToMaskd("pred")(item | {"pred": (item["image"].float() - 100) / 50})["pred"]
    write_mask(output, mask[0].numpy(), read_image(path), (0, 1))
    return item["image"]


@pytest.mark.parametrize(
    "step",
    [
        Flipd("image", 0),
        Rotate90d("image"),
        Resized("image", [45, 70]),
        CropForegroundd("image", "image", margin=3),
        SpatialPadd("image", [100, 100]),
        ResizeWithPadOrCropd("image", [70, 80]),
        Rotated("image", 0.4, padding_mode="zeros"),
        Spacingd("image", [0.7, 1.3]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_mask_finds_its_way_back_through_monais_transforms(step, tmp_path):
    shape = np.zeros((60, 90), np.uint8)
    shape[12:40, 20:44] = shape[30:46, 40:70] = 200
    round_trip(save(tmp_path / "a.png", shape), tmp_path / "mask.png", step)
    assert overlap(pixels_of("mask.png"), shape) > 0.98


def test_inverting_a_mask_keeps_its_classes():
    steps = Compose([ReadImaged("image", 2), ResizeImaged("image", [10, 10])])
    item = steps({"image": np.zeros((33, 47))})
    mask = MetaTensor(torch.arange(10.0).expand(1, 10, 10) // 5 * 2)
    back = Invertd("pred", steps, "image")(item | {"pred": mask})["pred"]
    assert (back.shape, back.unique().tolist()) == ((1, 47, 33), [0, 2])
    assert torch.allclose(back.affine, torch.eye(4, dtype=float))


@given(st.integers(1, 90), st.integers(1, 90))
@example(1, 3)
@example(7, 1)
def test_a_pictures_mask_lies_on_the_picture(tmp_path_factory, height, width):
    folder = tmp_path_factory.mktemp("picture")
    shape = np.zeros((height, width), np.uint8)
    shape[: height // 2 + 1, width // 3 :] = 200
    round_trip(save(folder / "a.png", shape), folder / "mask.png", ResizeImaged("image", [128, 96]))
    assert overlap(pixels_of(folder / "mask.png"), shape) > 0.98


@given(turns, st.tuples(*[st.sampled_from([1.0, 1.5, 4.0])] * 3))
def test_a_volume_reaches_the_network_upright_and_returns_in_its_own_geometry(
    tmp_path_factory, turn, spacing
):
    folder = tmp_path_factory.mktemp("volume")
    shape = np.zeros((8, 12, 10), np.uint8)
    shape[:4, 4:, 2:6] = 200
    upright = nibabel.Nifti1Image(shape, np.diag([*spacing, 1]))
    nibabel.save(upright, folder / "upright.nii")
    nibabel.save(upright.as_reoriented(turn), folder / "turned.nii")
    steps = Orientationd("image", "RAS", labels=None), ResizeImaged("image", pixdim=(1, 1, 1))
    seen = [
        round_trip(folder / f"{name}.nii", folder / "mask.nii.gz", *steps)
        for name in ("upright", "turned")
    ]
    assert seen[0].shape[1:] == tuple(np.multiply(shape.shape, spacing))
    assert torch.allclose(*seen)
    assert torch.allclose(seen[0].affine, seen[1].affine)
    mask, source = nibabel.load(folder / "mask.nii.gz"), nibabel.load(folder / "turned.nii")
    assert np.allclose(mask.affine, source.affine)
    assert overlap(mask.get_fdata(), source.get_fdata()) > 0.98


@pytest.mark.parametrize("surround", [0, 25, 110, 255])
def test_the_field_of_view_is_found_past_surrounds_margins_and_text(surround, vessels):
    photograph = np.where(retina().max(2, keepdims=True) < 20, np.uint8(surround), retina())
    framed = Image.fromarray(
        np.pad(photograph, ((30, 50), (200, 90), (0, 0)), constant_values=surround)
    )
    ImageDraw.Draw(framed).text((5, 5), "SMITH 12345\nOD 45°", fill=(255, 255, 0), font_size=26)
    _, box = NormalizeFundusd("image", 128).forward(
        torch.tensor(np.array(framed)).permute(2, 1, 0)[None]
    )
    assert box.tolist() == pytest.approx([203, 30, 668, 430], abs=8)
    mask = vessels(np.array(framed))
    assert not mask[:, :190].any()
    assert overlap(mask[30:-50, 200:-90], vessels(retina())) > 0.88


def test_a_photograph_with_no_surround_is_used_whole():
    crop = torch.tensor(retina()[100:300, 120:360]).permute(2, 1, 0)[None]
    assert NormalizeFundusd("image", 128).forward(crop)[1].tolist() == [0, 0, 240, 200]
