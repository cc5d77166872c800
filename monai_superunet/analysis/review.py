"""Whether a person should look at a mask, and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from monai_superunet.analysis.reference import Reference, weights_digest
from monai_superunet.analysis.volume_ranges import VolumeFacts
from monai_superunet.io.scan import Scan

# Fainter probabilities add up with the size of the background, and say little about the mask.
_FAINT = 0.1
# Of 255: the most by which compression and a sensor's noise vary a blank picture.
_BLANK_LEVELS = 4
_LARGE_COMPONENT = 0.25


@dataclass(frozen=True)
class Review:
    """The verdict on one prediction. It is true where the case is flagged.

    Attributes:
        uncertainty: from 0 to 1; higher is worse.
        review: whether a person should look at the mask.
        review_reason: why, in plain sentences; empty where there is no flag.
    """

    uncertainty: float
    review: bool = False
    review_reason: str = ""

    @property
    def rank(self) -> tuple[bool, float]:
        """Sorts the worst case last."""
        return self.review, self.uncertainty

    def __bool__(self) -> bool:
        return self.review


class Reviewer:
    """Judges a network's masks against what is stored about its training data.

    Args:
        network: in evaluation mode; of an ensemble, the member that `reference` describes.
        reference: without one, only blank images and very uncertain masks are flagged.

    Attributes:
        caveat: a sentence on what cannot be judged, or an empty string.
    """

    def __init__(self, network: nn.Module, reference: Reference | None = None) -> None:
        self.network = network
        self.reference = reference or Reference()
        cause = ""
        if reference is None:
            cause = "This bundle stores nothing about its training images"
        elif reference.weights != weights_digest(network):
            cause = "This bundle's weights have changed since it was trained"
            usual = Reference.uncertainty_limit
            self.reference = replace(reference, probe=None, features=None, uncertainty_limit=usual)
        elif reference.features is None:
            cause = "This bundle stores no features of its training images"
        self.caveat = cause and f"{cause}, so images of the wrong kind may not be flagged."

    def __call__(
        self,
        scan: Scan,
        image: torch.Tensor,
        probabilities: np.ndarray,
        mask: np.ndarray,
        removed: float = 0,
    ) -> Review:
        """`image` is `scan` as the network took it; `probabilities` leave out the background.

        `removed` is the largest component that postprocessing took out, over its class's largest.
        """
        doubt, empty = uncertainty(probabilities), not mask.any()
        if doubt is None:  # sure that there is nothing, which is either usual or a plain miss
            doubt = 0.0 if self.reference.may_be_empty else 1.0
        if _is_blank(scan):
            return Review(doubt, True, "The image is blank.")
        reasons = list(self._departures(scan, image))
        if empty and self.reference.may_be_empty is False:
            reasons.append("Nothing was found, though the training labels are never empty.")
        elif not empty and doubt > self.reference.uncertainty_limit:
            reasons.append("The network is unusually unsure of this mask.")
        if removed >= _LARGE_COMPONENT:
            reasons.append(
                f"A separate part, {removed:.0%} of the size of the main one, was removed."
            )
        return Review(doubt, bool(reasons), " ".join(reasons))

    def _departures(self, scan: Scan, image: torch.Tensor) -> Iterator[str]:
        known = self.reference
        if known.volumes and scan.spatial_dims == 3:
            yield from known.volumes.departures(VolumeFacts.of(scan))
        if known.probe and known.features:
            distance = known.features.distance(known.probe(self.network, image))
            if distance > known.distance_limit or math.isnan(distance):
                yield "The image looks unlike the training images."


def uncertainty(probabilities: np.ndarray) -> float | None:
    """Σp(1−p)/Σp over the foreground probabilities above 0.1; None where there are none."""
    total = squares = 0.0
    # A ratio, so the network's own grid serves where the image's would be too large.
    for of_class in getattr(probabilities, "coarse", probabilities):
        flat = np.asarray(of_class).ravel(order="K")
        likely = flat[flat > _FAINT].astype(float)
        total, squares = total + likely.sum(), squares + np.square(likely).sum()
    return max(0.0, float(1 - squares / total)) if total else None


def _is_blank(scan: Scan) -> bool:
    slack = _BLANK_LEVELS if scan.values.dtype == np.uint8 and scan.spatial_dims == 2 else 0
    sample = scan.values[(slice(None), *[slice(None, None, 16)] * scan.spatial_dims)]
    # The sample settles nearly every image.
    return all(float(c.max()) - float(c.min()) <= slack for c in (*sample, *scan.values))
