"""The functions that configs call, as `wiring.<name>`.

Users' trained bundles name these functions, so their names and arguments are a stored format.
"""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from monai_superunet.bundle import locate, settings
from monai_superunet.bundle.caller import called_by_monai_label, running_workflow
from monai_superunet.bundle.overrides import adopt_overrides
from monai_superunet.data.cases import Split
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError, hide_tracebacks
from monai_superunet.inferers import NetworkEnsemble
from monai_superunet.io.files import JOURNAL_NAME
from monai_superunet.networks.pretrained import load_imagenet, pretrained_encoder
from monai_superunet.training.layout import fastest_layout
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import decided_once, join_processes, pick_device, process_count
from monai_superunet.utils.storage import is_free, timestamped
from monai_superunet.utils.weights import load_weights

__all__ = ["called_by_monai_label", "pick_device"]

Folder = str | Path | int
_NO_LIMIT = 100_000


@dataclass(frozen=True)
class Budget:
    epochs: int
    minutes: float | None
    steps: int


class _Untrained(nn.Module):
    """Stands in for a network with no weights: MONAI can check the config, and nothing predicts."""

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.root = root

    def forward(self, _: torch.Tensor) -> None:
        raise locate.no_weights(self.root)


def start(seed: int | None = None) -> None:
    """Begin a workflow: check its settings, join the other processes, and seed the weights."""
    hide_tracebacks()
    workflow = running_workflow()
    vars(workflow).setdefault("began", time.monotonic())
    settings.check_for_stray_settings(workflow.parser.get(), workflow.config_root_path)
    settings.check_values(workflow.parser.get())
    adopt_overrides(workflow.parser)
    join_processes()
    pick_device(workflow.parser.get_parsed_content("device"))
    if seed is not None:
        torch.manual_seed(seed)


def began() -> float | None:
    return vars(running_workflow()).get("began")


def own_folder() -> Path:
    return running_workflow().config_root_path.resolve().parent


def budget(
    epochs: int | None, minutes: float | None, recipe_epochs: int, steps: int, split: Split
) -> Budget:
    """The schedule's length. Minutes alone set it; with epochs too, whichever ends first does."""
    if epochs is None and minutes is None:
        return (
            Budget(3, 1.0, min(steps, 60)) if split.sample else Budget(recipe_epochs, None, steps)
        )
    return Budget(epochs or _NO_LIMIT, minutes, min(steps, 60) if split.sample else steps)


def start_weights(bundle_root: Folder, finetune: bool, update_bundle: bool) -> Path | None:
    root = as_root(bundle_root)
    if finetune or (update_bundle and (root / locate.WEIGHTS).exists()):
        return locate.weights_file(root)
    return None


def trainable(
    network: nn.Module,
    device: Any,
    weights: Path | None,
    pretrained: bool | str | Path,
    resuming: bool,
) -> nn.Module:
    if weights:
        load_weights(network, weights)
    elif pretrained and not resuming:
        load_imagenet(network, None if pretrained is True else Path(str(pretrained)))
    return network.to(pick_device(device), memory_format=fastest_layout(network))  # type: ignore[call-overload]


def pretrained_parameters(network: nn.Module, pretrained: bool | str | Path) -> list[nn.Parameter]:
    return list(pretrained_encoder(network).parameters()) if pretrained else []


def trained(
    network: nn.Module, bundle_root: Folder, device: Any, others: Sequence[Folder] = ()
) -> nn.Module:
    """`network` with its bundle's weights, or its ensemble with the networks of `others`."""
    root = as_root(bundle_root)
    if not (root / locate.WEIGHTS).exists():
        return _Untrained(root)
    load_weights(network, root / locate.WEIGHTS)
    if locate.read_record(root).get("sample"):
        say(f"Warning: {root} was trained on a generated sample, and is no use on real images.")
    members = [network.to(pick_device(device))]
    for other in others:
        check_ready(locate.find_bundle(other))
        config = inference_parser(locate.find_bundle(other), device=device)
        if differences := _differences(config, inference_parser(root)):
            raise InputError(
                f"{other} and {root} differ in {differences}, so cannot be an ensemble."
            )
        members.append(config.get_parsed_content("network"))
    return (NetworkEnsemble(members) if others else network).eval()


def shared(network: nn.Module) -> nn.Module:
    """`network`, with its gradients averaged over the processes of `torchrun`."""
    return DistributedDataParallel(network) if process_count() > 1 else network


def is_gpu(device: Any) -> bool:
    return torch.device(device).type == "cuda"


def class_names(bundle_root: Folder) -> list[str]:
    outputs = locate.read_metadata(as_root(bundle_root))["network_data_format"]["outputs"]
    return list(outputs["pred"]["channel_def"].values())


def scheme(bundle_root: Folder, values: Sequence[int]) -> LabelScheme:
    return LabelScheme.from_values(class_names(bundle_root), values)


def seen_fingerprints(*bundles: Folder) -> set[str]:
    roots = [as_root(bundles[0]), *map(locate.find_bundle, bundles[1:])]
    return {case["fingerprint"] for root in roots for case in locate.seen_cases(root)}


def signature(network: nn.Module) -> str:
    """Changes whenever the weights, or a setting that shapes the masks, does."""
    config = running_workflow().parser.get()
    aside = ("dataset_dir", "output_dir", "bundle_root", "resume", "device", "ensemble", "_meta_")
    digest = hashlib.sha256(
        repr([item for item in config.items() if item[0] not in aside]).encode()
    )
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy())
    return digest.hexdigest()[:16]


def images_to_segment(dataset_dir: Any, bundle_root: Folder) -> Any:
    """`dataset_dir`, or else the sample that the bundle was trained on, or else nothing."""
    sample = as_root(bundle_root) / "sample" / "test" / "images"
    if dataset_dir is None and sample.is_dir():
        return sample
    return [] if dataset_dir in (None, "") else dataset_dir


def check_ready(bundle_root: Folder, images: Any = True) -> None:
    """Refuse to run without weights or images. Checking a config needs neither."""
    locate.weights_file(as_root(bundle_root))
    if images == []:
        raise InputError("Give the images to segment with --dataset_dir.")


def evaluation_folder(output_dir: Folder | None, bundle_root: Folder) -> Path:
    if output_dir is None:
        return decided_once(
            lambda: timestamped(Path("runs"), f"{as_root(bundle_root).name}-scores")
        )
    folder = Path(str(output_dir)).expanduser()
    earlier = (folder / "test" / JOURNAL_NAME).exists() and not (folder / locate.METADATA).exists()
    if not decided_once(lambda: earlier or is_free(folder)):
        raise InputError(f"{folder} is not empty. Choose a new output_dir for the scores.")
    return folder


def inference_parser(root: Path, **overrides: Any) -> ConfigParser:
    parser = ConfigParser()
    parser.read_config(root / "configs" / "inference.json")
    parser.update({"bundle_root": root, **overrides})
    return parser


def as_root(bundle_root: Folder) -> Path:
    root = Path(str(bundle_root)).expanduser().resolve()
    locate.read_metadata(root)
    return root


def _differences(one: ConfigParser, other: ConfigParser) -> str:
    shaping = ("preparation", "preprocessing", "working_size", "scale", "spacing", "label_values")
    return ", ".join(key for key in (*shaping, "enhance") if one.get(key) != other.get(key))
