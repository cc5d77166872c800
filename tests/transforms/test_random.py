import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, RandCoarseDropoutd, RandCropByPosNegLabeld
from scipy.ndimage import gaussian_filter

from monai_superunet import transforms
from monai_superunet.training.samples import SampleDataset, sample_loader
from tests.helpers import retina

BOTH = ["image", "label"]


def item(*size):
    label = (torch.rand(1, *size, generator=torch.Generator().manual_seed(0)) > 0.7).float()
    return {"image": label * 3, "label": label}


@pytest.mark.parametrize("size", [(40, 23), (12, 30, 9)])
def test_image_and_label_move_together(size):
    patch = transforms.RandPatchd(BOTH, [16] * len(size), prob=1, shift=0.2, bend=0.05)
    patch.set_random_state(0)
    for _ in range(10):
        cut = patch(item(*size))
        assert cut["label"].shape == (1, *[16] * len(size))
        assert torch.allclose(cut["image"], cut["label"] * 3, atol=1e-5)


@pytest.mark.parametrize("size", [(40, 31), (20, 30, 24)])
def test_a_patch_keeps_the_affine_true_and_inverts(size):
    places = MetaTensor(np.indices(size).astype(np.float32))
    patch = transforms.RandPatchd("image", [8] * len(size), prob=1, mirror_axes=[0])
    for seed in range(5):
        cut = patch.set_random_state(seed)({"image": places})["image"]
        where = cut.affine.numpy() @ [4, 3, 2 * (len(size) == 3), 1]
        assert cut[(slice(None), 4, 3, 2)[: cut.dim()]].tolist() == pytest.approx(
            where[: len(size)], abs=1e-3
        )
        back = patch.inverse({"image": cut})["image"]
        near = (slice(None), *np.rint(where[: len(size)]).astype(int))
        assert back.shape == places.shape
        assert back[near].tolist() == pytest.approx(places[near].tolist(), abs=1e-2)


def test_patches_show_a_small_class_as_often_as_a_large_one():
    label = torch.zeros(1, 300, 300)
    label[:, :150], label[:, 200:245, 200:245] = 1, 2
    patch = transforms.RandPatchd(BOTH, [1, 1], prob=0, foreground_share=1, mode="nearest")
    patch.set_random_state(0)
    centres = [patch({"image": label, "label": label})["label"].item() for _ in range(60)]
    assert 10 < centres.count(2) == 60 - centres.count(1) < 40


def test_monais_transforms_repeat_by_place_and_leave_the_prepared_case_alone():
    case, steps = item(20, 20), [RandCoarseDropoutd("image", 2, 4, fill_value=9, prob=1)]
    steps += [Compose([RandCropByPosNegLabeld(BOTH, "label", [8, 8], num_samples=3)])]
    dataset = SampleDataset([case], steps, torch.clone)
    batch = next(iter(sample_loader(dataset, 2, 1, torch.device("cpu"))))
    assert batch["image"].shape == (6, 1, 8, 8)
    assert torch.equal(dataset.__getitems__([0, 1])["image"], batch["image"])
    assert len(dataset[1]) == 3
    assert case["image"].max() == 3


def test_bending_moves_pixels_smoothly_by_about_the_share_given():
    rows = torch.arange(200.0)[None, :, None].expand(1, 200, 200)
    source = {"image": rows, "label": rows}
    bend = transforms.RandPatchd(
        BOTH, [200, 200], prob=1, degrees=0, zoom=1, bend=0.02, mirror_axes=[]
    )
    moves = (bend.set_random_state(0)(source)["image"] - rows)[0, 20:-20, 20:-20]
    assert 1 < moves.std() < 5
    assert moves.diff(dim=0).abs().max() < 0.5


def test_without_turning_a_patch_is_an_exact_crop():
    source = item(40, 23)
    cut = transforms.RandPatchd(BOTH, [8, 12], prob=0, mirror_axes=[]).set_random_state(0)(source)
    windows = source["label"][0].unfold(0, 8, 1).unfold(1, 12, 1)
    assert (windows - cut["label"][0]).abs().amax((2, 3)).min() < 1e-4


@pytest.mark.parametrize(
    "transform", [transforms.RandSpotsd("image", prob=1), transforms.RandColourd("image")]
)
def test_intensity_changes_leave_the_label_and_the_cached_image_alone(transform):
    source = item(40, 40)
    changed = transform.set_random_state(0)(source)
    assert not torch.equal(changed["image"], source["image"])
    assert torch.equal(source["image"], changed["label"] * 3)


def test_the_reflex_runs_down_the_middle_of_wide_vessels_alone():
    label = torch.zeros(1, 60, 60)
    label[:, 10:23], label[:, 45:47] = 1, 1
    reflex = transforms.RandReflexd("image", prob=1).set_random_state(0)
    across = reflex({"image": torch.zeros(3, 60, 60), "label": label})["image"][1, :, 30]
    assert across.argmax() == 16
    assert 0.9 <= across.max() <= 3
    assert across[30:].abs().max() == 0


def test_grain_keeps_each_channels_variance_and_spares_the_green_most():
    image = torch.randn(3, 96, 96, generator=torch.Generator().manual_seed(0))
    grain = transforms.RandGraind("image", prob=1).set_random_state(0)
    grainy = torch.stack([grain({"image": image})["image"] for _ in range(20)])
    assert (grainy.std((2, 3)) - 1).abs().max() < 0.1
    assert (grainy * image).mean((0, 2, 3)).argsort().tolist() == [2, 0, 1]


@pytest.mark.parametrize(("pool", "distinct"), [(5, 5), (None, 20)])
def test_a_pool_fixes_how_many_samples_there_are(pool, distinct):
    dataset = SampleDataset(
        [item(9, 9)] * 2, [transforms.RandColourd("image")], torch.clone, pool=pool
    )
    samples = [dataset[number]["image"].sum().item() for number in range(20)]
    assert len(set(samples)) == distinct
    assert dataset[3]["image"].sum().item() == samples[3]


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor, MetaTensor])
def test_enhancement_in_array_and_dictionary_forms(kind):
    image = kind(retina()[150:250, 150:280].T.astype(np.float32) / 255)
    grey = transforms.Grey()(image)
    smooth, equalised = transforms.Bilateral()(grey), transforms.Clahe()(grey)
    assert type(smooth) is type(equalised) is type(image)
    assert grey.shape == (1, 130, 100)
    assert np.abs(np.diff(smooth)).mean() < np.abs(np.diff(grey)).mean()
    assert equalised.std() > 2 * grey.std()
    for name, given, expected in [
        ("Greyd", image, grey),
        ("Bilaterald", grey, smooth),
        ("Clahed", grey, equalised),
    ]:
        assert np.array_equal(
            getattr(transforms, name)("image")({"image": given})["image"], expected
        )


def test_the_bilateral_filter_is_a_centred_gaussian_that_stops_at_edges():
    image = np.zeros((1, 15, 15), np.float32)
    image[0, 4, 4], image[0, 10:] = 0.001, 1
    smooth = transforms.Bilateral()(image)[0]
    assert np.allclose(smooth[:10], gaussian_filter(image[0, :10], 1, radius=2), atol=1e-6)
    assert np.allclose(smooth[10:], 1)
