"""A bundle, loaded once: images in, masks out."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.networks import eval_mode
from torch import nn

from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import DEFAULT_BUNDLE
from monai_superunet.errors import InputError, explain
from monai_superunet.prediction.pipeline import CaseReader, Model
from monai_superunet.utils.processes import pick_device

ImageLike = str | Path | np.ndarray | MetaTensor


class Segmenter:
    """Segments images with a bundle's own preprocessing, inferer and postprocessing.

    A picture is a path or an (H, W[, C]) array, and its mask is (H, W). A volume is a path or an
    (x, y, z[, C]) array, and its mask has the file's own axes. An array has no geometry, so a
    volume given as one is taken to be in RAS order at the bundle's spacing. Either may also be
    a MetaTensor from MONAI's `LoadImage`, and the mask then lies on that tensor's grid.

    Args:
        bundle: a shipped bundle's name, or a bundle's folder.
        device: by default a GPU where there is one.
        threshold: the probability from which a pixel is foreground; by default the bundle's.
        tta: whether to average over the mirror images that the bundle was trained on, at up to
            4 times the cost; by default as the bundle's config says.

    Attributes:
        network: the trained network, in evaluation mode.
        preprocessing: a MONAI transform from an item's `image` to the network's input.
        inferer: runs the network over a batch of those, and returns the logits.
        postprocessing: a MONAI transform from one item's logits, `pred`, to its mask.
        class_names: by class number, background first.
    """

    def __init__(
        self,
        bundle: str | Path = DEFAULT_BUNDLE,
        *,
        device: str | torch.device | None = None,
        threshold: float | None = None,
        tta: bool | None = None,
    ) -> None:
        self.bundle = Bundle.find(bundle)
        self.bundle.weights_file()
        self.device = pick_device(device)
        chosen = {"threshold": threshold, "tta": tta, "device": self.device}
        overrides = {key: value for key, value in chosen.items() if value is not None}
        config = self.bundle.parser(self.bundle.config("inference"), overrides)
        with _plain_errors():
            self.network: nn.Module = config.get_parsed_content("network")
            self.preprocessing = config.get_parsed_content("preprocessing")
            self.inferer = config.get_parsed_content("inferer")
            self.postprocessing = config.get_parsed_content("postprocessing")
        self.scheme, self.spatial_dims = self.bundle.scheme, self.bundle.spatial_dims
        self.class_names = list(self.scheme.names)

    def __call__(self, image: ImageLike) -> np.ndarray:
        """Each pixel's class number, as uint8."""
        mask = self._segment(image)["pred"].numpy()
        return np.ascontiguousarray(mask.T if mask.ndim == 2 else mask)

    def probabilities(self, image: ImageLike) -> np.ndarray:
        """Each foreground class's probability, along the first axis."""
        chances = self._segment(image)["probabilities"].numpy()
        return np.ascontiguousarray(chances.swapaxes(1, 2) if chances.ndim == 3 else chances)

    def _segment(self, image: ImageLike) -> dict[str, Any]:
        read = CaseReader(self.preprocessing, self.spatial_dims, self.scheme)
        model = Model(self.network, read, self.inferer, self.postprocessing, self.device)
        mode = eval_mode(self.network) if self.network.training else nullcontext()
        with _plain_errors(), mode:
            return model.segment(read({"image": image}))


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise a user's fault as itself, without MONAI's wrappers."""
    try:
        yield
    except RuntimeError as error:
        if message := explain(error):
            raise InputError(message) from None
        raise
