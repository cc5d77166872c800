"""An eye is found, and looks the same to the network, whatever surrounds it."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.data import retina as whole_retina

from monai_superunet import transforms
from tests.helpers import overlap

EYE = np.array(Image.fromarray(whole_retina()).resize((600, 600)))
LIT = np.hypot(*(np.indices((600, 600)) - 299.5))[..., None] < 294


def padded(pixels, margin, value=0):
    return np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), constant_values=value)


def in_a_room(seed):
    colours = np.random.default_rng(seed).integers(30, 220, (5, 5, 3), np.uint8)
    room = np.array(Image.fromarray(colours).resize((1100, 1100), Image.Resampling.BICUBIC))
    np.copyto(room[250:-250, 250:-250], EYE, where=LIT)
    return room


SURROUNDS = {
    "a white margin": padded(EYE, 15, 255),
    "a white page": padded(np.where(LIT, EYE, 255), 200, 255),
    "hazy film": padded(np.where(LIT, EYE * 0.35 + (120, 65, 15), (14, 30, 16)).astype("u1"), 40),
    **{f"room {seed}": in_a_room(seed) for seed in range(3)},
}


def box_of(pixels):
    batch = torch.from_numpy(pixels.copy()).permute(2, 1, 0)[None]
    return transforms.StandardizeFundusd("image", 128).forward(batch)[1].tolist()


@pytest.mark.parametrize("name", SURROUNDS)
def test_the_eye_is_cropped_from_any_surround(name):
    margin = (len(SURROUNDS[name]) - 600) // 2
    assert box_of(SURROUNDS[name]) == pytest.approx([margin] * 2 + [margin + 600] * 2, abs=20)


def test_an_eye_that_is_off_centre_and_cut_flat_is_found():
    picture = np.pad(EYE[80:-80], ((20, 300), (500, 30), (0, 0)))
    assert box_of(picture) == pytest.approx([500, 0, 1100, 540], abs=20)


@pytest.mark.parametrize("crop", [np.s_[150:450, 150:450], np.s_[200:350, 20:170], np.s_[:1, :3]])
def test_a_picture_with_no_rim_is_used_whole_even_around_the_optic_disc(crop):
    assert box_of(EYE[crop]) == [0, 0, *EYE[crop].shape[1::-1]]


@pytest.mark.slow
@pytest.mark.parametrize("name", SURROUNDS)
def test_the_default_bundle_marks_the_same_vessels_and_no_rim(name, vessels):
    margin = (len(SURROUNDS[name]) - 600) // 2
    assert overlap(vessels(SURROUNDS[name]), np.pad(vessels(EYE), margin)) > 0.88


@pytest.mark.slow
@pytest.mark.parametrize("gain", [0.5, 2.5])
def test_the_default_bundle_marks_the_same_vessels_at_another_cameras_contrast(gain, vessels):
    batch = torch.from_numpy(EYE.copy()).permute(2, 1, 0)[None]
    image = transforms.StandardizeFundusd("image", 768).forward(batch)[0]
    with torch.no_grad():
        usual, other = (vessels.inferer(image * by, vessels.network) > 0 for by in (1, gain))
    assert overlap(usual.numpy(), other.numpy()) > 0.9


def test_a_drawn_rim_clears_the_label_where_it_hides_the_image():
    source = {"image": torch.ones(3, 96, 96), "label": torch.ones(1, 96, 96)}
    rim = transforms.RandRimd("image", prob=1, strength=0).set_random_state(0)
    for _ in range(10):
        changed = rim(source)
        assert 0.02 < (changed["label"] == 0).float().mean() < 0.6
        assert not changed["label"][0][changed["image"][0] < 0.25].any()
        assert changed["label"][0][changed["image"][0] > 0.6].all()
    assert source["label"].all()
