"""The entry point of `train.json`."""

import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from monai.inferers import Inferer
from torch import nn

from monai_superunet.bundle import scoring, settings
from monai_superunet.bundle.config import Config, as_path, as_text
from monai_superunet.bundle.datasets import DataOptions
from monai_superunet.bundle.files import WEIGHTS, Bundle
from monai_superunet.bundle.prediction import reviewed
from monai_superunet.bundle.recorder import BundleRecorder
from monai_superunet.bundle.run_configs import is_from_monai_label, train_config
from monai_superunet.bundle.teaching import check_same_teacher, load_teacher
from monai_superunet.bundle.training_data import folder_data, listed_data, run_split
from monai_superunet.data.scheme import LabelOptions
from monai_superunet.errors import InputError
from monai_superunet.networks.dinov2 import DinoV2Encoder
from monai_superunet.networks.pretrained import DINOV2, load_pretrained, published_for
from monai_superunet.prediction import CaseEvaluator
from monai_superunet.prediction.pipeline import CaseReader, Item, Model, Steps
from monai_superunet.training import finetuning
from monai_superunet.training.budget import Budget, epoch_length
from monai_superunet.training.fit import check_fit
from monai_superunet.training.layout import fastest_layout
from monai_superunet.training.losses import LossAdapter
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.training.samples import PreparedCases, SampleDataset, sample_loader
from monai_superunet.training.schedule import Schedule
from monai_superunet.training.state import TrainingState
from monai_superunet.training.targets import LabelTargets
from monai_superunet.training.teacher import turns
from monai_superunet.training.trainer import RunTrainer
from monai_superunet.training.validation import validator
from monai_superunet.utils.processes import decided_once, join_processes, pick_device
from monai_superunet.utils.storage import timestamped
from monai_superunet.utils.weights import load_weights


