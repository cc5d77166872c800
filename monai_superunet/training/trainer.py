"""The trainer of every bundle: MONAI's, with the handlers that make a run."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from ignite.engine import Events
from monai.engines import Evaluator, SupervisedTrainer
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from monai_superunet.training.blending import BlendWithBest
from monai_superunet.training.checkpoints import Checkpoints
from monai_superunet.training.finetuning import FineTuning
from monai_superunet.training.graphs import GraphedStep, can_record
from monai_superunet.training.monitor import Monitor
from monai_superunet.training.run_folder import RunFolder
from monai_superunet.training.schedule import Schedule
from monai_superunet.training.state import TrainingState
from monai_superunet.utils.precision import has_bfloat16
from monai_superunet.utils.processes import decided_once, process_count
from monai_superunet.utils.storage import lock_folder
from monai_superunet.utils.weights import copied_weights, save_tensors


class RunRecorder(Protocol):
    """What stores a run as a bundle."""

    def begin(self) -> None:
        """Store a new run's settings."""

    def go_on(self) -> None:
        """Refuse to resume with other settings than the stored ones."""

    def announce(self) -> None:
        """Say what is about to be trained."""

    def finish(self, state: TrainingState) -> None:
        """Score the network, which has its best weights, and complete the bundle."""


class RunTrainer(SupervisedTrainer):
    """Holds a run's folder, begins or resumes the run, trains, and has the result recorded.

    Args:
        folder: where the run goes. Nothing is written before `run`.
        recorder: stores the run as a bundle.
        schedule: the learning rate, validation and the end. Its state is the run's.
        network: on its device.
        finetunes: whether its weights are trained already.
        train_handlers: further handlers, which run before ours.
        cuda_graph: replay the step as a CUDA graph, if all its parts and handlers are ours.
        options: for MONAI's `SupervisedTrainer`.
    """

    def __init__(
        self,
        folder: RunFolder,
        recorder: RunRecorder,
        schedule: Schedule,
        network: nn.Module,
        finetunes: bool = False,
        train_handlers: Sequence[Any] = (),
        cuda_graph: bool = False,
        **options: Any,
    ) -> None:
        shared = DistributedDataParallel(network) if process_count() > 1 else network
        device = torch.device(options["device"])
        # MONAI's mixed precision is in float16, which is for GPUs that lack bfloat16.
        usual = {"amp": device.type == "cuda" and not has_bfloat16(device)}
        usual["non_blocking"] = device.type == "cuda"
        options = usual | {"decollate": False, "optim_set_to_none": True} | options
        super().__init__(network=shared, train_handlers=train_handlers, **options)
        own_step = not (train_handlers or options.get("iteration_update"))
        if cuda_graph and own_step and can_record(self):
            self._process_function = GraphedStep(self, self._iteration)  # type: ignore[assignment]
        self.folder = folder
        self.recorder = recorder
        self.own_network = network
        self.validator: Evaluator = schedule.validator
        self.training_state = state = schedule.state
        self.checkpoints = Checkpoints(folder, network, state)
        self.monitor = Monitor(folder.path, self.validator, state)
        self.add_event_handler(Events.STARTED, self._begin_or_resume)
        self.finetuning = FineTuning(network, self.validator, state) if finetunes else None
        if self.finetuning:
            self.finetuning.attach(self)
        # At the end of an epoch each of these needs the result of the one before.
        blend = BlendWithBest(network, self.validator, state)
        for handler in (schedule, blend, self.checkpoints, self.monitor):
            handler.attach(self)

    def run(self) -> None:  # type: ignore[override]
        locks = []
        decided_once(lambda: locks.append(lock_folder(self.folder.path)))
        try:
            try:
                super().run()
            finally:
                self.monitor.close()
            self.own_network.load_state_dict(self.training_state.best_weights)
            if self.finetuning:
                self.finetuning.settle()
                decided_once(
                    lambda: save_tensors(self.folder.weights, copied_weights(self.own_network))
                )
            self.recorder.finish(self.training_state)
        finally:
            for lock in locks:
                lock.release()

    def _begin_or_resume(self) -> None:
        decided_once(self.recorder.go_on if self.folder.resumes else self._begin)
        self.recorder.announce()
        if self.folder.resumes and self.folder.checkpoint.exists():
            self.checkpoints.restore(self)

    def _begin(self) -> None:
        if RunFolder.check(self.folder.path, resume=True).resumes:
            RunFolder.check(self.folder.path, resume=False)  # another run got there first
        self.folder.claim()
        # The starting weights are kept too, so that a kill in the first epoch changes nothing.
        self.checkpoints.save(self)
        self.recorder.begin()
