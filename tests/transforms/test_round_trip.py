"""From a file to the network's grid and back, with a stand-in network that echoes its input."""

import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from monai_superunet.io.masks import write_mask
from monai_superunet.transforms import (
    FundusPreparation,
    Preparation,
    Prepared,
    ReadImaged,
    Restored,
)
from tests.helpers import overlap, pixels_of, retina, save
from tests.io.test_volumes import turns


def round_trip(path, output, spacing=None, **options):
    item = ReadImaged(3 if spacing else 2)({"image": path})
    item = Prepared(Preparation(1, window=(0, 200, 100, 50), **options), spacing)(item)
    mask = Restored()(item | {"pred": item["image"]})["pred"].numpy()
    write_mask(output, mask, item["scan"], (0, 1))
    return item["image"]


@given(st.integers(1, 90), st.integers(1, 90))
def test_a_pictures_mask_lies_on_the_picture(tmp_path_factory, height, width):
    folder = tmp_path_factory.mktemp("picture")
    shape = np.zeros((height, width), np.uint8)
    shape[: height // 2 + 1, width // 3 :] = 200
    round_trip(save(folder / "a.png", shape), folder / "mask.png", size=[128, 96])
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
    seen = [
        round_trip(folder / f"{name}.nii", folder / "mask.nii.gz", spacing=(1, 1, 1))
        for name in ("upright", "turned")
    ]
    assert seen[0].shape[1:] == tuple(np.multiply(shape.shape, spacing))
    assert torch.allclose(*seen)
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
    _, box = FundusPreparation(128)(torch.tensor(np.array(framed)).permute(2, 1, 0)[None])
    assert box.tolist() == pytest.approx([203, 30, 668, 430], abs=8)
    mask = vessels(np.array(framed))
    assert not mask[:, :190].any()
    assert overlap(mask[30:-50, 200:-90], vessels(retina())) > 0.88


def test_a_photograph_with_no_surround_is_used_whole():
    crop = torch.tensor(retina()[100:300, 120:360]).permute(2, 1, 0)[None]
    assert FundusPreparation(128)(crop)[1].tolist() == [0, 0, 240, 200]
