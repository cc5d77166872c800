"""Published weights for the encoders. Nothing else in the package downloads anything."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from monai_superunet.errors import InputError
from monai_superunet.networks.dinov2 import DinoV2Encoder
from monai_superunet.networks.resnet18 import ResNet18Encoder
from monai_superunet.utils.weights import load_tensors


@dataclass(frozen=True)
class Published:
    """An encoder's weights on huggingface.co. Both are under Apache-2.0.

    Attributes:
        first_kernel: the name of the one that reads the image.
        width: the number of its filters.
    """

    title: str
    repository: str
    megabytes: int
    sha256: str
    first_kernel: str
    width: int

    def download(self) -> Path:
        """The file, from the hub's cache where it is there already."""
        from huggingface_hub import hf_hub_download

        elsewhere = "Fetch its model.safetensors elsewhere, and pass --set pretrained=PATH."
        try:
            path = Path(hf_hub_download(self.repository, "model.safetensors"))
        except Exception as error:  # the hub's client has several families of errors
            cause = f"{self.repository} from huggingface.co ({type(error).__name__})"
            raise InputError(f"Cannot download {cause}. {elsewhere}") from None
        if hashlib.sha256(path.read_bytes()).hexdigest() != self.sha256:
            raise InputError(f"{path} does not have the checksum of {self.title}. {elsewhere}")
        return path


RESNET18 = Published(
    "ResNet-18",
    "timm/resnet18.a1_in1k",
    47,
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "conv1.weight",
    64,
)
DINOV2 = Published(
    "DINOv2-small",
    "facebook/dinov2-small",
    88,
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "patches.weight",
    384,
)
_BY_ENCODER: dict[type, Published] = {ResNet18Encoder: RESNET18, DinoV2Encoder: DINOV2}


def published_for(network: nn.Module) -> Published:
    """The weights that fit `network`'s encoder."""
    published = _BY_ENCODER.get(type(getattr(network, "encoder", None)))
    if not published:
        raise InputError(
            "--pretrained needs --network super_unet_dinov2, super_unet_resnet18 or linknet."
        )
    kernel = network.get_parameter(f"encoder.{published.first_kernel}")
    if kernel.dim() != 4 or len(kernel) != published.width:
        raise InputError(
            f"--pretrained needs a 2-D network at its default width of {published.width}."
        )
    return published


def load_pretrained(network: nn.Module, path: Path | None = None) -> None:
    """Fill `network`'s encoder from a state dict at `path`, or else from the hub."""
    published, encoder = published_for(network), network.get_submodule("encoder")
    path, first = path or published.download(), published.first_kernel
    try:
        weights = load_file(path) if path.suffix == ".safetensors" else load_tensors(path)
        weights = {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}
        if isinstance(encoder, DinoV2Encoder):
            weights = encoder.own_names(weights)
        weights[first] = _for_channels(weights[first], encoder.get_parameter(first).shape[1])
        encoder.load_state_dict(weights)
    except (KeyError, RuntimeError, SafetensorError, FileNotFoundError):
        raise InputError(f"{path} is not a file of {published.title} weights.") from None


def _for_channels(kernel: torch.Tensor, channels: int) -> torch.Tensor:
    """The first kernel for other than three channels, with the same response to grey."""
    if channels == 3:
        return kernel
    return kernel.sum(dim=1, keepdim=True).repeat(1, channels, 1, 1) / channels
