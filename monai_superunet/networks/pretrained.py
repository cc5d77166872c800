"""ImageNet weights for the ResNet-18 encoder. Nothing else in the package downloads anything."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from monai_superunet.errors import InputError
from monai_superunet.networks.resnet18 import ResNet18Encoder
from monai_superunet.utils.weights import load_tensors

REPOSITORY = "timm/resnet18.a1_in1k"


def pretrained_encoder(network: nn.Module) -> ResNet18Encoder:
    encoder = getattr(network, "encoder", None)
    if not isinstance(encoder, ResNet18Encoder):
        raise InputError("--pretrained needs --network super_unet_resnet18 or --network linknet.")
    if encoder.conv1.weight.dim() != 4 or encoder.channels[0] != 64:
        raise InputError("--pretrained needs a 2-D network at its default width of 64.")
    return encoder


def load_imagenet(network: nn.Module, path: Path | None = None) -> None:
    """Fill `network`'s encoder from a ResNet-18 state dict at `path`, or else from the hub."""
    encoder = pretrained_encoder(network)
    path = path or _download()
    try:
        weights = load_file(path) if path.suffix == ".safetensors" else load_tensors(path)
        weights = {name: tensor for name, tensor in weights.items() if not name.startswith("fc.")}
        weights["conv1.weight"] = _for_channels(weights["conv1.weight"], encoder.conv1.in_channels)
        encoder.load_state_dict(weights)
    except (KeyError, RuntimeError, SafetensorError, FileNotFoundError):
        raise InputError(f"{path} is not a file of ResNet-18 weights.") from None


def _download() -> Path:
    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors"))
    except Exception as error:  # the hub's client has several families of errors
        raise InputError(
            f"Cannot download {REPOSITORY} from huggingface.co ({type(error).__name__}). Fetch its "
            "model.safetensors elsewhere, and pass --set pretrained=PATH."
        ) from None


def _for_channels(kernel: torch.Tensor, channels: int) -> torch.Tensor:
    """The first kernel for other than three channels, with the same response to grey."""
    if channels == 3:
        return kernel
    return kernel.sum(dim=1, keepdim=True).repeat(1, channels, 1, 1) / channels
