"""Writes a bundle from its spec. Run as a module, it rewrites the shipped bundles.

python -m monai_superunet.authoring.build             # after a change to a spec or a template
python -m monai_superunet.authoring.build NAME RUN    # also ship the weights of RUN as NAME's
"""

import json
import sys
from pathlib import Path

from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.authoring.paper_recipes import paper_overlays
from monai_superunet.authoring.spec import BundleSpec
from monai_superunet.authoring.templates import train_config
from monai_superunet.bundle import entries, files, metadata
from monai_superunet.bundle.cards import write_card, write_texts
from monai_superunet.bundle.config import Config
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.locate import SHIPPED
from monai_superunet.bundle.run_configs import inference_config
from monai_superunet.utils.storage import write_bytes, write_json
from monai_superunet.utils.weights import load_tensors, save_tensors

# What a shipped run may have had otherwise than its recipe, which is sized for a laptop.
_SCHEDULE = ("steps_per_epoch", "batch_size", "patience")


def write_bundle(spec: BundleSpec, root: Path) -> Bundle:
    bundle, train = Bundle(root), train_config(spec)
    if "least_component" in bundle.record:  # chosen for the shipped weights
        train["least_component"] = bundle.record["least_component"]
    about = _metadata(spec, bundle)
    configs = {"train": train, "inference": inference_config(train), "metadata": about}
    for name, config in (configs | entries.overlays() | paper_overlays(spec)).items():
        bundle.write_config(name, config)
    bundle.write_scheme(spec.scheme)
    write_texts(bundle, about)
    write_card(bundle, shipped=True, notes=spec.notes)
    return bundle


def ship_weights(spec: BundleSpec, run: Bundle, root: Path) -> None:
    """Copy a run's weights, in half precision, its reference and its record to `root`."""
    weights = load_tensors(run.weights_file())
    halved = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    save_tensors(root / files.WEIGHTS, halved)
    write_bytes(root / files.REFERENCE, (run.root / files.REFERENCE).read_bytes())
    split, record = run.split, run.record
    write_json(root / files.SPLIT, split)
    processes = record["processes"]
    launcher = f"torchrun --nproc_per_node {processes} -m monai_superunet"
    program = launcher if processes > 1 else "superunet"
    config = run.config("train")
    options = "".join(f" --{key} {config[key]:g}" for key in ("epochs", "minutes") if config[key])
    usual = train_config(spec)
    options += "".join(
        f" --set {key}={json.dumps(config[key])}" for key in _SCHEDULE if config[key] != usual[key]
    )
    options += " --teacher TEACHER" * ("teacher" in record)
    cases = len(split["train"] + split["validation"] + split.get("model_labelled", []))
    about = {
        "trained_on": f"{spec.dataset.title} ({cases} cases)",
        "command": f"{program} train {spec.dataset.folder} -o RUN --bundle {spec.name}{options}",
    }
    write_json(root / files.RECORD, record | about)


def _metadata(spec: BundleSpec, bundle: Bundle) -> Config:
    recipe, data, patch = spec.recipe, spec.dataset, spec.recipe.patch_size
    about: Config = {
        "name": spec.name,
        "task": spec.task,
        "authors": "The monai_superunet contributors",
        "copyright": "Copyright (c) the monai_superunet contributors",
        "data_source": data.source,
        "data_terms": data.terms,
        "data_split": data.split,
        "data_folder": data.folder,
        "weights_terms": data.weights_terms,
        "known_failures": list(spec.known_failures),
        "data_references": list(data.citations),
    }
    shape = metadata.data_format(
        recipe.settings["working_size"] if isinstance(patch, str) else patch,
        not recipe.whole_images,
        spec.modality,
        (spec.in_channels, spec.scheme.out_channels),
        spec.scheme.names,
    )
    about = metadata.metadata(about, "super_unet", "default", shape)
    if not bundle.has_weights:
        return about
    *earlier, latest = spec.weights_changes or ["First weights"]
    about["changelog"] = {f"0.{n}.0": change for n, change in enumerate(earlier, start=1)}
    return metadata.with_version(about, bundle.weights_file(), latest)


if __name__ == "__main__":
    if sys.argv[1:]:
        ship_weights(SPECS[sys.argv[1]], Bundle.find(Path(sys.argv[2])), SHIPPED / sys.argv[1])
    for shipped in SPECS.values():
        write_bundle(shipped, SHIPPED / shipped.name)
