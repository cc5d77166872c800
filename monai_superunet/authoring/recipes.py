"""The default recipes, one for each kind of task. Shipped bundles and users' plans share them."""

from dataclasses import replace

import numpy as np

from monai_superunet.authoring.spec import Recipe
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.entries import normalising, on_image, to_spacing

_LIGHT = {"width": 16, "expansion": 2, "branch_depth": 2, "shortcut_kernel": 1, "stem_stride": 2}
_FOR_VOXELS = {"smooth": True, "spacing": "@spacing"}


def _colour(**deviations: float) -> Config:
    return on_image(".transforms.RandColourd", **deviations)


def _resized(normalise: list[Config] | None, **sizing: str) -> list[Config]:
    return [on_image(".transforms.ResizeImaged", **sizing), *(normalise or normalising(None))]


def thin_structures(scale: float = 1.0, *, normalise: list[Config] | None = None) -> Recipe:
    """Patches of a 2-D picture, near its own resolution."""
    return Recipe(
        network=_LIGHT | {"levels": 3, "branch_width": 8},
        settings={"scale": scale},
        preprocessing=_resized(normalise, scale="@scale"),
        patch_size=[96, 96],
        patch={"prob": 0.7, "degrees": 180, "zoom": 1.15, "foreground_share": 0.1},
        intensity=(_colour(contrast=0.15, tint=0.1, brightness=0.1),),
        batch_size=6,
        epochs=16,
        steps_per_epoch=400,
        thin=True,
    )


def fundus(diameter: int = 704, *, brief: bool = False) -> Recipe:
    """Vessels in photographs from one camera. `brief` takes a network of two thirds the cost."""
    network = _LIGHT | {"levels": 4, "branch_width": 8}
    return replace(
        thin_structures(),
        network=network | ({"levels": 3, "branch_depth": 1} if brief else {}),
        settings={"working_size": diameter},
        preprocessing=[on_image(".transforms.StandardizeFundusd", diameter="@working_size")],
        patch={"prob": 0.9, "degrees": 180, "zoom": 1.15},
        intensity=(_colour(contrast=0.15, tint=0.1),),
        validation_share=0.1,
    )


def drive() -> Recipe:
    """DRIVE's fields of view are clean, and no gain from searching for the eye is known there."""
    preprocessing = [on_image(".transforms.NormalizeFundusd", diameter="@working_size")]
    return replace(fundus(), preprocessing=preprocessing)


def any_camera_fundus() -> Recipe:
    """Vessels in photographs from cameras and diseases that training has not seen."""
    return replace(
        fundus(768, brief=True),
        # Cameras' fields run from 30 to 60 degrees, so vessels differ that much in width.
        patch={"prob": 0.9, "degrees": 180, "zoom": 2.2, "foreground_share": 0.25},
        intensity=(
            on_image(".transforms.RandSpotsd", prob=0.3),
            on_image(".transforms.RandReflexd", prob=0.4),
            on_image(".transforms.RandBlurd", prob=0.3),
            on_image(".transforms.RandGraind", prob=0.3),
            # Once standardised, HRF's vessels have 2.5 times the contrast of CHASE_DB1's.
            _colour(contrast=0.6, tint=0.3, mixing=0.15),
            on_image(".transforms.RandRimd", prob=0.12),
        ),
        epochs=32,
        # The teacher's low threshold is for other cameras. Beside a label it only widens vessels.
        teacher_share=0,
    )


def large_structures(
    size: list[int], *, epochs: int = 30, normalise: list[Config] | None = None
) -> Recipe:
    """Whole 2-D pictures at a small working size."""
    return Recipe(
        network=_LIGHT | {"width": 24, "levels": 4, "branch_width": 16, "stem_stride": 4},
        settings={"working_size": size},
        preprocessing=_resized(normalise, spatial_size="@working_size"),
        patch_size="@working_size",
        patch={"prob": 0.8, "degrees": 180, "zoom": 1.35, "bend": 0.04, "shift": 0.1},
        intensity=(_colour(contrast=0.15, tint=0.08, mixing=0.04, brightness=0.1),),
        batch_size=8,
        weight_decay=0.15,
        epochs=epochs,
        validation_share=0.1,
        dice_by_sample=True,
    )


