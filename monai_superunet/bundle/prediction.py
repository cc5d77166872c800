"""The entry point of `inference.json`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.utils import ensure_tuple
from torch import nn

from monai_superunet.analysis.review import Reviewer
from monai_superunet.bundle import entries, settings
from monai_superunet.bundle.config import Config, as_path, as_text, needed_by
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.channels import Channels
from monai_superunet.errors import InputError
from monai_superunet.inferers import NetworkEnsemble
from monai_superunet.prediction import CaseEvaluator, MaskFolder
from monai_superunet.prediction.pipeline import CaseReader, Item, Model, Steps
from monai_superunet.utils.console import say
from monai_superunet.utils.processes import join_processes, pick_device
from monai_superunet.utils.weights import load_weights


class Prediction:
    """Loads a bundle's weights, lists the images to segment, and writes their masks.

    Args:
        config: the text of the config, which is checked, and tells one set of masks from another.
        bundle_root: the bundle's folder.
        device: to run the network on.
        dataset_dir: a file or folder of images, or a list of them.
        output_dir: where the masks go.
        ensemble: further bundles, whose logits are averaged with this one's.
        outputs: the options of `MaskFolder`, such as `resume`.
    """

    def __init__(
        self,
        *,
        config: Config,
        bundle_root: Any,
        device: Any,
        dataset_dir: Any,
        output_dir: Any,
        ensemble: Sequence[Any] = (),
        **outputs: Any,
    ) -> None:
        self.bundle = Bundle.find(as_path(bundle_root))
        settings.check(config, self.bundle, "inference")
        self.config = config
        self.device = pick_device(device)
        self.others = [Bundle.find(as_text(b) if isinstance(b, str) else b) for b in ensemble]
        self.output_dir = as_path(output_dir)
        self.options = outputs
        sample = self.bundle.root / "sample" / "test" / "images"
        given = dataset_dir if isinstance(dataset_dir, list | tuple) else [dataset_dir]
        self.inputs = [as_path(one) for one in given if one not in (None, "")]
        if dataset_dir is None and sample.is_dir():
            self.inputs = [sample]

    def network(self, network_def: nn.Module) -> nn.Module:
        """`network_def` with the bundle's weights, in an ensemble with any others."""
        members = [trained(network_def, self.bundle, self.device)]
        for other in self.others:
            other.weights_file()
            if differences := _differences(self.bundle, other):
                raise InputError(
                    f"{other.root} and {self.bundle.root} differ in {differences}, so cannot be "
                    "an ensemble."
                )
            definition = other.parser(other.config("inference")).get_parsed_content("network_def")
            members.append(trained(definition, other, self.device))
        return NetworkEnsemble(members).eval() if self.others else members[0]

    def cases(self) -> list[Item]:
        """The images that are left to do. This takes hold of the output folder."""
        return self._outputs.plan(self.inputs) if self.inputs else []

    def evaluator(
        self,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Steps,
        dataset: Dataset,
        val_handlers: Sequence[Any] = (),
    ) -> CaseEvaluator:
        cases = dataset.data
        if any("name" not in case for case in cases):  # the user's own list
            self.inputs = [as_path(one) for case in cases for one in ensure_tuple(case["image"])]
            cases = self.cases()
        read = CaseReader(dataset.transform, self.bundle.spatial_dims, self.bundle.scheme)
        model = Model(network, read, inferer, postprocessing, self.device)
        model = reviewed(model, self.bundle) if self.bundle.has_weights else model
        handlers = [self._outputs, *val_handlers] if self.inputs else []
        return CaseEvaluator(model, Dataset(cases, read), handlers, task="Segmenting")

    def run(self, evaluator: CaseEvaluator) -> None:
        """MONAI can check a config that has neither weights nor images, but not run it."""
        self.bundle.weights_file()
        if not self.inputs:
            raise InputError("Give the images to segment with --dataset_dir.")
        if (reviewer := evaluator.model.reviewer) and reviewer.caveat:
            say(reviewer.caveat)
        try:
            evaluator.run()
        finally:
            self._outputs.close()

    @cached_property
    def _outputs(self) -> MaskFolder:
        bundles = [self.bundle, *self.others]
        model = sorted(needed_by(self.config, entries.MODEL_PARTS) - entries.INFERENCE_CALL.keys())
        digest = hashlib.sha256(repr([(key, self.config[key]) for key in model]).encode())
        for bundle in bundles:
            digest.update(bundle.weights_file().read_bytes())
        join_processes()
        return MaskFolder(
            self.output_dir,
            self.bundle.spatial_dims,
            self.bundle.scheme,
            channels=Channels.from_config(*map(self.config.get, ("channels", "label_grid"))),
            made_by=digest.hexdigest()[:16],
            trained_on=set().union(*(bundle.seen_fingerprints for bundle in bundles)),
            **self.options,
        )


class _Untrained(nn.Module):
    """Stands in for a network with no weights: MONAI can check the config, and nothing predicts."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.bundle = bundle

    def forward(self, _: torch.Tensor) -> None:
        self.bundle.weights_file()


def trained(network: nn.Module, bundle: Bundle, device: torch.device) -> nn.Module:
    if not bundle.has_weights:
        return _Untrained(bundle)
    load_weights(network, bundle.weights_file())
    if bundle.record.get("sample"):
        say(f"Warning: {bundle.root} learnt a generated sample, and is no use on real images.")
    return network.to(device).eval()


def load_model(bundle: Bundle, device: torch.device) -> Model:
    """A trained bundle's parts, as its `inference.json` has them."""
    bundle.weights_file()
    config = bundle.parser(bundle.config("inference"), {"device": device})
    names = ("network", "preprocessing", "inferer", "postprocessing")
    network, preprocessing, inferer, postprocessing = map(config.get_parsed_content, names)
    read = CaseReader(preprocessing, bundle.spatial_dims, bundle.scheme)
    return Model(network, read, inferer, postprocessing, device)


def reviewed(model: Model, bundle: Bundle) -> Model:
    """`model`, whose weights are `bundle`'s, with a review of each mask."""
    network = model.network
    own = network.members[0] if isinstance(network, NetworkEnsemble) else network
    return replace(model, reviewer=Reviewer(own, bundle.reference))


def _differences(one: Bundle, other: Bundle) -> str:
    configs = [bundle.config("inference") for bundle in (one, other)]
    keys = sorted(needed_by(configs[0], ["preprocessing"]))
    differing = [key for key in keys if configs[0][key] != configs[1].get(key)]
    return ", ".join(differing + ["classes"] * (one.scheme.values != other.scheme.values))
