"""Tries the shipped weights on a user's training cases, before anything is trained."""

import math
from collections.abc import Sequence
from statistics import mean

import torch

from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.authoring.spec import BundleSpec
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.prediction import load_model
from monai_superunet.data.cases import Case
from monai_superunet.errors import explain
from monai_superunet.io.reader import read_image
from monai_superunet.metrics import dice
from monai_superunet.utils.console import say

_CASES = 8
_GOOD, _HOPELESS = 0.7, 0.3
# The shipped networks for volumes take crops, and would be slow on a whole scan.
_MOST_VOXELS = 100**3


def suggest_shipped(plan: BundleSpec, training: Sequence[Case]) -> None:
    """Name the shipped bundle that scores best on some of `training`, if it is good."""
    scores = {
        bundle: _scores(bundle, plan, training)
        for bundle in Bundle.shipped()
        if bundle.has_weights and _fits(SPECS[bundle.root.name], plan, training[0])
    }
    good = {bundle: mean(own) for bundle, own in scores.items() if own and mean(own) >= _GOOD}
    if not good:
        return
    best = max(good, key=good.__getitem__)
    name, about = best.root.name, best.metadata
    terms = about["weights_terms"] or f"Those of its data: {about['data_terms']}"
    say(
        f"The shipped bundle {name} already scores Dice {good[best]:.2f} on {len(scores[best])} of "
        "your training cases, and may beat a network that has only your labels.\n"
        f"  To use it: superunet predict IMAGES -o predictions --bundle {name}\n"
        f"  To start from it, add: --bundle {name} --finetune\n  Its terms: {terms}"
    )


def _fits(shipped: BundleSpec, plan: BundleSpec, case: Case) -> bool:
    kinds = [
        (s.spatial_dims, s.in_channels, len(s.scheme.names), s.recipe.thin, bool(s.channels))
        for s in (shipped, plan)
    ]
    if kinds[0] != kinds[1] or plan.spatial_dims == 2:
        return kinds[0] == kinds[1]
    scan = read_image(case.image)
    extent = math.prod(scan.size) * math.prod(scan.spacing or [1])
    voxels = extent / math.prod(shipped.recipe.settings["spacing"])
    return shipped.modality == plan.modality and voxels < _MOST_VOXELS


def _scores(bundle: Bundle, plan: BundleSpec, training: Sequence[Case]) -> list[float]:
    seen = bundle.seen_fingerprints
    unseen = [case for case in training if case.fingerprint not in seen and any(case.classes)]
    if len(unseen) < len(training) / 2:
        return []
    model, scores = load_model(bundle, torch.device("cpu")), []
    for case in unseen[:: math.ceil(len(unseen) / _CASES)]:
        try:
            result = model.segment(model.read({"image": case.source}))
        except Exception as error:
            if explain(error):  # it does not take such images
                return []
            raise
        label = plan.scheme.read(case.label or "", result["scan"])
        scores.append(dice(result["pred"].numpy(), label, plan.scheme.ignore_index))
        if len(scores) >= 3 and mean(scores) < _HOPELESS:
            break
    return scores
