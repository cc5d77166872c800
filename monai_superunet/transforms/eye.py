"""Finds the round eye in a picture by its rim, with no branch on the data.

This is a Hough transform on a thumbnail. It asks nothing of the surround, which may be a frame, a
scanned film or a room.
"""

import math
from functools import cache

import torch
from torch.nn import functional

from monai_superunet.transforms.sampling import size_of

_SIDE = 64
_PADDED = 2 * _SIDE
# In the thumbnail's pixels. An optic disc is smaller, and a larger eye nearly fills the picture.
_RADII = range(9, 40)
# A step in log brightness from one pixel to the next that counts as half an edge.
_EDGE = 0.15
_LEAST_RIM = 0.25
_TINY = 1e-12


def find_eye(image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The eye's centre and radius in a (1, channels, w, h) picture, and whether there is one.

    The radius is a little generous. All of the eye lies within it.
    """
    size = size_of(image)
    pixel = size.max().float() / _SIDE
    small = _thumbnail(image, size, pixel)
    shares = _rim_shares(small)
    # Of two circles that fit, the larger is the safer crop.
    scores = shares * torch.tensor(_RADII).float().sqrt()[:, None, None]
    places = torch.stack(torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")).flatten(1)
    scores = scores.flatten()
    best, index = scores.max(), scores.argmax()[None]
    peak, share = places.index_select(1, index), shares.flatten().index_select(0, index)[0]
    weights = (scores - 0.7 * best).clamp_min(0) * ((places - peak).abs().amax(dim=0) <= 2)
    circle = places.float() @ weights / weights.sum().clamp_min(_TINY)
    centre, radius = circle[1:] + 0.5, circle[0] + _RADII[0]
    found = (share > _LEAST_RIM) & ~_is_optic_disc(small, centre, radius)
    return centre * pixel, (radius + 0.5) * pixel, found


def distances(centre: torch.Tensor, steps: torch.Tensor, side: int) -> torch.Tensor:
    """From `centre` to each cell of a square grid, whose cells are `steps` apart."""
    gaps = ((torch.arange(side) + 0.5) * steps[:, None] - centre[:, None]).square()
    return (gaps[0, :, None] + gaps[1]).sqrt()


def _thumbnail(image: torch.Tensor, size: torch.Tensor, pixel: torch.Tensor) -> torch.Tensor:
    """Square, with the picture's last row or column repeated, which makes no edge."""
    places = ((torch.arange(4 * _SIDE) + 0.5) * pixel / 4).long()
    columns, rows = (torch.minimum(places, size[axis] - 1) for axis in (0, 1))
    return functional.avg_pool2d(image[:, :, columns[:, None], rows].float(), 4)


def _rim_shares(small: torch.Tensor) -> torch.Tensor:
    """For each radius and centre, the share of that circle along which an edge runs."""
    lifted = small - small.min().clamp_max(0)
    levels = functional.pad((lifted / (lifted.mean() + _TINY) + 0.1).log(), [1] * 4, "replicate")[0]
    across, down = levels[:, 2:] - levels[:, :-2], levels[..., 2:] - levels[..., :-2]
    x = (across[..., 2:] + 2 * across[..., 1:-1] + across[..., :-2]) / 8
    y = (down[:, 2:] + 2 * down[:, 1:-1] + down[:, :-2]) / 8
    # Twice an edge's angle, so that it does not matter which side is the brighter.
    edges = torch.stack([(x * x - y * y).mean(0), (2 * x * y).mean(0)])
    edges = edges / ((x * x + y * y).mean(0) + _EDGE**2)
    rings, hartley, reversed_hartley = _rings()
    spectrum = rings[0] * (hartley @ edges[0] @ hartley.T)
    spectrum = spectrum + rings[1] * (reversed_hartley @ edges[1] @ reversed_hartley.T)
    return hartley.T @ spectrum @ hartley


@cache
def _rings() -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The spectra of each circle's pattern of edges, and the matrices of Hartley's transform.

    That is Fourier's in real numbers, and so it exports to ONNX.
    """
    offsets = torch.fft.fftfreq(_PADDED, 1 / _PADDED)
    places = torch.complex(*torch.meshgrid(offsets, offsets, indexing="ij"))
    radii = torch.tensor(_RADII)[:, None, None]
    rings = (1.5 - (places.abs() - radii).abs()).clamp(0, 1)
    rings = rings / rings.sum((1, 2), keepdim=True)
    angles = 2 * places.angle()
    spectra = torch.fft.fft2(torch.stack([rings * angles.cos(), rings * angles.sin()])).real
    phases = 2 * math.pi / _PADDED * offsets[:, None] * torch.arange(_SIDE)
    # Frames and flat cuts run along the axes, so the diagonal parts of a rim count for more.
    spectra[0] *= 0.25
    spectra[1] *= -1.75
    return spectra / _PADDED**2, phases.cos() + phases.sin(), phases.cos() - phases.sin()


def _is_optic_disc(small: torch.Tensor, centre: torch.Tensor, radius: torch.Tensor) -> torch.Tensor:
    """In a close crop, a disc may be as large as a small eye. Retina of its hue surrounds it."""
    within = (distances(centre, torch.ones(2), _SIDE) < radius).float()
    inner, outer = ((small[0] * part).sum((1, 2)) / part.sum() for part in (within, 1 - within))
    brightness = outer.sum() / (inner.sum() + _TINY)
    alike = functional.cosine_similarity(inner, outer, dim=0) > 0.93
    return alike & (brightness > 0.25) & (brightness < 1.5) & (radius < _SIDE / 4)


_rings()  # now, so that an export does not trace it
