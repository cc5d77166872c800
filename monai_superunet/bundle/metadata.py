"""A bundle's `metadata.json`, as MONAI's bundle specification has it, and its data's terms."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_superunet import __version__
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.entries import FORMAT_VERSION
from monai_superunet.bundle.files import Bundle
from monai_superunet.networks import are_same_family

_SCHEMA = (
    "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/"
    "meta_schema_20240725.json"
)
_BEECHE = (
    "Beeche C. et al. Super U-Net: a modularized generalizable architecture. "
    "Pattern Recognition 128, 108669 (2022)."
)
_HUANG = (
    "Huang K.-W. et al. Retinal vascular image segmentation using improved UNet based on residual "
    "module. Bioengineering (2023)."
)
_OWN_TERMS = "The terms of the data that this bundle was trained on apply to its weights."


def metadata(about: Config, network: str, recipe: str, data_format: Config) -> Config:
    """`about` holds the name, task, authors and what is known of the data."""
    is_ours = are_same_family(network, "super_unet") or network.startswith("super_unet_")
    papers = [_BEECHE] * (is_ours or recipe == "beeche2022")
    papers += [_HUANG] * (network == "full_scale_res_unet" or recipe == "huang2023")
    title = "Super U-Net" if network == "super_unet" else network
    return {
        "schema": _SCHEMA,
        "format_version": FORMAT_VERSION,
        "version": "0.0.0",
        "changelog": {"0.0.0": "No weights"},
        "monai_version": "1.6.2",
        "pytorch_version": "2.11.0",
        "numpy_version": "1.26.0",
        "required_packages_version": {"monai_superunet": __version__},
        **about,
        "description": f"{about['task']}, with {title}.",
        "intended_use": "Research only. This is not a medical device.",
        "references": [*papers, *about["data_references"]],
        "network_data_format": data_format,
    }


def data_format(
    shape: Sequence[int],
    patches: bool,
    modality: str,
    channels: tuple[int, int],
    classes: Sequence[str],
    channel_names: Sequence[str] = (),
) -> Config:
    """`channels` are the network's, in and out. MONAI Label reads the classes from here."""
    colour = channels[0] == 3 and len(shape) == 2
    inputs = ["red", "green", "blue"] if colour else ["intensity"] * channels[0]
    inputs = list(channel_names) if len(channel_names) == channels[0] else inputs
    # MONAI parses the metadata too, and would run a name that starts like config code.
    names = [name.lstrip("$@%") or "class" for name in classes]
    common: Config = {
        "type": "image",
        "spatial_shape": list(shape),
        "dtype": "float32",
        "value_range": [],
    }
    common |= {"is_patch_data": patches}
    image = {"format": "magnitude", "modality": modality, "num_channels": channels[0]}
    pred = {"format": "segmentation", "modality": "n/a", "num_channels": channels[1]}
    return {
        "inputs": {"image": common | image | {"channel_def": _numbered(inputs)}},
        "outputs": {"pred": common | pred | {"channel_def": _numbered(names)}},
    }


def about_run(data: str, classes: Sequence[str], sources: Sequence[Bundle]) -> Config:
    """`sources` are the bundles whose data or weights went into the run, and whose terms hold."""
    others = [source.metadata for source in sources]
    named = [name for name in classes[1:] if not re.fullmatch(r"foreground|class_\d+", name)]
    subject = f"{', '.join(named)} in {data}" if 0 < len(named) < 6 else data
    return {
        "name": plain_name(data),
        "task": f"Segmentation of {subject}",
        "authors": "Trained with monai_superunet",
        "copyright": "Copyright (c) those who trained this bundle",
        "data_source": f"The dataset {data}.",
        "data_terms": " ".join(_each_once([_OWN_TERMS, *(o["data_terms"] for o in others)])),
        "weights_terms": " ".join(_each_once(other["weights_terms"] for other in others)),
        "data_references": _each_once(r for other in others for r in other["data_references"]),
    }


def with_version(about: Config, weights: Path, change: str) -> Config:
    """`about` with a version for these weights: the next number, and the start of their digest."""
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()[:8]
    if about["version"].endswith(f"+{digest}"):
        return about
    earlier = {key: text for key, text in about["changelog"].items() if key != "0.0.0"}
    version = f"0.{len(earlier) + 1}.0+{digest}"
    return about | {"version": version, "changelog": {version: change} | earlier}


def data_licence(about: Config) -> str:
    terms = [about["data_source"], about["data_terms"], about["weights_terms"]]
    return "\n\n".join(filter(None, [*terms, *about["data_references"]])) + "\n"


def plain_name(name: str) -> str:
    """`name` without the characters that mean something in a config or a path."""
    return re.sub(r"[^\w.-]+", "_", name).strip("_.") or "own_data"


def _each_once(texts: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for text in texts:
        # A run's terms hold its sources' too, so the longer text stands for both.
        if not any(text in other for other in kept):
            kept = [other for other in kept if other not in text] + [text]
    return list(filter(None, kept))


def _numbered(names: Sequence[str]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names)}
