"""MONAI Label's tasks for one bundle: segmenting an image, and training on the labels."""

import os
import tempfile
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.tasks.train.bundle import BundleTrainTask
from monailabel.utils.others.generic import device_list, name_to_device
from PIL import Image

from monai_superunet.bundle.files import WEIGHTS, Bundle
from monai_superunet.errors import InputError, unknown
from monai_superunet.io.nifti import write_nifti
from monai_superunet.io.reader import read_image
from monai_superunet.label.slices import write_slices
from monai_superunet.label.viewer_grid import ViewerGrid
from monai_superunet.utils.weights import load_weights
from monai_superunet.workflows.segmenter import Segmenter

# MONAI Label's own default of 50 is half an hour on a laptop.
_EPOCHS = 3
_ENDINGS = {2: (".png", ".nrrd", ".nii.gz", ".nii"), 3: (".nii.gz", ".nrrd", ".nii")}


class InferenceTask(InferTask):
    """Answers with class numbers, laid out as the viewer that asks has laid out the image."""

    def __init__(self, bundle: Bundle) -> None:
        # The stock task puts the names in lower case, and Slicer then makes a second segment.
        labels = {name: number for number, name in enumerate(bundle.scheme.names) if number}
        about = bundle.metadata["description"]
        super().__init__(InferType.SEGMENTATION, labels, bundle.spatial_dims, about)
        self.bundle = bundle
        self._loaded: tuple[Any, Segmenter] | None = None

    def is_valid(self) -> bool:
        return self.bundle.has_weights

    def config(self) -> dict[str, Any]:
        return {"device": device_list(), "model_filename": _weights_names(self.bundle.root)}

    def get_path(self, validate: bool = True) -> str:
        return str(self.bundle.root / WEIGHTS)

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        endings = _ENDINGS[self.dimension]
        if (ending := request.get("result_extension") or endings[0]) not in endings:
            raise unknown("result_extension", ending, endings)
        image = Path(request["image"])
        scan, mask = read_image(image, self.dimension), self._segmenter(request)(image)
        if mask.ndim == 2:
            mask = mask.T
        handle, file = tempfile.mkstemp(ending)  # MONAI Label removes it once it is sent
        os.close(handle)
        if ending == ".png":
            Image.fromarray(mask.T).save(file)
        elif scan.frames and "restore_label_idx" in request:  # only OHIF sends this
            write_slices(Path(file), mask, scan)
        elif ending == ".nii.gz" and scan.nifti_header is not None and mask.ndim == 3:
            write_nifti(Path(file), mask, scan)  # with both its qform and its sform
        else:
            compress = bool(request.get("result_compress", True))
            ViewerGrid.of(image, scan).write(Path(file), mask[None], compress=compress)
        return file, {"label_names": self.labels}

    def _segmenter(self, request: dict[str, Any]) -> Segmenter:
        self.bundle.weights_file()
        name = _chosen(request.get("model_filename")) or WEIGHTS.name
        if name not in (names := _weights_names(self.bundle.root)):
            raise unknown("model_filename", name, names)
        weights = self.bundle.root / WEIGHTS.parent / name
        device = name_to_device(_chosen(request.get("device")) or "cuda")
        wanted = weights, weights.stat().st_mtime_ns, device
        if not self._loaded or self._loaded[0] != wanted:
            segmenter = Segmenter(self.bundle.root, device=device)
            load_weights(segmenter.network, weights)
            self._loaded = wanted, segmenter
        return self._loaded[1]


class TrainingTask(BundleTrainTask):
    """Runs the bundle's `train.json` in one process, and puts the new weights into the bundle."""

    def config(self) -> dict[str, Any]:
        stock = super().config()
        # Slicer fails on an empty list of choices.
        offered = ("device", "pretrained", "val_split", "model_filename")
        return {"max_epochs": _EPOCHS} | {key: stock[key] for key in offered if stock[key]}

    def __call__(self, request: dict[str, Any], datastore: Any) -> Any:
        # With an empty run_id MONAI evaluates the whole config, and so trains twice. The stock
        # task reports success when its several processes fail, and a few labels need only one.
        fixed = {"run_id": "run", "multi_gpu": False, "force_multi_gpu": False}
        return super().__call__({"max_epochs": _EPOCHS} | request | fixed, datastore)

    def _fetch_datalist(self, request: dict[str, Any], datastore: Any) -> list[dict[str, Path]]:
        if not (cases := datastore.datalist()):
            raise InputError("There are no labelled images to train on. Submit a label first.")
        return [{key: Path(path) for key, path in case.items()} for case in cases]

    def _load_checkpoint(self, model_pytorch: str, pretrained: bool, train_handlers: list) -> None:
        # The bundle loads them itself. The stock handler fails on a # in the path, or on none.
        weights = Path(model_pytorch)
        self.finetune = weights.name if pretrained and weights.exists() else False

    def _update_overrides(self, overrides: dict[str, Any]) -> dict[str, Any]:
        overrides.update(finetune=self.finetune, update_bundle=True)
        return overrides


def _weights_names(root: Path) -> list[str]:
    """The present weights, and then the earlier ones."""
    return sorted((file.name for file in (root / WEIGHTS.parent).glob("*.pt")), key=len)


def _chosen(option: str | list[str] | None) -> str | None:
    """A client may send back a whole list of choices, whose first is the default."""
    return next(iter(option), None) if isinstance(option, list) else option
