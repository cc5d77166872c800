"""A bundle, loaded once: images in, masks out."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.networks import eval_mode
from torch import nn

from monai_superunet.bundle.locate import DEFAULT_BUNDLE, find_bundle
from monai_superunet.bundle.wiring import check_ready, class_names, inference_parser
from monai_superunet.errors import InputError, explain
from monai_superunet.prediction import segment
from monai_superunet.utils.processes import pick_device

ImageLike = str | Path | np.ndarray


class Segmenter:
    """Segments images with a bundle's own preprocessing, inferer and postprocessing.

    A picture is a path or an (H, W[, C]) array, and its mask is (H, W). A volume is a path or an
    (x, y, z[, C]) array, and its mask has the file's own axes. An array has no geometry, so a
    volume given as one is taken to be in RAS order at the bundle's spacing.

    Args:
        bundle: a shipped bundle's name, or a bundle's folder.
        device: by default a GPU where there is one.
        threshold: the probability from which a pixel is foreground; by default the bundle's.
        tta: average over the mirror images that the bundle was trained on, at up to 4 times
            the cost. A bundle's own config may turn it on too.

    Attributes:
        network: the trained network, in evaluation mode.
        class_names: by class number, background first.
    """

    def __init__(
        self,
        bundle: str | Path = DEFAULT_BUNDLE,
        *,
        device: str | torch.device | None = None,
        threshold: float | None = None,
        tta: bool = False,
    ) -> None:
        root = find_bundle(bundle)
        check_ready(root)
        self.device = pick_device(device)
        chosen = {} if threshold is None else {"threshold": threshold}
        config = inference_parser(
            root, device=self.device, **chosen, **{"tta": True} if tta else {}
        )
        with _plain_errors():
            self.network: nn.Module = config.get_parsed_content("network")
            self.preprocessing = config.get_parsed_content("preprocessing")
            self.inferer = config.get_parsed_content("inferer")
            self.postprocessing = config.get_parsed_content("postprocessing")
        self.class_names = class_names(root)

    def __call__(self, image: ImageLike) -> np.ndarray:
        """Each pixel's class number, as uint8."""
        mask = self._segment(image)["pred"].numpy()
        return np.ascontiguousarray(mask.T if mask.ndim == 2 else mask)

    def probabilities(self, image: ImageLike) -> np.ndarray:
        """Each foreground class's probability, along the first axis."""
        chances = self._segment(image)["probabilities"].numpy()
        return np.ascontiguousarray(chances.swapaxes(1, 2) if chances.ndim == 3 else chances)

    def _segment(self, image: ImageLike) -> dict[str, Any]:
        if not isinstance(image, str | Path | np.ndarray):
            raise InputError(f"An image is a path or a NumPy array, not a {type(image).__name__}.")
        mode = eval_mode(self.network) if self.network.training else nullcontext()
        with _plain_errors(), mode:
            case = self.preprocessing({"image": image})
            return segment(case, self.network, self.inferer, self.postprocessing, self.device)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise a user's fault as itself, without MONAI's wrappers."""
    try:
        yield
    except RuntimeError as error:
        if message := explain(error):
            raise InputError(message) from None
        raise
