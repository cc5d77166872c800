"""Writes a bundle from its spec. Run as a module, it rewrites the shipped bundles.

python -m monai_superunet.authoring.build             # after a change to a spec or a template
python -m monai_superunet.authoring.build NAME RUN    # also ship the weights of RUN as NAME's
"""

import sys
from pathlib import Path

from monai_superunet import __version__
from monai_superunet.authoring import templates
from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.authoring.paper_recipes import paper_overlays
from monai_superunet.authoring.spec import BundleSpec, Config
from monai_superunet.bundle import locate
from monai_superunet.bundle.cards import write_card
from monai_superunet.utils.storage import write_bytes, write_json, write_text
from monai_superunet.utils.weights import load_tensors, save_tensors

_TEXTS = Path(__file__).parents[1] / "bundle" / "texts"
_SCHEMA = (
    "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/"
    "meta_schema_20240725.json"
)
_PAPER = (
    "Beeche C. et al. Super U-Net: a modularized generalizable architecture. "
    "Pattern Recognition 128, 108669 (2022)."
)


def write_bundle(spec: BundleSpec, root: Path) -> None:
    configs = {
        "train": templates.train_config(spec),
        "inference": templates.inference_config(spec),
        "evaluate": templates.evaluate_config(),
        "multi_gpu_train": templates.multi_gpu_config(),
        "metadata": _metadata(spec),
        **paper_overlays(spec),
    }
    for name, config in configs.items():
        write_json(root / "configs" / f"{name}.json", config)
    write_bytes(root / "configs" / "logging.conf", (_TEXTS / "logging.conf").read_bytes())
    write_bytes(root / "LICENSE", (_TEXTS / "LICENSE").read_bytes())
    data = spec.dataset
    terms = [data.title, data.source, data.terms, data.weights_terms, *data.citations]
    write_text(root / "docs" / "data_license.txt", "\n\n".join(filter(None, terms)) + "\n")
    write_card(root, shipped=True, notes=spec.notes)


def ship_weights(spec: BundleSpec, run: Path, root: Path) -> None:
    """Copy a run's weights, in half precision, and its record into the bundle at `root`."""
    weights = load_tensors(run / locate.WEIGHTS)
    halved = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    save_tensors(root / locate.WEIGHTS, halved)
    split, record = locate.read_split(run), locate.read_record(run)
    write_json(root / locate.SPLIT, split)
    processes = record["processes"]
    launcher = f"torchrun --nproc_per_node {processes} -m monai_superunet"
    program = launcher if processes > 1 else "superunet"
    about = {
        "trained_on": f"{spec.dataset.title} ({len(split['train'] + split['validation'])} cases)",
        "command": f"{program} train {spec.dataset.folder} -o RUN --bundle {spec.name}",
    }
    write_json(root / locate.RECORD, record | about)


def _metadata(spec: BundleSpec) -> Config:
    recipe, data = spec.recipe, spec.dataset
    shape = recipe.settings["working_size"] if recipe.whole_images else recipe.patch_size
    colour = spec.in_channels == 3 and spec.spatial_dims == 2
    channels = ["red", "green", "blue"] if colour else [spec.modality] * spec.in_channels
    common = {
        "type": "image",
        "spatial_shape": shape,
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": not recipe.whole_images,
    }
    image = {"format": "magnitude", "modality": spec.modality, "num_channels": spec.in_channels}
    pred = {"format": "segmentation", "num_channels": spec.out_channels}
    return {
        "schema": _SCHEMA,
        "format_version": locate.FORMAT_VERSION,
        "version": "0.1.0",
        "changelog": {"0.1.0": "First version"},
        "monai_version": "1.6.2",
        "pytorch_version": "2.11.0",
        "numpy_version": "1.26.0",
        "required_packages_version": {"monai_superunet": __version__},
        "name": spec.name,
        "task": spec.task,
        "description": f"{spec.task}, with Super U-Net.",
        "authors": "The monai_superunet contributors",
        "copyright": "Copyright (c) the monai_superunet contributors",
        "intended_use": "Research only. This is not a medical device.",
        "data_source": data.source,
        "data_terms": data.terms,
        "data_split": data.split,
        "data_folder": data.folder,
        "weights_terms": data.weights_terms,
        "known_failures": list(spec.known_failures),
        "references": [_PAPER, *data.citations],
        "network_data_format": {
            "inputs": {"image": common | image | {"channel_def": dict(enumerate(channels))}},
            "outputs": {"pred": common | pred | {"channel_def": dict(enumerate(spec.class_names))}},
        },
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        ship_weights(SPECS[sys.argv[1]], Path(sys.argv[2]), locate.SHIPPED / sys.argv[1])
    for shipped in SPECS.values():
        write_bundle(shipped, locate.SHIPPED / shipped.name)
