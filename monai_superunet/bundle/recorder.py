"""Stores a training run as a bundle of its own."""

import platform
import shlex
import shutil
from dataclasses import dataclass
from importlib.metadata import version

import pandas as pd
import torch

from monai_superunet.bundle import entries, files, metadata, run_configs
from monai_superunet.bundle.cards import write_card, write_texts
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.datasets import CheckedData, public_sources, sample_notice
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import local_module, network_name
from monai_superunet.bundle.prediction import reviewed
from monai_superunet.bundle.scoring import scorer
from monai_superunet.bundle.teaching import teacher_record
from monai_superunet.bundle.upgrade import upgrade
from monai_superunet.data.cases import PARTS, Split
from monai_superunet.errors import InputError
from monai_superunet.metrics import caveats, summarise, summarise_classes
from monai_superunet.prediction.calibration import make_reference
from monai_superunet.prediction.pipeline import Model
from monai_superunet.reports.training import write_training_report
from monai_superunet.training.components import describe_shares, least_shares_for
from monai_superunet.training.finetuning import describe_finetuning
from monai_superunet.training.fit import Fit
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.training.state import TrainingState
from monai_superunet.transforms import RemoveComponentsd
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once, process_count
from monai_superunet.utils.storage import timestamped, write_bytes, write_json, write_text

_LIBRARIES = ("monai_superunet", "monai", "torch", "pytorch-ignite", "numpy")


