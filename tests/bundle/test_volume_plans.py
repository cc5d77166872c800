"""What the planner makes of volumes, and what a run then does with it."""

from pathlib import Path

import numpy as np
import pytest
import torch

from monai_superunet import Segmenter
from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.authoring.planner import plan_bundle
from monai_superunet.bundle.datasets import DataOptions
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.layouts import find_cases
from monai_superunet.networks import create_network
from tests.helpers import QUICK, save_volume, settings, superunet


def ball(size, centre, radius, spacing=(1, 1, 1)):
    offsets = (np.indices(size).T - centre) * spacing
    return (radius > np.linalg.norm(offsets, axis=-1).T).astype(np.uint8)


def write_balls(centres, size=(40, 40, 40), radius=6, spacing=(1, 1, 1)):
    for number, centre in enumerate(centres):
        label, affine = ball(size, centre, radius, spacing), np.diag([*spacing, 1])
        image = label * 3 + np.random.default_rng(number).normal(9, 0.3, size)
        save_volume(Path(f"data/images/case{number}.nii"), image.astype(np.float32), affine)
        save_volume(Path(f"data/labels/case{number}.nii"), label, affine)
    return Path("data")


ANYWHERE = [np.add(20, [(-1) ** n * 7, (-1) ** (n // 2) * 7, n % 3 - 1]) for n in range(12)]


@pytest.mark.parametrize(
    ("centres", "axes"), [(ANYWHERE, [0, 1, 2]), ([(10, 15 + n, 20) for n in range(8)], [])]
)
def test_only_a_structure_with_no_side_of_its_own_is_mirrored(centres, axes):
    recipe = plan_bundle(write_balls(centres), DataOptions())[0].recipe
    assert list(recipe.mirror_axes) == axes


@pytest.mark.parametrize(("radius", "step"), [(4, 1), (25, 2.3)])
def test_the_spacing_follows_the_structures_width(radius, step):
    data = write_balls([(28 + n, 30, 30) for n in range(6)], (64, 64, 64), radius)
    spacing = plan_bundle(data, DataOptions())[0].recipe.settings["spacing"]
    assert spacing == pytest.approx([step] * 3, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("network", [(), ("--network", "dynunet", "--width", 2)])
def test_kernels_and_turns_follow_thick_slices(network):
    data = write_balls([(12, 14 + n, 4) for n in range(6)], (40, 40, 9), 7, (1, 1, 6))
    superunet("train", data, "-o", "run", *QUICK, *network)
    segmenter = Segmenter("run")
    convs = [layer for layer in segmenter.network.modules() if isinstance(layer, torch.nn.Conv3d)]
    assert next(conv.kernel_size for conv in convs if conv.kernel_size[0] == 3) == (3, 3, 1)
    assert segmenter.network.strides[0] == 4 * segmenter.network.strides[2]
    assert Bundle(Path("run")).config("train")["augmentation"][0]["turn_axes"] == [0, 1]
    assert segmenter(data / "images" / "case0.nii").shape == (40, 40, 9)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_smooth_head_draws_no_checkerboard(smooth):
    torch.manual_seed(0)
    network = create_network("super_unet", 3, 1, 1, levels=2, stem_stride=2, smooth=smooth).eval()
    torch.nn.init.normal_(network.decoder.head.weight)
    torch.nn.init.zeros_(network.decoder.stages[0].fuse.upsample.weight)
    middle = network(torch.ones(1, 1, 32, 32, 32))[0, 0, 14:18, 14:18, 14:18]
    assert (middle.std() < 0.01) == smooth


@pytest.mark.slow
def test_a_run_learns_to_keep_one_component_and_flags_a_large_one_that_it_drops():
    data = write_balls([(24 + n % 3, 16 + n, 20) for n in range(8)])
    for number in range(8):  # it looks like the structure, and is not labelled
        label = ball((40, 40, 40), (24 + number % 3, 16 + number, 20), 6)
        speck = ball((40, 40, 40), (6, 6 + 3 * number, 8), 4)
        save_volume(data / "images" / f"case{number}.nii", (label + speck) * np.float32(3))
    brief = settings(steps_per_epoch=25, patch_size=[16] * 3, learning_rate=0.01)
    only_the_ball = settings(augmentation__0__foreground_share=1, threshold=0.3)
    text = superunet("train", data, "-o", "run", "--epochs", 2, *brief, *only_the_ball)
    assert "keep only the largest component" in text
    assert Bundle(Path("run")).config("inference")["least_component"] == [1]
    main, other = ball((40, 40, 40), (26, 20, 20), 7), ball((40, 40, 40), (8, 20, 20), 5.5)
    result = Segmenter("run").analyse(save_volume(Path("two.nii"), (main + other) * np.float32(3)))
    assert result.mask[main > 0].mean() > 0.8
    assert not result.mask[other > 0].any()
    assert "was removed" in result.review_reason
    # A new run from that bundle decides for itself.
    superunet(
        "train", write_balls(ANYWHERE), "-o", "again", "--bundle", "run", *QUICK, "--finetune"
    )
    assert Bundle(Path("again")).config("inference")["least_component"] == [0]


@pytest.mark.parametrize(
    "names",
    [
        ("ct", "pet", "tumour"),
        ("CT_image", "PET_image", "CT_mask", "PET_mask", "MR_T1_image", "MR_T1_mask"),
    ],
)
def test_the_sarcoma_data_is_found_in_both_its_layouts(names):
    for number in range(1, 9):
        for name in names:
            save_volume(Path(f"data/STS_00{number}/{name}.nii.gz"), ball((9, 9, 9), 4, 3))
    for cases in (
        find_cases("data"),
        find_cases("data", "sarcoma", channels=SPECS["sarcoma"].channels),
    ):
        assert [case.name for case in cases if case.part == "test"] == ["STS_004", "STS_008"]
        files = [*cases[0].image_files, cases[0].label]
        assert [file.name for file in files] == [f"{name}.nii.gz" for name in names[:3]]
    alone = find_cases("data", images=f"*/{names[1]}.nii.gz", labels=f"*/{names[2]}.nii.gz")
    assert [(case.part, case.channels) for case in alone[2:4]] == [("train", None), ("test", None)]


def test_the_sarcoma_bundle_is_the_plan_for_its_data(real_data):
    assert plan_bundle(real_data / "Sarcoma", DataOptions())[0].recipe == SPECS["sarcoma"].recipe
