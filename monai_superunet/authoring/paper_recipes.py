"""The papers' recipes, as overlays on a 2-D bundle's `train.json`, on MONAI's own transforms."""

from monai_superunet.authoring.spec import BundleSpec
from monai_superunet.authoring.templates import inferer, preprocessing
from monai_superunet.bundle.config import Config, component
from monai_superunet.bundle.entries import on_image, to_unit_range
from monai_superunet.bundle.network_defs import network_def

RECIPES = ("default", "beeche2022", "huang2023")
_BOTH = ["image", "label"]


def paper_overlays(spec: BundleSpec) -> dict[str, Config]:
    if spec.spatial_dims != 2:
        return {}
    return {"beeche2022": _beeche2022(spec), "huang2023": _huang2023(spec)}


def _beeche2022(spec: BundleSpec) -> Config:
    thin = spec.recipe.thin
    side = 48 if thin else 512
    resized = on_image(".transforms.ResizeImaged", spatial_size="@patch_size", mode="nearest")
    crop = [
        component("SpatialPadd", keys=_BOTH, spatial_size="@patch_size"),
        component("RandSpatialCropd", keys=_BOTH, roi_size="@patch_size"),
    ]
    return {
        **_constant_rate_adam("beeche2022", *spec.beeche2022),
        "patience": 15,
        "batch_size": 32 if thin else 4,
        "steps_per_epoch": 250 if thin else None,
        "patch_size": [side, side],
        "window_size": "@patch_size",
        "network_def": network_def("super_unet"),
        "preprocessing": preprocessing(spec, [*([] if thin else [resized]), *to_unit_range()]),
        "inferer": inferer(sw_batch_size=32, overlap=0.25, fixed=True),
        "label_mode": "linear" if thin else "nearest",
        "augmentation": [
            *(crop if thin else []),
            _affine(translate_range=[side // 10] * 2, scale_range=[0.1, 0.1]),
            component("RandGaussianNoised", keys="image", prob=0.2, std=0.02),
            component("RandGaussianSmoothd", keys="image", prob=0.2),
            component("RandScaleIntensityd", keys="image", prob=0.3, factors=0.2),
        ],
        "loss": component(
            ".training.SegmentationLoss",
            out_channels="@out_channels",
            cross_entropy=0,
            squared=False,
        ),
    }


def _huang2023(spec: BundleSpec) -> Config:
    switch = {"keys": "image", "_disabled_": "$not @enhance"}
    steps = [
        on_image(".transforms.ResizeImaged", spatial_size="@patch_size"),
        *to_unit_range(spec.in_channels),
        component(".transforms.Greyd", **switch),
        component(".transforms.Bilaterald", **switch),
        component(".transforms.Clahed", **switch),
        component("AdjustContrastd", gamma=1.2, **switch),
    ]
    side = 512 if spec.in_channels == 3 else 304
    return {
        **_constant_rate_adam("huang2023", 0.001, 100),
        "enhance": spec.enhance,
        "pool_size": 2000,
        "patience": None,
        "batch_size": 4,
        "steps_per_epoch": "$@pool_size // @batch_size",
        "patch_size": [side, side],
        "in_channels": f"$1 if @enhance else {spec.in_channels}",
        "network_def": network_def("full_scale_res_unet"),
        "preprocessing": preprocessing(spec, steps),
        "augmentation": [
            _affine(translate_range="$[side // 10 for side in @patch_size]", padding_mode="zeros"),
            component("RandFlipd", keys=_BOTH, prob=0.5, spatial_axis=0),
            component("RandFlipd", keys=_BOTH, prob=0.5, spatial_axis=1),
        ],
    }


def _constant_rate_adam(recipe: str, learning_rate: float, epochs: int) -> Config:
    return {
        "recipe": recipe,
        "recipe_epochs": epochs,
        "learning_rate": learning_rate,
        "anneal": False,
        "threshold": 0.5,
        "optimizer": component(
            "torch.optim.Adam", params="$@network.parameters()", lr="@learning_rate"
        ),
    }


def _affine(**ranges: object) -> Config:
    return component(
        "RandAffined",
        keys=_BOTH,
        prob=0.5,
        rotate_range=0.5,
        mode=["bilinear", "nearest"],
        **ranges,
    )
