"""How much of a picture is field of view, and how much is the frame around it."""

import numpy as np
from scipy import ndimage

_SIDE = 200


def field_share(values: np.ndarray, mask: np.ndarray) -> float:
    """The share of a (channels, x, y) picture that lies inside its frame; 1 where it has none.

    The frame is the flat, colourless shade that fills the corners. What it surrounds must be one
    solid shape, so the dark ground between the vessels of an angiogram is not taken for a frame.
    """
    step = max(1, min(mask.shape) // _SIDE)
    grid = (slice(step // 2, None, step),) * 2
    small = np.nan_to_num(np.ascontiguousarray(values[:, *grid], np.float32))
    width, height = small.shape[1:]
    if min(width, height) < 32:
        return 1.0
    edge = min(width, height) // 25
    edges = (slice(edge), slice(-edge, None))
    corners = np.hstack([small[:, x, y].reshape(len(small), -1) for x in edges for y in edges])
    frame = np.median(corners, axis=1, keepdims=True)
    distance = np.abs(small - frame[..., None]).max(axis=0)
    contrast = distance[width // 4 : -width // 4, height // 4 : -height // 4].mean()
    flat = np.mean(np.abs(corners - frame).max(axis=0) < 0.07 * contrast) > 0.45
    if not flat or np.ptp(frame) > 0.3 * contrast:
        return 1.0

    pieces, _ = ndimage.label(distance > 0.07 * contrast)  # lettering on the frame lies apart
    lit = pieces == np.bincount(pieces.ravel(), minlength=2)[1:].argmax() + 1
    field = _spanned(lit) & _spanned(lit.T).T
    marked = mask[grid] > 0
    solid = lit.sum() > max(0.85 * field.sum(), 0.1 * lit.size, 1.5 * marked.sum())
    return float((field | marked).mean()) if solid else 1.0


def _spanned(lit: np.ndarray) -> np.ndarray:
    """All that lies between the first and last lit pixel of each column, dark lesions included."""
    return np.logical_or.accumulate(lit) & np.logical_or.accumulate(lit[::-1])[::-1]