class Training:
    """Supplies a config's network, dataset and trainer. The run that they make is a new bundle.

    Args:
        config: the text of the config, which is checked, and which the run stores.
        bundle_root: the folder of the bundle that the run starts from.
        device: to train on.
        dataset_dir: a folder or list of cases. Without it, a generated sample is used.
        output_dir: a new or empty folder; by default `runs/<bundle>-<time>`.
        resume: go on with the run in `output_dir`, if there is one.
        update_bundle: end by putting the new weights into the bundle, beside the old ones. If
            None, that is done only for a config that MONAI Label's stock app has filled in.
        classes, background, ignore, subject: as the options of `superunet train`.
        epochs, minutes, recipe_epochs: the schedule's length; the last counts without the others.
        seed: of the weights and the augmentation.
        finetune: start from the bundle's weights, or from this file in its `models` folder.
        pretrained: start the encoder from its published weights, or from those in this file.
        layout: the known dataset that the bundle is for.
        teacher: a bundle whose probabilities are learnt too, and which labels unlabelled images.
        teacher_share: its weight beside a case's own label.
        began: the monotonic time that `minutes` count from.
    """

    def __init__(
        self,
        *,
        config: Config,
        bundle_root: Any,
        device: Any,
        dataset_dir: Any,
        output_dir: Any,
        resume: bool,
        update_bundle: bool | None,
        classes: Any,
        background: Any,
        ignore: Any,
        subject: Any,
        epochs: int | None,
        minutes: float | None,
        recipe_epochs: int,
        seed: int,
        finetune: bool | str,
        pretrained: bool | str,
        layout: str | None,
        teacher: Any = None,
        teacher_share: float = 0.5,
        began: float | None = None,
    ) -> None:
        self.began = began or time.monotonic()
        self.source = Bundle.find(as_path(bundle_root))
        settings.check(config, self.source, "train")
        join_processes()
        stock_label = update_bundle is None and is_from_monai_label(config, self.source)
        self.config = config
        self.device = pick_device(device)
        self.dataset_dir = dataset_dir
        self.output_dir = None if output_dir is None else as_path(output_dir)
        self.resume = resume
        self.update_bundle = bool(update_bundle or stock_label)
        typed = [None if v is None else as_text(v) for v in (subject, classes, background, ignore)]
        self.teacher = (
            None
            if teacher is None
            else Bundle.find(as_text(teacher) if isinstance(teacher, str) else teacher)
        )
        self.teacher_share = teacher_share
        meaning = LabelOptions(*typed[1:])
        self.options = DataOptions(subject=typed[0], meaning=meaning, unlabelled=bool(teacher))
        self.minutes = minutes
        self.budget = Budget.settle(epochs, minutes, recipe_epochs, sample=dataset_dir is None)
        self.max_epochs = self.budget.epochs
        self.seed = seed
        self.finetune = finetune or stock_label
        self.pretrained = pretrained
        self.layout = layout
        torch.manual_seed(seed)

    def network(self, network_def: nn.Module) -> nn.Module:
        """`network_def` on its device, with the weights that the run starts from."""
        if self.pretrained and published_for(network_def) is DINOV2:
            cast(DinoV2Encoder, network_def.encoder).hold_early_layers()
        if self.resume and self._folder.resumes and self._folder.checkpoint.exists():
            pass  # the checkpoint has them
        elif self.finetune is True:
            load_weights(network_def, self.source.weights_file())
        elif self.finetune:
            load_weights(network_def, self.source.root / WEIGHTS.parent / as_text(self.finetune))
        elif self.pretrained:
            load_pretrained(
                network_def, None if self.pretrained is True else as_path(self.pretrained)
            )
        layout = fastest_layout(network_def, self.device)
        return network_def.to(self.device, memory_format=layout)  # type: ignore[call-overload]

    def dataset(
        self,
        data: Sequence[Item] | None,
        validation_data: Sequence[Item] | None,
        validation_share: float,
        test_share: float,
        preprocessing: Steps,
        augmentation: Sequence[Steps] | Steps,
        label_mode: str,
        pool_size: int | None,
    ) -> SampleDataset:
        """The training samples. Lists of `image` and `label` paths take `dataset_dir`'s place."""
        bundle, options = (
            Bundle(self._folder.path) if self._folder.resumes else self.source,
            self.options,
        )
        if self._folder.resumes:
            check_same_teacher(bundle, self.teacher)
        if data is None:
            finetune = bool(self.finetune)
            self.data = folder_data(
                self.dataset_dir, options, bundle, self.layout, finetune=finetune
            )
        else:
            listed, test_share = (data, validation_data or []), 0
            self.data = listed_data(*listed, options, bundle, from_viewer=self.update_bundle)
        self.split = run_split(self.data, self._folder, validation_share, test_share)
        self.reader = CaseReader(preprocessing, self.source.spatial_dims, self.data.scheme)
        teacher, scheme = None, self.data.scheme
        if self.teacher:
            teacher = load_teacher(
                self.teacher, self.source, scheme, self.teacher_share, self.device
            )
        targets = LabelTargets(self.reader, label_mode, teacher)
        labelled, taught = self.split.train, self.split.model_labelled
        cases = PreparedCases([case.as_item() for case in labelled + taught], targets.prepare)
        order = turns(len(labelled), len(taught))
        return SampleDataset(cases, augmentation, targets.for_loss, self.seed, pool_size, order)

    def trainer(
        self,
        *,
        max_epochs: int,
        network: nn.Module,
        loss: Any,
        optimizer: torch.optim.Optimizer,
        val_inferer: Inferer,
        val_postprocessing: Steps,
        steps_per_epoch: int | None,
        batch_size: int,
        anneal: bool,
        patience: int | None,
        dataset: SampleDataset,
        **options: Any,
    ) -> RunTrainer:
        """The trainer. `options`, such as `train_handlers`, go to MONAI's `SupervisedTrainer`."""
        data, split, sample = self.data, self.split, bool(self.data.sample)
        model = Model(network, self.reader, val_inferer, val_postprocessing, self.device)
        recorder = BundleRecorder(
            source=self.source,
            folder=self._folder,
            config=train_config(self.config | {"finetune": self.finetune}),
            data=data,
            split=split,
            model=model,
            fit=check_fit(network, dataset[0], data.scheme, self.device),
            seed=self.seed,
            update_bundle=self.update_bundle,
            teacher=self.teacher,
        )
        schedule = Schedule(
            validator(model, split.validation),
            TrainingState(self.began),
            rate_factor=finetuning.RATE_FACTOR if self.finetune else 1,
            anneal=anneal,
            minutes=self.budget.minutes if sample else self.minutes,
            patience=patience,
            test_cases=len(split.test),
        )
        steps = epoch_length(steps_per_epoch, len(split.train), batch_size, sample=sample)
        return RunTrainer(
            self._folder,
            recorder,
            schedule,
            network,
            # In MONAI Label, corrections must take effect, and the old weights are kept anyway.
            finetunes=bool(self.finetune) and not self.update_bundle,
            device=self.device,
            max_epochs=max_epochs,
            train_data_loader=sample_loader(dataset, batch_size, steps, self.device),
            optimizer=optimizer,
            loss_function=LossAdapter(loss, data.scheme.out_channels),
            **options,
        )

    def evaluator(
        self, network_def: nn.Module, preprocessing: Steps, inferer: Inferer, postprocessing: Steps
    ) -> CaseEvaluator:
        """Scores the bundle's own weights on `dataset_dir`, for `evaluate.json`."""
        data = None if self.dataset_dir is None else as_path(self.dataset_dir)
        checked = scoring.held_out_data(self.source, data, self.layout, self.options)
        reader = CaseReader(preprocessing, self.source.spatial_dims, checked.scheme)
        load_weights(network_def, self.source.weights_file())
        model = Model(network_def.to(self.device), reader, inferer, postprocessing, self.device)
        folder = scoring.scores_folder(self.output_dir, self.source)
        return scoring.scorer(
            reviewed(model, self.source), checked.cases, folder, self.source.seen_fingerprints
        )

    @cached_property
    def _folder(self) -> RunFolder:
        if self.output_dir is None and self.resume:
            raise InputError("To resume, give the run's folder as output_dir.")
        sample = self.dataset_dir is None and not self.update_bundle
        name = self.source.metadata["name"] + "-sample" * sample
        runs = (self.source.root if self.update_bundle else Path()) / "runs"
        return decided_once(
            lambda: RunFolder.check(self.output_dir or timestamped(runs, name), self.resume)
        )
