"""A training run's folder, which is a bundle of its own."""

import platform
import shlex
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import nn

from monai_superunet.authoring.spec import Config
from monai_superunet.bundle import locate, run_configs
from monai_superunet.bundle.caller import running_workflow
from monai_superunet.bundle.cards import write_card
from monai_superunet.bundle.splits import sample_notice
from monai_superunet.bundle.wiring import Folder, as_root
from monai_superunet.data.cases import PARTS, Split
from monai_superunet.errors import InputError
from monai_superunet.metrics import summarise
from monai_superunet.training.state import course_of
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once, process_count, rank
from monai_superunet.utils.storage import (
    is_free,
    lock_folder,
    read_json,
    timestamped,
    write_bytes,
    write_json,
    write_text,
)
from monai_superunet.utils.weights import load_weights

_COPIED = (
    *("LICENSE", "docs/data_license.txt", "configs/logging.conf"),
    *("configs/evaluate.json", "configs/multi_gpu_train.json"),
)
_MARK = ".superunet-run"
_LIBRARIES = ("monai_superunet", "monai", "torch", "pytorch-ignite", "numpy")


class RunFolder:
    """Where a run goes. Nothing is written until training starts.

    Args:
        source: the bundle that the run starts from.
        output_dir: a new or empty folder; by default `runs/<bundle>-<time>`.
        split: the run's cases.
        resume: go on with the run in `output_dir`, if there is one.
        start_weights: the weights that it fine-tunes, if any.
        update_bundle: end by putting the new weights into `source`, beside the old ones.
    """

    def __init__(
        self,
        source: Folder,
        output_dir: Folder | None,
        split: Split,
        *,
        resume: bool = False,
        start_weights: Path | None = None,
        update_bundle: bool = False,
    ) -> None:
        self.source = as_root(source)
        self.split = split
        self.resume = resume
        self.finetunes = start_weights is not None
        self.update_bundle = update_bundle
        self.parser = running_workflow().parser
        self.config = run_configs.train_config(self.parser, self.source, update_bundle)
        self.lock: Any = None
        self.path = decided_once(lambda: self._choose(output_dir))
        self.resumes = (self.path / "checkpoint.pt").exists()
        self.inherited = locate.seen_cases(self.source) if self.finetunes else []
        if self.path.resolve() == self.source:
            self.inherited = locate.read_split(self.source).get("inherited", [])
        self.inherited_fingerprints = {case["fingerprint"] for case in self.inherited}

    def open(self, network: nn.Module) -> None:
        decided_once(lambda: self._open(network))
        counts = ", ".join(f"{len(getattr(self.split, part))} {part}" for part in PARTS)
        name, size = self.parser.get("network_def::name", "the network"), _parameters(network)
        device = next(network.parameters()).device
        say(f"Training {name} ({size / 1e6:.2f} M parameters) on {device}. Cases: {counts}.")
        say(f"The run is in {self.path}. To watch: tensorboard --logdir {_quoted(self.path)}")

    def finish(self, trainer: Engine, network: nn.Module, tester: Evaluator) -> None:
        """Score the best weights on the test split, and complete the bundle."""
        course = course_of(trainer)
        decided_once(lambda: None)  # waits until the first process has saved them
        load_weights(network, self.path / locate.WEIGHTS)
        best = course.history[course.best_epoch - 1]
        say(f"Kept epoch {course.best_epoch}, with validation Dice {best['dice']:.4f}.")
        tester.run()
        if rank() == 0:
            scores = tester.state.metrics.get("scores")
            outcome = {
                "history": course.history,
                "best_epoch": course.best_epoch,
                "seconds": round(course.history[-1]["seconds"]),
                "test_scores": {} if scores is None else summarise(scores),
            }
            write_json(self.path / locate.RECORD, locate.read_record(self.path) | outcome)
            write_card(self.path)
            if self.update_bundle:
                self._hand_back()
        self.close()
        if self.split.sample:
            say(sample_notice(self.source))
        images = self.path / "sample" / "test" / "images" if self.split.sample else "IMAGES"
        bundle = _quoted(self.path)
        say(f"Next: superunet predict {_quoted(images)} -o predictions --bundle {bundle}")

    def close(self) -> None:
        if self.lock:
            self.lock.release()

    def _choose(self, output_dir: Folder | None) -> Path:
        if output_dir is None:
            if self.resume:
                raise InputError("To resume, give the run's folder as output_dir.")
            name = locate.read_metadata(self.source)["name"] + "-sample" * bool(self.split.sample)
            return timestamped((self.source if self.update_bundle else Path()) / "runs", name)
        path = Path(str(output_dir)).expanduser()
        check_output(path, self.resume)
        return path

    def _open(self, network: nn.Module) -> None:
        self.lock = lock_folder(self.path)
        check_output(self.path, self.resume)  # another run may have finished there meanwhile
        split = self.split.record() | {"inherited": self.inherited}
        if (self.path / "checkpoint.pt").exists():
            self._check_same_run(split)
            write_json(self.path / "configs" / "train.json", self.config)
            return
        write_text(self.path / _MARK, "This folder is a training run of monai_superunet.\n")
        for name in _COPIED:
            write_bytes(self.path / name, (self.source / name).read_bytes())
        write_json(self.path / "configs" / "train.json", self.config)
        write_json(
            self.path / "configs" / "inference.json",
            run_configs.inference_config(self.config, self.source),
        )
        write_json(self.path / locate.METADATA, run_configs.metadata(self.parser, self.source))
        write_json(self.path / locate.SPLIT, split)
        write_json(self.path / locate.RECORD, self._record(network))
        write_card(self.path)
        if self.split.sample:
            shutil.copytree(self.split.sample, self.path / "sample", dirs_exist_ok=True)
            write_text(self.path / "TRAINED_ON_A_SAMPLE.txt", sample_notice(self.source) + "\n")

    def _record(self, network: nn.Module) -> Config:
        cases = self.split.train + self.split.validation
        given = self.parser.get("dataset_dir")
        folder = Path(str(given)).resolve() if isinstance(given, str | Path | int) else None
        name = "a generated sample" if self.split.sample else (folder or cases[0].image.parent).name
        device = next(network.parameters()).device
        threads = torch.get_num_threads()
        hardware = f"{threads} CPU thread{'s' * (threads > 1)}"
        return {
            "sample": bool(self.split.sample),
            "trained_on": f"{name} ({len(cases)} cases)",
            "finetuned": self.finetunes,
            "pretrained": self.config["pretrained"],
            "parameters": _parameters(network),
            "seed": self.parser.get_parsed_content("seed"),
            "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else hardware,
            "processes": process_count(),
            "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        }

    def _check_same_run(self, split: Config) -> None:
        changed = run_configs.changes(read_json(self.path / "configs" / "train.json"), self.config)
        before = locate.read_split(self.path)
        if any(before.get(part) != split[part] for part in PARTS):
            changed.append("data")
        if changed:
            raise InputError(
                f"Cannot resume {self.path}: it was started with other {', '.join(changed)}. "
                "Repeat its first command with --resume, or choose a new folder."
            )

    def _hand_back(self) -> None:
        weights = self.source / locate.WEIGHTS
        if weights.exists():
            write_bytes(Path(f"{timestamped(weights.parent, 'model')}.pt"), weights.read_bytes())
        for name in (locate.SPLIT, locate.RECORD, locate.WEIGHTS):
            write_bytes(self.source / name, (self.path / name).read_bytes())
        write_card(self.source)


class OpenRun:
    """The handler that writes a run's folder when training starts."""

    def __init__(self, run: RunFolder, network: nn.Module) -> None:
        self.run = run
        self.network = network

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, lambda: self.run.open(self.network))


def check_output(folder: Path, resume: bool) -> None:
    """Refuse a folder that training would overwrite something in."""
    if is_free(folder) or (resume and (folder / _MARK).exists()):
        return
    if (folder / _MARK).exists():
        raise InputError(f"{folder} already holds a run. Add --resume, or choose a new folder.")
    raise InputError(f"{folder} is not empty, and is not a run. Choose a new folder.")


def _parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _quoted(path: Path | str) -> str:
    return shlex.quote(str(path))
