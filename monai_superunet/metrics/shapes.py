"""How thin a structure is, and how well a mask follows a thin one."""

import math

import numpy as np
from skimage.morphology import skeletonize

# Thinning takes a pass for each pixel of width, so wider masks are thinned at a smaller size.
_WIDEST_THINNED = 64


def thickness(structure: np.ndarray) -> float:
    """Roughly the mean width of a structure in pixels, from its area and its outline."""
    outline = sum(np.count_nonzero(np.diff(structure, axis=a)) for a in range(structure.ndim))
    return 2.5 * np.count_nonzero(structure) / outline if outline else math.inf


def is_thin(structure: np.ndarray) -> bool:
    """Whether a structure is like vessels: far longer than it is wide."""
    width = thickness(structure)
    # By this measure a disc is 3 and a ball 24.
    return bool(
        np.count_nonzero(structure) > (30 if structure.ndim == 2 else 400) * width**structure.ndim
    )


def centreline_dice(found: np.ndarray, true: np.ndarray) -> float:
    """clDice (Shit et al. 2021) of hard masks; MONAI has only the soft loss."""
    if not (found & true).any():
        return 0.0
    precision, recall = _centreline_inside(found, true), _centreline_inside(true, found)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _centreline_inside(structure: np.ndarray, other: np.ndarray) -> float:
    step = math.ceil(thickness(np.pad(structure, 1)) / _WIDEST_THINNED)
    sampled = (slice(None, None, step),) * structure.ndim
    line = skeletonize(structure[sampled])
    return float(other[sampled][line].sum() / max(line.sum(), 1))
