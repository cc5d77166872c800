"""How far an image's features lie from those of the training images.

The texture and each layer's features are taken to be Gaussian, and their Mahalanobis distances
are combined.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

_FOLDS = 8
# Added to the correlations' diagonal, since there may be fewer cases than features.
_RIDGE = 0.01
# The texture counts as this many layers. A network learns to ignore much that tells kinds apart.
_TEXTURE_WEIGHT = 3


class Gaussian(NamedTuple):
    """`whitening` takes standardised features to ones that are uncorrelated."""

    mean: np.ndarray
    scale: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Gaussian":
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        # The floor keeps a channel that barely varies from counting for everything.
        scale = deviation + 0.1 * deviation.mean() + 1e-4
        standard = (features - mean) / scale
        identity = np.eye(len(mean))
        root = linalg.cholesky(standard.T @ standard / len(features) + _RIDGE * identity)
        return cls(mean, scale, linalg.solve_triangular(root, identity))

    def distance(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm((features - self.mean) / self.scale @ self.whitening, axis=-1)


@dataclass(frozen=True)
class FeatureModel:
    """The texture's Gaussian, then each layer's. Nine unseen cases in ten lie within 1 of each."""

    layers: Sequence[Gaussian]

    @classmethod
    def fit(
        cls, cases: Sequence[Sequence[np.ndarray]], subjects: Sequence[str]
    ) -> tuple["FeatureModel", np.ndarray]:
        """The model, and each case's distance from a fit that left its subject out.

        It needs three cases. With fewer than three subjects, each case is taken for one.
        """
        groups = np.unique(subjects, return_inverse=True)[1]
        folds = (groups if groups.max() >= 2 else np.arange(len(cases))) % _FOLDS
        layers, distances = [], []
        for by_case in zip(*cases, strict=True):
            features, held_out = np.array(by_case, float), np.zeros(len(cases))
            for fold in np.unique(folds):
                out = folds == fold
                held_out[out] = Gaussian.fit(features[~out]).distance(features[out])
            typical = max(float(np.quantile(held_out, 0.9)), 1.0)
            mean, scale, whitening = Gaussian.fit(features)
            # Half precision halves the file, and moves a distance by a part in a thousand.
            layers.append(Gaussian(mean, scale * typical, whitening.astype(np.float16)))
            distances.append(held_out / typical)
        return cls(layers), _combined(distances)

    def distance(self, features: Sequence[np.ndarray]) -> float:
        distances = [fit.distance(part) for fit, part in zip(self.layers, features, strict=True)]
        return float(_combined(distances))


def _combined(distances: Sequence[np.ndarray]) -> np.ndarray:
    weights = [_TEXTURE_WEIGHT] + [1] * (len(distances) - 1)
    return np.sqrt(np.average(np.square(distances), axis=0, weights=weights))
