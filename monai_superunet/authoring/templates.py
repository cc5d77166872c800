"""One template for each workflow. A config's first lines are the settings that people change."""

from monai_superunet.authoring.spec import BundleSpec, Config, component

_IMPORTS = ["$import monai_superunet.bundle.wiring as wiring"]


def network_def(name: str, **options: object) -> Config:
    shape = {key: f"@{key}" for key in ("spatial_dims", "in_channels", "out_channels")}
    return component(".networks.create_network", name=name, **shape, **options)


def preprocessing() -> Config:
    steps = [
        component(".transforms.ReadImaged", spatial_dims="@spatial_dims"),
        component(".transforms.Prepared", preparation="@preparation", spacing="@spacing"),
    ]
    return component("Compose", transforms=steps)


def train_config(spec: BundleSpec) -> Config:
    recipe = spec.recipe
    return {
        "dataset_dir": None,
        "output_dir": None,
        "epochs": None,
        "minutes": None,
        "seed": 0,
        "resume": False,
        "finetune": False,
        "pretrained": False,
        "recipe": "default",
        "recipe_epochs": recipe.epochs,
        "steps_per_epoch": recipe.steps_per_epoch,
        "batch_size": recipe.batch_size,
        "patch_size": recipe.patch_size,
        "learning_rate": recipe.learning_rate,
        "anneal": True,
        "patience": max(10, recipe.epochs // 2),
        "pool_size": None,
        "validation_share": recipe.validation_share,
        "test_share": 0.2,
        **_model(spec),
        "layout": spec.dataset.layout,
        "update_bundle": "$wiring.called_by_monai_label()",
        "start_weights": "$wiring.start_weights(@bundle_root, @finetune, @update_bundle)",
        "run_folder": component(
            ".bundle.run_folder.RunFolder",
            source="@bundle_root",
            output_dir="@output_dir",
            split="@split",
            resume="@resume",
            start_weights="@start_weights",
            update_bundle="@update_bundle",
        ),
        "split": component(
            ".bundle.splits.training_split",
            dataset_dir="@dataset_dir",
            bundle_root="@bundle_root",
            layout="@layout",
            spatial_dims="@spatial_dims",
            label_values="@label_values",
            validation_share="@validation_share",
            test_share="@test_share",
        ),
        "budget": "$wiring.budget(@epochs, @minutes, @recipe_epochs, @steps_per_epoch, @split)",
        "network": component(
            ".bundle.wiring.trainable",
            network="@network_def",
            device="@device",
            weights="@start_weights",
            pretrained="@pretrained",
            resuming="$@run_folder.resumes",
        ),
        "loss": component(
            ".training.SegmentationLoss",
            out_channels="@out_channels",
            over_batch=not recipe.whole_images,
        ),
        "optimizer": component(
            ".training.Muon",
            params="$@network.parameters()",
            lr="@learning_rate",
            weight_decay=recipe.weight_decay,
            pretrained="$wiring.pretrained_parameters(@network, @pretrained)",
        ),
        "read_label": component(".transforms.ReadLabeld", label_values="@label_values"),
        "label_preparation": component(".transforms.PrepareLabeld", classes="$len(@label_values)"),
        "augmentation": [
            component(
                ".transforms.RandPatchd",
                size="@patch_size",
                mirror_axes="@mirror_axes",
                **recipe.patch,
            ),
            *recipe.intensity,
        ],
        "train": _train(),
        "validate": _validate(),
        "scores_dir": "$@run_folder.path",
        "seen": "$@run_folder.inherited_fingerprints",
        "test": _test(),
        "initialize": ["$wiring.start(@seed)"],
        "run": [
            "$@train::trainer.run()",
            "$@run_folder.finish(@train::trainer, @network, @test::evaluator)",
        ],
        "training": "%run",
    }


def inference_config(spec: BundleSpec) -> Config:
    return {
        "dataset_dir": None,
        "output_dir": "predictions",
        "probabilities": False,
        "resume": False,
        "ensemble": [],
        **_model(spec),
        "displayable_configs": {
            "result_extension": ".png" if spec.spatial_dims == 2 else ".nii.gz"
        },
        "network": "$wiring.trained(@network_def, @bundle_root, @device, @ensemble)",
        "images": "$wiring.images_to_segment(@dataset_dir, @bundle_root)",
        "outputs": _mask_folder(
            "@output_dir",
            probabilities="@probabilities",
            resume="@resume",
            made_by="$wiring.signature(@network)",
            trained_on="$wiring.seen_fingerprints(@bundle_root, *@ensemble)",
        ),
        "dataset": component(
            "Dataset",
            data="$@outputs.plan(@images)",
            transform="@preprocessing",
        ),
        "evaluator": _evaluator("@dataset", ["@outputs"], task="Segmenting"),
        "initialize": ["$wiring.start()"],
        "run": ["$wiring.check_ready(@bundle_root, @images)", "$@evaluator.run()"],
        "inference": "%run",
    }


def evaluate_config() -> Config:
    return {
        "split": component(
            ".bundle.splits.evaluation_split",
            dataset_dir="@dataset_dir",
            bundle_root="@bundle_root",
            layout="@layout",
            spatial_dims="@spatial_dims",
            label_values="@label_values",
        ),
        "network": "$wiring.trained(@network_def, @bundle_root, @device)",
        "scores_dir": "$wiring.evaluation_folder(@output_dir, @bundle_root)",
        "seen": "$wiring.seen_fingerprints(@bundle_root)",
        "run": ["$wiring.check_ready(@bundle_root)", "$@test::evaluator.run()"],
        "evaluating": "%run",
    }


def multi_gpu_config() -> Config:
    """`train.json` already follows `torchrun`; this gives each process its own device back."""
    return {
        "device": "$wiring.pick_device()",
        "train::trainer::network": "$wiring.shared(@network)",
    }


def _model(spec: BundleSpec) -> Config:
    """What training and inference have in common."""
    recipe = spec.recipe
    return {
        **recipe.settings,
        "spacing": recipe.spacing,
        "threshold": recipe.threshold,
        "tta": recipe.tta,
        "mirror_axes": list(recipe.mirror_axes),
        "window_size": [1280, 1280] if spec.spatial_dims == 2 else [128, 128, 128],
        "spatial_dims": spec.spatial_dims,
        "in_channels": spec.in_channels,
        "out_channels": spec.out_channels,
        "label_values": list(spec.label_values),
        "network_def": network_def("super_unet", **recipe.network),
        "imports": _IMPORTS,
        "bundle_root": "$wiring.own_folder()",
        "device": "$wiring.pick_device()",
        "preparation": recipe.preparation,
        "preprocessing": preprocessing(),
        "inferer": component(
            ".inferers.WindowInferer",
            roi_size="@window_size",
            mirror="@tta",
            mirror_axes="@mirror_axes",
        ),
        "postprocessing": component(
            "Compose", transforms=[component(".transforms.Restored", threshold="@threshold")]
        ),
    }


def _train() -> Config:
    saved = {"folder": "$@run_folder.path", "network": "@network"}
    return {
        "dataset": component(
            ".training.SampleDataset",
            data="$@split.items('train')",
            prepare=_labelled("@label_preparation"),
            augment="@augmentation",
            seed="@seed",
            pool="@pool_size",
        ),
        "dataloader": component(
            ".training.sample_loader",
            dataset="@train::dataset",
            batch_size="@batch_size",
            steps="$@budget.steps",
            device="@device",
        ),
        "inferer": component(".training.MixedPrecisionInferer"),
        "handlers": [
            component(".bundle.run_folder.OpenRun", run="@run_folder", network="@network"),
            component(".training.ResumeCheckpoint", **saved),
            component(
                ".training.Schedule",
                validator="@validate::evaluator",
                learning_rate="$@learning_rate / (4 if @start_weights else 1)",
                anneal="@anneal",
                minutes="$@budget.minutes",
                patience="@patience",
                test_cases="$len(@split.test)",
                began="$wiring.began()",
            ),
            component(".training.BlendWithBest", **saved, validator="@validate::evaluator"),
            component(".training.SaveCheckpoints", **saved),
            component(
                ".training.Monitor", folder="$@run_folder.path", validator="@validate::evaluator"
            ),
        ],
        "trainer": component(
            "SupervisedTrainer",
            network="$wiring.shared(@network)",
            max_epochs="$@budget.epochs",
            device="@device",
            train_data_loader="@train::dataloader",
            non_blocking=True,
            inferer="@train::inferer",
            loss_function="@loss",
            optimizer="@optimizer",
            train_handlers="@train::handlers",
            amp="$wiring.is_gpu(@device)",
            decollate=False,
            optim_set_to_none=True,
        ),
    }


def _validate() -> Config:
    kept = component("SelectItemsd", keys=["image", "label", "frame", "source"])
    return {
        "preprocessing": _labelled(kept),
        "dataset": component(
            "CacheDataset",
            data="$@split.items('validation')",
            transform="@validate::preprocessing",
            cache_num=200,
            copy_cache=False,
            progress=False,
        ),
        "inferer": "@inferer",
        "postprocessing": "@postprocessing",
        "evaluator": _evaluator(
            "@validate::dataset",
            [
                component(
                    ".prediction.ValidationDice",
                    scheme="$wiring.scheme(@bundle_root, @label_values)",
                )
            ],
        )
        | {key: f"@validate::{key}" for key in ("inferer", "postprocessing")},
    }


def _test() -> Config:
    handlers = [
        _mask_folder("$@scores_dir / 'test'", trained_on="@seen"),
        component(
            ".prediction.ScoreCases",
            folder="@scores_dir",
            scheme="$wiring.scheme(@bundle_root, @label_values)",
            trained_on="@seen",
        ),
    ]
    return {
        "dataset": component("Dataset", data="$@split.items('test')", transform=_labelled()),
        "evaluator": _evaluator("@test::dataset", handlers, task="Scoring the test split"),
    }


def _labelled(*steps: Config | str) -> Config:
    return component("Compose", transforms=["@preprocessing", "@read_label", *steps])


def _mask_folder(folder: str, **options: str) -> Config:
    return component(
        ".prediction.MaskFolder",
        folder=folder,
        spatial_dims="@spatial_dims",
        scheme="$wiring.scheme(@bundle_root, @label_values)",
        **options,
    )


def _evaluator(dataset: str, handlers: list, **options: str) -> Config:
    return component(
        ".prediction.CaseEvaluator",
        network="@network",
        dataset=dataset,
        inferer="@inferer",
        postprocessing="@postprocessing",
        device="@device",
        handlers=handlers,
        **options,
    )
