"""Makes a bundle's `Reference` from a sample of its training and validation cases."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

import numpy as np
import torch
from monai.networks import eval_mode

from monai_superunet.analysis.features import FeatureProbe
from monai_superunet.analysis.measurements import thin_classes
from monai_superunet.analysis.novelty import FeatureModel
from monai_superunet.analysis.reference import Reference, weights_digest
from monai_superunet.analysis.review import uncertainty
from monai_superunet.analysis.volume_ranges import VolumeFacts, VolumeRanges
from monai_superunet.data.cases import Case, Split
from monai_superunet.prediction.pipeline import Item, Model
from monai_superunet.transforms.reading import OpenedImage
from monai_superunet.transforms.tensors import plain

# Of a training run's time.
TIME_SHARE = 0.04
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 300
_MOST_TRAINING, _MOST_VALIDATION, _LEAST_CASES = 256, 150, 6
# Training cases are segmented too while there are fewer masks than this.
_ENOUGH_MASKS, _LEAST_MASKS = 32, 8
_LABELS = 7
# The shares of unseen cases that each limit is meant to flag.
_UNLIKE, _UNSURE = 0.03, 0.02
# An uncertainty this low is no cause for review, however sure the network usually is.
_SURE = 0.15


@dataclass
class _Sample:
    probe: FeatureProbe
    calibrated: list[bool]
    subjects: list[str] = field(default_factory=list)
    features: list[list[np.ndarray]] = field(default_factory=list)
    volumes: list[VolumeFacts] = field(default_factory=list)
    doubts: list[float] = field(default_factory=list)


def make_reference(model: Model, split: Split, run_seconds: float = np.inf) -> Reference:
    """It takes a small share of `run_seconds`, once it has a few cases. It reads no test case."""
    seconds = float(np.clip(TIME_SHARE * run_seconds, _LEAST_SECONDS, _MOST_SECONDS))
    cases = split.train + split.validation
    with eval_mode(model.network):
        sample, thin = _survey(model, split, seconds)
    reference = Reference(
        cases=len(sample.subjects),
        weights=weights_digest(model.network),
        may_be_empty=bool(np.mean([not any(case.classes) for case in cases]) > _UNSURE),
        thin=thin,
        volumes=VolumeRanges.fit(sample.volumes, sample.calibrated) if sample.volumes else None,
    )
    if sample.doubts:
        least = _SURE if len(sample.doubts) >= _LEAST_MASKS else reference.uncertainty_limit
        limit = max(least, _limit(np.array(sample.doubts), _UNSURE))
        reference = replace(reference, uncertainty_limit=limit)
    if len(sample.features) < 3 or not np.isfinite([np.hstack(f) for f in sample.features]).all():
        return reference
    features, distances = FeatureModel.fit(sample.features, sample.subjects)
    limit = _limit(distances, _UNLIKE)
    return replace(reference, probe=sample.probe, features=features, distance_limit=limit)


def _survey(model: Model, split: Split, seconds: float) -> tuple[_Sample, list[str]]:
    began, segmenting = time.monotonic(), 0.0
    votes: list[str] = []
    labelled = 0
    # A bundle that pools datasets is meant for further sources, so each in turn is the unseen one.
    pooled = len({case.layout for case in split.train + split.model_labelled} - {None}) > 2
    for number, (case, held_out) in enumerate(_in_turn(split)):
        if number >= _LEAST_CASES and time.monotonic() - began > seconds:
            break
        wanted = model.spatial_dims == 2 and labelled < _LABELS and any(case.classes)
        item = model.read(case.as_item() if wanted else {"image": case.source})
        if wanted:
            labelled += 1
            votes += thin_classes([item["label"].numpy()], model.scheme.names)
        if not number:
            window = getattr(model.inferer, "roi_size", None)
            probe = FeatureProbe.choose(model.network, item["image"], window)
            sample = _Sample(probe, _calibrated(model, item) if model.spatial_dims == 3 else [])
        sample.subjects.append((pooled and case.layout) or case.subject)
        sample.features.append(sample.probe(model.network, item["image"]))
        if model.spatial_dims == 3:
            sample.volumes.append(VolumeFacts.of(item["scan"]))
        few = max(len(split.validation), len(sample.doubts)) < _ENOUGH_MASKS
        if (held_out or few) and segmenting < seconds / 2:
            before, result = time.monotonic(), model.segment(item)
            doubt = uncertainty(result["probabilities"])
            sample.doubts += [doubt] if doubt is not None and result["pred"].any() else []
            segmenting += time.monotonic() - before
    return sample, [name for name in model.scheme.names if votes.count(name) > labelled / 2]


def _in_turn(split: Split) -> Iterator[tuple[Case, bool]]:
    """Validation and training cases in turn, shuffled, so that any start is a fair sample."""
    random, lists = np.random.default_rng(0), []
    validation = [case for case in split.validation if split.validation is not split.train]
    training = split.train + split.model_labelled
    for cases, most in ((validation, _MOST_VALIDATION), (training, _MOST_TRAINING)):
        lists.append(
            [(cases[i], cases is validation) for i in random.permutation(len(cases))[:most]]
        )
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def _limit(values: np.ndarray, share: float) -> float:
    # A few cases understate the spread of their kind, so they get a margin.
    return float(np.quantile(values, 1 - share) * (1 + min(0.2, 6 / len(values))))


def _calibrated(model: Model, item: Item) -> list[bool]:
    """For each channel, whether the preprocessing lets a change of scale reach the network."""
    scan = item["scan"]
    if not model.read.takes_scans:
        return [False] * len(scan.values)
    halved = OpenedImage(item["source"], replace(scan, values=scan.values * np.float32(0.5)))
    before, after = (plain(one["image"]).float() for one in (item, model.read({"image": halved})))
    if before.shape != after.shape or len(before) != len(scan.values):
        return [True] * len(scan.values)
    return [not torch.allclose(*pair, atol=1e-3) for pair in zip(before, after, strict=True)]
