"""The MONAI Label app: its stock bundle tasks, and a choice of the least certain case."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from monailabel.config import settings
from monailabel.datastore.local import LocalDatastore
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random
from monailabel.tasks.infer.bundle import BundleInferTask
from monailabel.tasks.train.bundle import BundleTrainTask

from monai_superunet import __version__
from monai_superunet.analysis.review import Review
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import make_importable
from monai_superunet.errors import InputError
from monai_superunet.io.files import PICTURE_ENDINGS, VOLUME_ENDINGS, is_scan_name, stem
from monai_superunet.workflows.segmenter import Segmenter

# MONAI Label's own default of 50 is half an hour on a laptop.
_EPOCHS = 3
# It comes last. Asking for its mask then names the fault.
_UNREADABLE = Review(0.0, False, "The image cannot be read.")


class BundleApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundle = Bundle.find(Path(conf["bundle"]))
        self.root = self.bundle.root
        make_importable(self.bundle.config("inference")["network_def"], self.root)
        about, names = self.bundle.metadata["description"], self.bundle.scheme.names[1:]
        super().__init__(app_dir, studies, conf, "monai_superunet", about, __version__, names)

    def init_datastore(self) -> LocalDatastore:
        return _Datastore(
            self.studies,
            extensions=[f"*{ending}" for ending in PICTURE_ENDINGS + VOLUME_ENDINGS],
            auto_reload=settings.MONAI_LABEL_DATASTORE_AUTO_RELOAD,
        )

    def init_infers(self) -> dict[str, Any]:
        if not self.bundle.has_weights:
            return {}
        task = _Inference(str(self.root), self.conf, type="segmentation", load_strict=True)
        return {self.root.name: task}

    def init_trainers(self) -> dict[str, Any]:
        return {self.root.name: _Trainer(str(self.root), self.conf, load_strict=True)}

    def init_strategies(self) -> dict[str, Any]:
        return {"least_certain": LeastCertain(self.bundle), "first": First(), "random": Random()}

    def info(self) -> dict[str, Any]:
        self._notice_first_weights()
        return super().info()

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        self._notice_first_weights()
        return super().infer(request, datastore)

    def _notice_first_weights(self) -> None:
        self._infers: dict[str, Any] = self._infers or self.init_infers()


class LeastCertain(Strategy):
    """Offers flagged images first, then the most uncertain, each once before any comes again."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__("An image flagged for review, or else the most uncertain one")
        self.bundle = bundle
        self.weights_time: int | None = None
        self.reviews: dict[str, Review] = {}
        self.offered: set[str] = set()

    def __call__(self, request: dict[str, Any], datastore: Any) -> dict[str, Any] | None:
        waiting = sorted(datastore.get_unlabeled_images())
        if not waiting:
            return None
        if self.bundle.has_weights:
            self._score({name: datastore.get_image_uri(name) for name in waiting})
        if self.offered >= set(waiting):
            self.offered.clear()
        fresh = [name for name in waiting if name not in self.offered]
        chosen = max(fresh, key=lambda name: self.reviews.get(name, Review(0)).rank)
        self.offered.add(chosen)
        return {"id": chosen} | (asdict(self.reviews[chosen]) if chosen in self.reviews else {})

    def _score(self, paths: dict[str, str]) -> None:
        written = self.bundle.weights_file().stat().st_mtime_ns
        if written != self.weights_time:
            self.weights_time, self.segmenter = written, Segmenter(self.bundle.root)
            self.reviews.clear()
            self.offered.clear()
        for name in paths.keys() - self.reviews.keys():
            try:
                self.reviews[name] = self.segmenter.review(paths[name])
            except InputError:
                self.reviews[name] = _UNREADABLE


class _Inference(BundleInferTask):
    def inferer(self, data: Any = None) -> Any:
        # The stock task builds one for each request, and so would start the runtime each time.
        self._inferer: Any = getattr(self, "_inferer", None) or super().inferer(data)
        return self._inferer


class _Trainer(BundleTrainTask):
    def config(self) -> dict[str, Any]:
        return super().config() | {"max_epochs": _EPOCHS}

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        return super().__call__({"max_epochs": _EPOCHS} | request, datastore)

    def _load_checkpoint(self, model_pytorch: str, pretrained: bool, train_handlers: list) -> None:
        # The bundle loads them itself. The stock handler fails on a # in the path, or on none.
        weights = Path(model_pytorch)
        self.finetune = weights.name if pretrained and weights.exists() else False

    def _update_overrides(self, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides.update(finetune=self.finetune, update_bundle=True)
        return overrides


class _Datastore(LocalDatastore):
    """Lists every kind of file that we read, in any letter case, and keeps dots in names."""

    def _list_files(self, path: str, patterns: Any) -> dict[str, str]:
        return {file.name: file.name for file in Path(path).iterdir() if is_scan_name(file.name)}

    def _to_id(self, file: str) -> tuple[str, str]:
        name = Path(file).name
        return stem(Path(name)), name.removeprefix(stem(Path(name)))