def on_pretrained(recipe: Recipe, network: str, cases: int) -> Recipe:
    """A `recipe` for large structures, with a network whose encoder is pretrained."""
    transformer = network == "super_unet_dinov2"
    return replace(
        recipe,
        pretrained=network,
        network={},
        batch_size=4 if transformer else 8,
        steps_per_epoch=50 if transformer else 100,
        epochs=int(np.clip(cases // 10, 10, 30)),
        weight_decay=0.05,
        # Scoring a large test part in four mirrors would take much of a run's time.
        tta=cases <= 100,
    )


def endoscopy() -> Recipe:
    """Polyps. A light network learns them slowly, so it has thin branches and more steps."""
    recipe = large_structures([160, 160], epochs=16)
    return replace(
        recipe,
        network=recipe.network | {"branch_depth": 1, "branch_width": 8, "smooth": True},
        intensity=(on_image(".transforms.RandBlurd", prob=0.1), *recipe.intensity),
        steps_per_epoch=1000,
        weight_decay=0.1,
        tta=True,
    )


def dermoscopy() -> Recipe:
    """Skin lesions. The threshold and mirroring scored best on ISIC 2017's validation set."""
    return replace(large_structures([128, 128], epochs=26), threshold=0.4, tta=True)


def volumes(
    patch_size: list[int],
    spacing: list[float],
    *,
    normalise: list[Config] | None = None,
    calibrated: bool = False,
) -> Recipe:
    """Patches of a volume in RAS at a fixed spacing. Mirroring would swap left and right organs.

    `calibrated` values, such as Hounsfield units, vary little from scanner to scanner.
    """
    fine = [axis for axis, step in enumerate(spacing) if step < 2 * min(spacing)]
    return Recipe(
        network=_LIGHT | {"levels": 3, "branch_width": 8, "branch_depth": 1} | _FOR_VOXELS,
        settings={"spacing": spacing},
        preprocessing=[*to_spacing(), *(normalise or normalising(None))],
        patch_size=patch_size,
        patch={
            "prob": 0.5,
            "degrees": 15,
            "zoom": 1.15,
            "shift": 0.06,
            "foreground_share": 0.5,
            "padding": "border",
            **({"turn_axes": fine} if len(fine) < 3 else {}),
        },
        intensity=(_colour(contrast=0.03 if calibrated else 0.15, tint=0, brightness=0.05),),
        mirror_axes=(),
        batch_size=2,
        epochs=20,
        validation_share=0.1,
        removes_components=True,
    )


def lesions(recipe: Recipe, *, cropped: bool, calibrated: bool = False) -> Recipe:
    """A volume's `recipe` for one class that keeps to no side, in more and smaller patches.

    In volumes that are `cropped` around it, there is little other anatomy to learn.
    """
    moves = {"prob": 0.8, "degrees": 45, "zoom": 1.4, "shift": 0.25, "bend": 0.04}
    return replace(
        recipe,
        patch=recipe.patch | moves | {"foreground_share": 0.9 if cropped else 0.5},
        intensity=recipe.intensity
        if calibrated
        else (_colour(contrast=0, tint=0.2, brightness=0.2),),
        mirror_axes=(0, 1, 2),
        tta=cropped,
        batch_size=6,
        weight_decay=0.15,
        # Unseen lesions come out too small more often than too large.
        threshold=0.4,
        dice_by_sample=cropped,
    )


def sarcoma() -> Recipe:
    """What the planner makes of that dataset's training cases."""
    normalise = normalising(None)[:1]
    normalise.append(on_image(".transforms.NormalizeChannelsd", methods=[[-135.0, 212.0], "suv"]))
    return lesions(volumes([32, 32, 32], [3.729] * 3, normalise=normalise), cropped=True)


def hippocampus() -> Recipe:
    """Small crops leave time for a wider network. Both sides of the brain have the same classes."""
    recipe = volumes([32, 48, 32], [1.0, 1.0, 1.0])
    return replace(
        recipe,
        network=_LIGHT | {"levels": 3, "branch_width": 8, "branch_depth": 1, "width": 32},
        removes_components=False,
        patch=recipe.patch | {"prob": 0.7, "degrees": 10, "zoom": 1.15, "bend": 0.02},
        intensity=(
            *recipe.intensity,
            on_image("RandAdjustContrastd", prob=0.3, gamma=[0.7, 1.5], retain_stats=True),
            on_image("RandGaussianNoised", prob=0.2, std=0.2),
        ),
        mirror_axes=(0,),
        tta=True,
        weight_decay=0.2,
        # Longer schedules fit the training set better, and the validation set no better.
        epochs=12,
    )
