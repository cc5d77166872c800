"""The checked split that a bundle trains or is evaluated on."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_superunet.bundle import locate
from monai_superunet.bundle.wiring import Folder, as_root
from monai_superunet.data.cases import Case, Split, split_cases
from monai_superunet.data.checks import check_cases
from monai_superunet.data.layouts import find_cases
from monai_superunet.data.sample import write_sample
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.utils.console import say


def training_split(
    dataset_dir: Folder | Sequence[Case] | None,
    bundle_root: Folder,
    layout: str | None,
    spatial_dims: int,
    label_values: Sequence[int],
    validation_share: float,
    test_share: float,
) -> Split:
    """The cases of `dataset_dir`, which may be a list of them; without it, the sample."""
    sample = None
    if isinstance(dataset_dir, list | tuple):
        cases = list(dataset_dir)
    elif dataset_dir is None:
        say(sample_notice(as_root(bundle_root)))
        sample = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, sample, ignore_errors=True)
        cases = find_cases(write_sample(sample, spatial_dims, len(label_values)))
    else:
        cases = find_cases(dataset_dir, layout)  # type: ignore[arg-type]
    if not all(case.fingerprint for case in cases):
        cases = check_cases(
            cases, spatial_dims, LabelScheme.from_values(list(map(str, label_values)), label_values)
        )
    if len(cases) == 1 and cases[0].part == "train":  # the first label in MONAI Label
        say("There is one labelled image, so validation is on the image that is trained on.")
        return Split(cases, cases)
    split = split_cases(cases, validation_share, test_share)
    for note in split.left_out:
        say(note)
    return replace(split, sample=sample)


def evaluation_split(
    dataset_dir: Folder | None,
    bundle_root: Folder,
    layout: str | None,
    spatial_dims: int,
    label_values: Sequence[int],
) -> Split:
    """The data's own test part, or else the cases that the bundle held out, or else all."""
    root = as_root(bundle_root)
    if dataset_dir is None and not (root / "sample").is_dir():
        raise InputError("Give the images and labels to score with --dataset_dir.")
    cases = find_cases(root / "sample" if dataset_dir is None else dataset_dir, layout)
    marked = [case for case in cases if case.part == "test"]
    cases = check_cases(
        marked or cases,
        spatial_dims,
        LabelScheme.from_values(list(map(str, label_values)), label_values),
    )
    held_out = {case["fingerprint"] for case in locate.read_split(root).get("test", [])}
    seen = {case["fingerprint"] for case in locate.seen_cases(root)}
    if not marked and any(case.fingerprint in held_out for case in cases):
        unseen = [case for case in cases if case.fingerprint not in seen]
        say(f"Scoring the {len(unseen)} of {len(cases)} cases that the bundle was not trained on.")
        cases = unseen
    return Split(test=cases)


def sample_notice(root: Path) -> str:
    source = locate.read_metadata(root)["data_source"]
    return (
        "No --dataset_dir was given, so this run trains on a small GENERATED SAMPLE of vessel-like "
        "trees. It shows that the bundle works; its weights and scores say nothing about real "
        f"images. The real data: {source} Pass its folder as --dataset_dir."
    )
