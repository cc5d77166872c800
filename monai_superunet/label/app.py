"""The MONAI Label app: one bundle's tasks, on a folder or a DICOMweb server."""

from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.datastore import DefaultLabelTag
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random

from monai_superunet import __version__
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.network_defs import make_importable
from monai_superunet.errors import unknown
from monai_superunet.label.dicomweb_datastore import DicomWebDatastore
from monai_superunet.label.folder_datastore import FolderDatastore
from monai_superunet.label.ranking import LeastCertain
from monai_superunet.label.server import is_address
from monai_superunet.label.tasks import InferenceTask, TrainingTask


class BundleApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.bundle = Bundle.find(Path(conf["bundle"]))
        self.root = self.bundle.root
        make_importable(self.bundle.config("inference")["network_def"], self.root)
        about, names = self.bundle.metadata["description"], self.bundle.scheme.names[1:]
        super().__init__(app_dir, studies, conf, "monai_superunet", about, __version__, names)

    def init_datastore(self) -> FolderDatastore:
        if is_address(self.studies):
            return DicomWebDatastore(self.studies, Path(self.app_dir), self.bundle)
        return FolderDatastore(Path(self.studies), Path(self.app_dir), self.bundle)

    def init_infers(self) -> dict[str, Any]:
        return {self.root.name: InferenceTask(self.bundle)}

    def init_trainers(self) -> dict[str, Any]:
        return {self.root.name: TrainingTask(str(self.root), self.conf, load_strict=True)}

    def init_strategies(self) -> dict[str, Any]:
        return {"least_certain": LeastCertain(self.bundle), "first": First(), "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """Segment the image's own files, where the stock app would take the viewer's copy."""
        if (model := request["model"]) not in self._infers:
            raise unknown("model", model, self._infers)
        image, datastore = request["image"], datastore or self.datastore()
        uploaded = Path(image).is_absolute() and Path(image).exists()
        source = image if uploaded else datastore.source(image)
        file, params = self._infers[model](request | {"image": source})
        label, tag = file, request.get("label_tag", DefaultLabelTag.ORIGINAL.value)
        if request.get("save_label") and not uploaded:
            label = datastore.save_label(image, file, tag, {"model": model, "params": params})
        return {"label": label, "tag": tag, "file": file, "params": params}