@dataclass(kw_only=True)
class BundleRecorder:
    """Writes a run's configs, card, record and scores.

    Attributes:
        source: the bundle that the run starts from.
        config: as the run stores it.
        update_bundle: end by putting the new weights into `source`, beside the old ones.
    """

    source: Bundle
    folder: RunFolder
    config: Config
    data: CheckedData
    split: Split
    model: Model
    fit: Fit
    seed: int
    update_bundle: bool
    teacher: Bundle | None = None

    def __post_init__(self) -> None:
        self.run = Bundle(self.folder.path)
        self.network = network_name(self.config["network_def"])
        self.parameters = sum(parameter.numel() for parameter in self.model.network.parameters())
        steps = getattr(self.model.postprocessing, "transforms", ())
        remover = next((step for step in steps if isinstance(step, RemoveComponentsd)), None)
        # What was chosen for the source's weights is chosen again for these.
        unsettled = (None, self.source.record.get("least_component"))
        self.remover = remover if self.config.get("least_component", 0) in unsettled else None
        if self.remover:
            self.remover.least_share = None

    @property
    def _forebears(self) -> list[Bundle]:
        """The bundles whose weights shape this run's."""
        return [self.source] * self.config["finetune"] + ([self.teacher] if self.teacher else [])

    def begin(self) -> None:
        run, inherited = self.run, [case for other in self._forebears for case in other.seen_cases]
        self._write_configs(self.config)
        for name, config in entries.overlays().items():
            run.write_config(name, config)
        run.write_scheme(self.data.scheme)
        write_json(run.root / files.SPLIT, self.split.record() | {"inherited": inherited})
        write_json(run.root / files.RECORD, self._record())
        if module := local_module(self.config["network_def"]):
            write_bytes(run.root / module.name, module.read_bytes())
        if self.data.sample:
            shutil.copytree(self.data.sample, run.root / "sample", dirs_exist_ok=True)
            write_text(run.root / "TRAINED_ON_A_SAMPLE.txt", sample_notice(self.source) + "\n")
        about = self._metadata()
        write_texts(run, about)
        run.write_config("metadata", about)
        write_card(run)

    def go_on(self) -> None:
        if changed := run_configs.changes(self.run.config("train"), self.config):
            raise InputError(
                f"Cannot resume {self.run.root}: it was started with other {', '.join(changed)}. "
                "Repeat its first command with --resume, or choose a new folder."
            )
        upgrade(self.run)
        self.run.write_config("train", self.config)

    def announce(self) -> None:
        counts = ", ".join(f"{len(getattr(self.split, part))} {part}" for part in PARTS)
        if taught := len(self.split.model_labelled):
            counts += f", and {taught} model-labelled by the teacher"
        size = f"{self.parameters / 1e6:.2f} M parameters"
        say(f"Training {self.network} ({size}) on {self.model.device}. Cases: {counts}.")
        path = self.run.root
        say(f"The run is in {path}. To watch: tensorboard --logdir {shlex.quote(str(path))}")

    def finish(self, state: TrainingState) -> None:
        best = state.history[state.best_epoch - 1]
        say(f"Kept epoch {state.best_epoch}, with validation Dice {best['dice']:.4f}.")
        if state.finetuning:
            say(describe_finetuning(state.finetuning))
        inherited = {case["fingerprint"] for case in self.run.split.get("inherited", [])}
        try:
            if self.remover:
                self.remover.least_share = decided_once(self._store_components)
            decided_once(lambda: self._store_training(state))
            model = reviewed(self.model, self.run)
            cases = self.split.validation if self._scores_validation else self.split.test
            tester = scorer(model, cases, self.run.root, inherited, self._scores_validation)
            tester.run()
        except InputError as error:
            raise InputError(
                f"{error}\nThe trained weights are safe in {self.run.root}. Put these files right, "
                "and add --resume to complete the run."
            ) from None
        decided_once(lambda: self._store_scores(tester.state.metrics.get("scores")))
        if self.data.sample:
            say(sample_notice(self.source))
        images = self.run.root / "sample" / "test" / "images" if self.data.sample else "IMAGES"
        quoted = [shlex.quote(str(path)) for path in (images, self.run.root)]
        say("Next: superunet predict {} -o predictions --bundle {}".format(*quoted))

    @property
    def _scores_validation(self) -> bool:
        """A run that draws no test part reports on its validation cases, and says so."""
        return self.config["test_share"] == 0 and not self.split.test and not self.update_bundle

    def _store_components(self) -> list[float]:
        shares = least_shares_for(self.model, self.split)
        self._write_configs(self.config | {"least_component": shares})
        if rules := describe_shares(shares, self.data.scheme.names[1:]):
            say(rules)
        self.run.update_record({"least_component": shares, "components": rules})
        return shares

    def _write_configs(self, train: Config) -> None:
        self.run.write_config("train", train)
        self.run.write_config("inference", run_configs.inference_config(train))

    def _store_training(self, state: TrainingState) -> None:
        run, last = self.run, state.history[-1]
        course: Config = {"history": state.history, "best_epoch": state.best_epoch}
        course |= {"finetuning": describe_finetuning(state.finetuning)} if state.finetuning else {}
        course |= {"scored_part": "validation"} if self._scores_validation else {}
        scores: Config = {"test_scores": {}, "class_scores": {}, "caveats": []}
        run.update_record(course | {"seconds": round(last["seconds"])} | scores)
        change = f"Trained on {run.record['trained_on']} for {last['step']} steps"
        run.write_config(
            "metadata", metadata.with_version(run.metadata, run.weights_file(), change)
        )
        write_card(run)
        make_reference(self.model, self.split, last["seconds"]).save(run.root / files.REFERENCE)

    def _store_scores(self, scores: pd.DataFrame | None) -> None:
        if scores is not None:
            summary = {"test_scores": summarise(scores), "class_scores": summarise_classes(scores)}
            self.run.update_record(summary | {"caveats": caveats(scores)})
            write_card(self.run)
        page = write_training_report(self.run.root, self.run.record, scores, self.data.scheme)
        say(f"Open the report: {page}")
        if self.update_bundle:
            self._hand_back()

    def _metadata(self) -> Config:
        data, source, finetunes = self.data, self.source.metadata, self.config["finetune"]
        seen = self.split.train + self.split.validation + self.split.model_labelled
        public = [] if data.sample else public_sources(seen)
        about = metadata.about_run(data.name, data.scheme.names, public + self._forebears)
        if data.sample:
            about["data_source"] = source["data_source"]
        if finetunes:
            about |= {key: source[key] for key in ("version", "changelog")}
        image = source["network_data_format"]["inputs"]["image"]
        # A shipped bundle's modality says nothing of other data that borrows its recipe.
        known = finetunes or self.source in public or not self.source.is_shipped
        shape = metadata.data_format(
            self.fit.patch_size,
            image["is_patch_data"],
            image["modality"] if known else "n/a",
            (self.fit.in_channels, self.fit.out_channels),
            data.scheme.names,
            list(self.config.get("channels") or ()),
        )
        return metadata.metadata(about, self.network, self.config["recipe"], shape)

    def _record(self) -> Config:
        device, threads = self.model.device, torch.get_num_threads()
        seen = len(self.split.train + self.split.validation)
        hardware = f"{threads} CPU thread{'s' * (threads > 1)}"
        return {
            "sample": bool(self.data.sample),
            "trained_on": f"{self.data.name} ({seen} cases)",
            "finetuned": self.config["finetune"],
            "pretrained": self.config["pretrained"],
            **teacher_record(self.teacher),
            "parameters": self.parameters,
            "seed": self.seed,
            "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else hardware,
            "processes": process_count(),
            "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        }

    def _hand_back(self) -> None:
        source, weights = self.source, self.source.root / files.WEIGHTS
        if source.has_weights:
            kept = timestamped(weights.parent, "model")
            write_bytes(kept.with_name(f"{kept.name}.pt"), weights.read_bytes())
        upgrade(source)
        for name in (files.SPLIT, files.RECORD, files.DATA_LICENCE, files.REFERENCE, files.WEIGHTS):
            write_bytes(source.root / name, (self.run.root / name).read_bytes())
        if "least_component" in self.config:  # it was chosen for these weights
            chosen = {"least_component": self.run.config("train")["least_component"]}
            for config in ("train", "inference"):
                source.write_config(config, source.config(config) | chosen)
        source.write_config("metadata", self.run.metadata | {"name": source.metadata["name"]})
        write_card(source)
