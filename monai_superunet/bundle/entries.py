"""The entries that the configs of every bundle share. New bundles and migrated ones both use them.

Every name here is stored in users' bundles, so none can change within a format.
"""

from collections.abc import Sequence
from typing import Any

from monai_superunet.bundle.config import Config, component, references

FORMAT_VERSION = 2
PRETRAINED_PARAMETERS = "$@network.encoder.parameters() if @pretrained else ()"
PATCH_MODES = ["linear", "@label_mode"]
_LABEL_OPTIONS = ("classes", "background", "ignore", "subject")
_SURROUNDINGS = {
    "imports": ["$import monai_superunet.bundle.format2 as superunet"],
    "bundle_root": "$superunet.own_folder()",
    "device": "$superunet.pick_device()",
    "dataset_dir": None,
}
_INITIALIZE = ["$superunet.hide_tracebacks()"]

# What belongs to one call and not to the recipe, so a run never stores it.
TRAINING_CALL: Config = {
    **_SURROUNDINGS,
    "output_dir": None,
    "resume": False,
    "update_bundle": None,
    "teacher": None,
    "teacher_share": 0.5,
    **dict.fromkeys(_LABEL_OPTIONS),
}
INFERENCE_CALL: Config = {
    **_SURROUNDINGS,
    "output_dir": "predictions",
    "probabilities": False,
    "resume": False,
    "overwrite": False,
    "formats": [],
    "pixel_size": None,
    "ensemble": [],
}
MODEL_PARTS = ("network_def", "preprocessing", "inferer", "postprocessing")


def training_workflow() -> Config:
    """The ids that MONAI expects of `train.json`, supplied by `Training`."""
    settings = ("epochs", "minutes", "recipe_epochs", "seed", "finetune", "pretrained", "layout")
    dataset = references("preprocessing", "augmentation", "label_mode", "pool_size")
    schedule = references("steps_per_epoch", "batch_size", "anneal", "patience")
    return {
        "workflow": _entry_point("Training", TRAINING_CALL, *settings),
        "network": "$@workflow.network(@network_def)",
        "train": {
            "dataset": component(
                "$@workflow.dataset",
                data=None,
                validation_data="@validate::dataset::data",
                **references("validation_share", "test_share"),
                **dataset,
            ),
            "inferer": component(".training.MixedPrecisionInferer"),
            "handlers": [],
            "trainer": component(
                "$@workflow.trainer",
                max_epochs="$@workflow.max_epochs",
                **references("network", "loss", "optimizer"),
                inferer="@train::inferer",
                val_inferer="@inferer",
                val_postprocessing="@postprocessing",
                **schedule,
                dataset="@train::dataset",
                train_handlers="@train::handlers",
            ),
        },
        "validate": {"dataset": {"data": None}},
        "initialize": _INITIALIZE,
        "run": ["$@train::trainer.run()"],
        "training": "@run",
    }


def inference_workflow(spatial_dims: int) -> Config:
    """The ids that MONAI and MONAI Label expect of `inference.json`, supplied by `Prediction`."""
    return {
        "displayable_configs": {"result_extension": ".png" if spatial_dims == 2 else ".nii.gz"},
        "workflow": _entry_point("Prediction", INFERENCE_CALL),
        "network": "$@workflow.network(@network_def)",
        "dataset": component("Dataset", transform="@preprocessing", data="$@workflow.cases()"),
        "handlers": [],
        "evaluator": component(
            "$@workflow.evaluator",
            **references("network", "inferer", "postprocessing", "dataset"),
            val_handlers="@handlers",
        ),
        "initialize": _INITIALIZE,
        "run": ["$@workflow.run(@evaluator)"],
        "inference": "@run",
    }


def overlays() -> dict[str, Config]:
    """The files that go after `train.json` by convention. It already follows `torchrun`."""
    evaluator = component("$@workflow.evaluator", **references(*MODEL_PARTS))
    return {
        "evaluate": {
            "validate::evaluator": evaluator,
            "run": ["$@validate::evaluator.run()"],
            "evaluating": "@run",
        },
        "multi_gpu_train": {"device": _SURROUNDINGS["device"]},
    }


def on_image(target: str, **arguments: Any) -> Config:
    return component(target, keys="image", **arguments)


def reading() -> Config:
    return on_image(".transforms.ReadImaged", spatial_dims="@spatial_dims")


def to_spacing(spacing: Any = "@spacing") -> list[Config]:
    """A volume's first steps. Without `labels=None`, MONAI warns that its default will change."""
    upright = on_image("Orientationd", axcodes="RAS", labels=None)
    return [upright, on_image(".transforms.ResizeImaged", pixdim=spacing)]


def normalising(window: Sequence[float] | None, channels: Any = "@in_channels") -> list[Config]:
    """`window` is (low, high, mean, deviation), for calibrated values such as Hounsfield units."""
    matching = on_image(".transforms.MatchChannelsd", channels=channels)
    if not window:
        return [matching, on_image(".transforms.StandardizeIntensityd")]
    low, high, mean, deviation = window
    ends = {"b_min": (low - mean) / deviation, "b_max": (high - mean) / deviation}
    return [matching, on_image("ScaleIntensityRanged", a_min=low, a_max=high, **ends, clip=True)]


def to_unit_range(channels: Any = "@in_channels") -> list[Config]:
    return [normalising(None, channels)[0], on_image("ScaleIntensityd")]


def postprocessing(threshold: Any = "@threshold", *, components: bool = False) -> Config:
    to_mask = component(".transforms.LogitsToMaskd", keys="pred", threshold=threshold)
    removing = component(
        ".transforms.RemoveComponentsd", keys="pred", least_share="@least_component"
    )
    return component(".transforms.ComposeMask", transforms=[to_mask, *[removing] * components])


def _entry_point(name: str, call: Config, *settings: str) -> Config:
    given = [key for key in call if key != "imports"]
    return component(
        f"$superunet.{name}", config="$superunet.own_config()", **references(*given, *settings)
    )
