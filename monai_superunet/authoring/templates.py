"""A spec's `train.json`: the settings that people change, the model's parts, then the workflow."""

from monai_superunet.authoring.spec import BundleSpec
from monai_superunet.bundle import entries
from monai_superunet.bundle.config import Config, component, references
from monai_superunet.bundle.network_defs import network_def


def train_config(spec: BundleSpec) -> Config:
    return entries.TRAINING_CALL | _settings(spec) | _parts(spec) | entries.training_workflow()


def preprocessing(spec: BundleSpec, steps: list[Config]) -> Config:
    reading = entries.reading() | references(*_channels(spec))
    return component("Compose", transforms=[reading, *steps])


def inferer(**options: object) -> Config:
    return component(
        ".inferers.WindowInferer",
        roi_size="@window_size",
        mirror="@tta",
        **references("mirror_axes", "patch_size"),
        **options,
    )


def _channels(spec: BundleSpec) -> Config:
    return spec.channels.to_config() if spec.channels else {}


def _settings(spec: BundleSpec) -> Config:
    recipe = spec.recipe
    return {
        "epochs": None,
        "minutes": None,
        "seed": 0,
        "finetune": False,
        "pretrained": bool(recipe.pretrained),
        "teacher_share": recipe.teacher_share,
        "layout": spec.dataset.layout,
        "validation_share": recipe.validation_share,
        "test_share": recipe.test_share,
        "recipe": "default",
        "recipe_epochs": recipe.epochs,
        "steps_per_epoch": recipe.steps_per_epoch,
        "batch_size": recipe.batch_size,
        "patch_size": recipe.patch_size,
        "learning_rate": recipe.learning_rate,
        "anneal": True,
        "patience": max(10, recipe.epochs // 2),
        "pool_size": None,
        "label_mode": recipe.label_mode,
        **recipe.settings,
        "threshold": recipe.threshold,
        **({"least_component": None} if recipe.removes_components else {}),
        "tta": recipe.tta,
        "mirror_axes": list(recipe.mirror_axes),
        "window_size": [1280, 1280] if spec.spatial_dims == 2 else [128, 128, 128],
        "spatial_dims": spec.spatial_dims,
        **_channels(spec),
        "in_channels": spec.in_channels,
        "out_channels": spec.scheme.out_channels,
    }


def _parts(spec: BundleSpec) -> Config:
    recipe = spec.recipe
    patches = component(
        ".transforms.RandPatchd",
        keys=["image", "label"],
        mode=entries.PATCH_MODES,
        size="@patch_size",
        mirror_axes="@mirror_axes",
        **recipe.patch,
    )
    return {
        "network_def": network_def(recipe.pretrained or "super_unet", **recipe.network),
        "preprocessing": preprocessing(spec, recipe.preprocessing),
        "augmentation": [patches, *recipe.intensity],
        "inferer": inferer(),
        "postprocessing": entries.postprocessing(components=recipe.removes_components),
        "loss": component(
            ".training.SegmentationLoss",
            out_channels="@out_channels",
            over_batch=not recipe.dice_by_sample,
        ),
        "optimizer": component(
            ".training.Muon",
            params="$@network.parameters()",
            lr="@learning_rate",
            weight_decay=recipe.weight_decay,
            pretrained=entries.PRETRAINED_PARAMETERS,
        ),
    }
