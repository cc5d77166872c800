"""Finds the lit part of a fundus photograph, with no branch on the data."""

import torch
from torch.nn import functional

_SIDE = 256
_CORNER = 12


def field_of_view(image: torch.Tensor) -> torch.Tensor:
    """A 256×256 mask of 0 and 1 over a (1, channels, w, h) photograph.

    The surround is whatever flat, colourless shade fills the corners. Text and tabs on it are too
    thin to survive an opening. A photograph with no surround is lit all over.
    """
    rows = functional.interpolate(image.transpose(2, 3), (2 * _SIDE, 2 * _SIDE))
    small = functional.avg_pool2d(rows.float(), 2).transpose(2, 3).contiguous()
    edges = (slice(1, _CORNER), slice(-_CORNER, -1))
    corners = torch.cat([small[..., x, y].flatten(2) for x in edges for y in edges], dim=2)
    surround = corners.sort(dim=2).values[..., corners.shape[2] // 2, None, None]
    distance = (small - surround).abs().amax(dim=1, keepdim=True)
    quarter = _SIDE // 4
    contrast = distance[..., quarter:-quarter, quarter:-quarter].mean()
    lit = (distance > 0.07 * contrast).float()
    lit = _grow(1 - _grow(1 - _fill(_grow(1 - _grow(1 - lit, 7), 7)), 15), 15) * _fill(lit)

    flat = ((corners - surround[..., 0]).abs().amax(dim=1) < 0.15 * contrast).float().mean() > 0.45
    colourless = surround.max() - surround.min() < 0.3 * contrast
    return torch.where(flat & colourless & (lit.mean() > 0.05), lit, torch.ones_like(lit))


def inner_part(mask: torch.Tensor) -> torch.Tensor:
    """`mask` without its rim, which is part surround."""
    return 1 - _grow(1 - mask, 3)


def extent(mask: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
    """The box (x0, y0, x1, y1) of `mask`, in the pixels of a picture of `size`."""
    profiles = torch.stack([mask[0, 0].amax(dim=1), mask[0, 0].amax(dim=0)])
    before = (profiles.cumsum(dim=1) == 0).sum(dim=1)
    after = (profiles.flip(1).cumsum(dim=1) == 0).sum(dim=1)
    return torch.cat([before * size // _SIDE, size - after * size // _SIDE])


def _grow(mask: torch.Tensor, window: int) -> torch.Tensor:
    half = window // 2
    padded = functional.pad(mask, [half + 1, half, half + 1, half])
    # Sums over a window cost the same for every window, which max pooling does not.
    total = padded.cumsum(dim=2).cumsum(dim=3)
    rows = total[..., window:, :] - total[..., :-window, :]
    return (rows[..., window:] - rows[..., :-window] > 0.5).float()


def _fill(mask: torch.Tensor) -> torch.Tensor:
    """Close the holes that dark lesions leave: keep what has the mask on all four sides."""
    filled = torch.ones_like(mask)
    for axis in (2, 3):
        so_far = mask.cumsum(dim=axis)
        filled = filled * (so_far > 0) * (mask.sum(dim=axis, keepdim=True) - so_far + mask > 0)
    return filled
