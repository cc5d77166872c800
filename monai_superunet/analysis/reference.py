"""What a bundle stores about its training data, for the review flag and the measurements."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from monai_superunet.analysis.features import FeatureProbe
from monai_superunet.analysis.novelty import FeatureModel, Gaussian
from monai_superunet.analysis.volume_ranges import VolumeRanges
from monai_superunet.errors import InputError
from monai_superunet.utils.storage import write_bytes

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Reference:
    """Statistics over the cases, with no image or name among them. By default it is empty.

    Attributes:
        cases: how many it was made from.
        weights: the `weights_digest` of the network that it describes.
        uncertainty_limit: above it, a mask is flagged.
        may_be_empty: whether some labels have no foreground; None where that is unknown.
        thin: the names of the thin classes; None where that is unknown.
        probe: reads the network's features.
        features: their distribution.
        distance_limit: beyond it, an image is flagged.
        volumes: what is usual for a volume.
    """

    cases: int = 0
    weights: str = ""
    uncertainty_limit: float = 0.5
    may_be_empty: bool | None = None
    thin: Sequence[str] | None = None
    probe: FeatureProbe | None = None
    features: FeatureModel | None = field(default=None, repr=False)
    distance_limit: float = 0.0
    volumes: VolumeRanges | None = None

    def save(self, path: Path) -> None:
        """As safetensors, with all but the arrays as JSON in the header."""
        arrays = {
            f"{number}.{name}": np.ascontiguousarray(values)
            for number, layer in enumerate(self.features.layers if self.features else ())
            for name, values in layer._asdict().items()
        }
        header = {"format_version": FORMAT_VERSION} | asdict(replace(self, features=None))
        write_bytes(path, safetensors.numpy.save(arrays, {"reference": json.dumps(header)}))

    @classmethod
    def load(cls, path: Path) -> "Reference":
        try:
            with safe_open(path, "np") as file:
                header = json.loads(file.metadata()["reference"])
                if (version := header.pop("format_version")) > FORMAT_VERSION:
                    raise InputError(
                        f"{path} has format {version}, and this release reads {FORMAT_VERSION}. "
                        "Upgrade monai_superunet."
                    )
                if header["probe"]:
                    header["probe"] = probe = FeatureProbe(**header["probe"])
                    layers = [
                        Gaussian(*(file.get_tensor(f"{n}.{name}") for name in Gaussian._fields))
                        for n in range(len(probe.layers) + 1)
                    ]
                    header["features"] = FeatureModel(layers)
            if header["volumes"]:
                header["volumes"] = VolumeRanges(**header["volumes"])
            return cls(**header)
        except (SafetensorError, json.JSONDecodeError, KeyError, TypeError):
            raise InputError(
                f"{path} is cut short or damaged. Restore it, or delete it to predict without it."
            ) from None


def weights_digest(network: nn.Module) -> str:
    """The same for the same weights, on any device, and after storing them in half precision."""
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode())
        digest.update(tensor.to("cpu", torch.float16).contiguous().numpy().tobytes())
    return digest.hexdigest()[:16]
