"""A bundle, loaded once: images in, masks out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.networks import eval_mode
from torch import nn

from monai_superunet.analysis.measurements import measure_mask
from monai_superunet.analysis.review import Review
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import DEFAULT_BUNDLE
from monai_superunet.bundle.prediction import reviewed
from monai_superunet.errors import InputError, explain
from monai_superunet.io.channels import ChannelFiles
from monai_superunet.prediction.pipeline import CaseReader, Model
from monai_superunet.utils.processes import pick_device

ImageLike = (
    str
    | Path
    | np.ndarray
    | MetaTensor
    | Sequence[str | Path]
    | Mapping[str, str | Path]
    | ChannelFiles
)


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `Segmenter.analyse` finds in one image.

    Attributes:
        mask: each pixel's class number.
        probabilities: of each foreground class, along the first axis. For many classes over a
            large volume, each is worked out when it is indexed.
        uncertainty: from 0 to 1; higher is worse.
        review: whether a person should look at the mask.
        review_reason: why, in plain sentences; empty where there is no flag.
        measurements: a dictionary for each foreground class, with the columns of `summary.csv`.
    """

    mask: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    uncertainty: float
    review: bool
    review_reason: str
    measurements: list[dict[str, Any]]


class Segmenter:
    """Segments images with a bundle's own preprocessing, inferer and postprocessing.

    A picture is a path or an (H, W[, C]) array, and its mask is (H, W). A volume is a path or an
    (x, y, z[, C]) array, and its mask has the file's own axes. An array has no geometry, so a
    volume given as one is taken to be in RAS order at the bundle's spacing. Either may also be
    a MetaTensor from MONAI's `LoadImage`, and the mask then lies on that tensor's grid.

    Where the bundle takes a file for each channel, an image is a case's folder, a list of its
    files, or a dictionary of them by channel name.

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
        return self._as_given(self._segment(image, self._model)["pred"])

    def probabilities(self, image: ImageLike) -> np.ndarray:
        """Each foreground class's probability, along the first axis."""
        return self._as_given(self._segment(image, self._model)["probabilities"])

    def review(self, image: ImageLike) -> Review:
        """The `uncertainty`, `review` and `review_reason` of its mask, without measuring it."""
        return self._segment(image, reviewed(self._model, self.bundle))["review"]

    def analyse(
        self, image: ImageLike, *, pixel_size: float | Sequence[float] | None = None
    ) -> Analysis:
        """The mask, with all that `superunet predict` says of it.

        `pixel_size` is in millimetres: one number, or a pixel's width and height.
        """
        case = self._segment(image, reviewed(self._model, self.bundle))
        scan, mask = case["scan"], case["pred"]
        rows = measure_mask(
            mask.numpy(),
            self.class_names,
            scan=scan,
            image=scan,
            pixel_size=pixel_size,
            thin=case["thin"],
        )
        chances = case["probabilities"]
        arrays = (
            self._as_given(mask),
            chances if self.spatial_dims == 3 else self._as_given(chances),
        )
        return Analysis(*arrays, measurements=rows, **asdict(case["review"]))

    @property
    def _model(self) -> Model:
        """Built for each call, since a user may replace any of the parts."""
        read = CaseReader(self.preprocessing, self.spatial_dims, self.scheme)
        return Model(self.network, read, self.inferer, self.postprocessing, self.device)

    def _as_given(self, values: Any) -> np.ndarray:
        array = np.asarray(values)
        turned = torch.from_numpy(array).mT if self.spatial_dims == 2 else torch.from_numpy(array)
        return turned.contiguous().numpy()  # torch transposes faster than NumPy

    def _segment(self, image: ImageLike, model: Model) -> dict[str, Any]:
        mode = eval_mode(self.network) if self.network.training else nullcontext()
        with _plain_errors(), mode:
            return model.segment(model.read({"image": image}))


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Raise a user's fault as itself, without MONAI's wrappers."""
    try:
        yield
    except RuntimeError as error:
        if message := explain(error):
            raise InputError(message) from None
        raise
