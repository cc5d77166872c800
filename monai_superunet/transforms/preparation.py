"""Torch modules that bring an image to the network's scale and brightness, and logits back.

None branches on the data, so they run on a GPU and export to ONNX for any size of picture.
Tensors are (1, channels, x, y[, z]), and any unit of brightness gives the same result.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from monai_superunet.errors import InputError
from monai_superunet.transforms.field_of_view import extent, field_of_view, inner_part

LUMA = (0.299, 0.587, 0.114)
_TINY = 1e-6


class Preparation(nn.Module):
    """Returns the network's input, and the box (starts, then ends) of the image that it shows.

    Args:
        channels: channels that the network takes. Grey and colour convert to each other.
        size: the working size. By default the image's own, times `scale`.
        scale: the factor on an image's size, where there is no `size`.
        window: (low, high, mean, deviation) for calibrated values such as Hounsfield units.
            Without it each image is standardised by its own mean and deviation.
        nearest: resize by nearest neighbour.
    """

    def __init__(
        self,
        channels: int,
        *,
        size: Sequence[int] | None = None,
        scale: float = 1.0,
        window: Sequence[float] | None = None,
        nearest: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(size, int):
            raise InputError(f"The working size must be a list, such as [{size}, {size}].")
        self.channels = channels
        self.size = size
        self.scale = scale
        self.window = window
        self.nearest = nearest

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        size = size_of(image)
        working = self.size or _rounded(size * self.scale)
        image = match_channels(resize(image, working, self.nearest), self.channels)
        return self.normalise(image), torch.cat([size * 0, size])

    def extra_repr(self) -> str:
        resizing = f"resize to {list(self.size)}, " if self.size else ""
        scaling = f"scale its size by {self.scale:g}, " if self.scale != 1 else ""
        return f"{resizing}{scaling}{self.describe_normalising()}"

    def describe_normalising(self) -> str:
        if self.window:
            return "clip to {:g} to {:g}, subtract {:g} and divide by {:g}".format(*self.window)
        return "subtract the image's mean and divide by its standard deviation"

    def normalise(self, image: torch.Tensor) -> torch.Tensor:
        if self.window:
            low, high, mean, deviation = self.window
            return (image.clamp(low, high) - mean) / deviation
        # A picture's channels share a unit, and its colour matters; a volume's are modalities.
        axes = [1, 2, 3] if image.dim() == 4 else [2, 3, 4]
        centred = image - image.mean(axes, keepdim=True)
        floor = 1e-3 * image.abs().amax(axes, keepdim=True) + _TINY**2
        return centred / torch.maximum(centred.square().mean(axes, keepdim=True).sqrt(), floor)


class UnitRange(Preparation):
    """Scales each image to the range 0 to 1, as the papers' recipes do."""

    def describe_normalising(self) -> str:
        return "scale the image's values to run from 0 to 1"

    def normalise(self, image: torch.Tensor) -> torch.Tensor:
        return (image - image.min()) / (image.max() - image.min()).clamp_min(_TINY)


class FundusPreparation(nn.Module):
    """Crops a photograph to its field of view, scales that to `diameter`, and evens the light."""

    def __init__(self, diameter: int) -> None:
        super().__init__()
        if not isinstance(diameter, int):
            raise InputError(f"The working size must be one number, a diameter; got {diameter}.")
        self.diameter = diameter
        cells = torch.arange(64.0)
        self.blur: torch.Tensor
        # A Gaussian of 1/40 of the field of view, as a matrix over a 64×64 thumbnail.
        self.register_buffer("blur", torch.exp(-0.5 * ((cells[:, None] - cells) / 1.6) ** 2))

    def extra_repr(self) -> str:
        return f"crop to the field of view, scale it to {self.diameter} pixels, even its lighting"

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        view = field_of_view(image)
        box = extent(view, size_of(image))
        sides = box[2:] - box[:2]
        working = _rounded(sides * self.diameter / sides.max())
        image = match_channels(resize(crop(image, box), working), 3)
        inner = crop(inner_part(view), extent(view, size_of(view)))
        inside = (functional.interpolate(inner, working, mode="bilinear") > 0.5).float()

        small, lit = (functional.interpolate(part, (256, 256)) for part in (image, inside))
        thumbnail = functional.avg_pool2d(torch.cat([small * lit, lit], dim=1), 4)
        blurred = self.blur @ thumbnail @ self.blur
        light = blurred[:, :3] / blurred[:, 3:].clamp_min(_TINY)
        # The floor keeps noise in dark parts and channels from being amplified.
        floor = 0.3 * thumbnail[:, :3].sum() / thumbnail[:, 3].sum().clamp_min(_TINY) / 3
        light = functional.interpolate(light.abs(), working, mode="bilinear")
        detail = (image - light).div_(light.add_(floor.abs() + _TINY**2)).mul_(inside)
        power = detail.square().sum((2, 3), keepdim=True) / inside.sum().clamp_min(1)
        return detail.div_(power.sqrt().clamp_min(0.005)), box


def restore(logits: torch.Tensor, box: torch.Tensor, size: torch.Tensor) -> torch.Tensor:
    """Probabilities over the whole image of `size`. Outside `box` is background."""
    axes = logits.dim() - 2
    chances = logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(dim=1)[:, 1:]
    chances = resize(chances, _rounded(box[axes:] - box[:axes]))
    margins = torch.stack([box[:axes], size - box[axes:]], dim=1).flip(0).flatten()
    return functional.pad(chances, _sizes(margins, 0))


def decide(chances: torch.Tensor, threshold: float) -> torch.Tensor:
    """Each pixel's class, from the probabilities of all classes but the background."""
    if chances.shape[1] == 1:
        return (chances[:, 0] >= threshold).to(torch.uint8)
    best, index = chances.max(dim=1)
    # At 0.5 this is the likeliest class; a higher threshold favours the background.
    wins = best * (1 - threshold) >= (1 - chances.sum(dim=1)) * threshold
    return ((index + 1) * wins).to(torch.uint8)


def resize(image: torch.Tensor, size: Sequence[int], nearest: bool = False) -> torch.Tensor:
    """`image` as floats, at `size`. Shrinking a picture averages, so thin lines survive."""
    mode = "nearest" if nearest else "bilinear" if image.dim() == 4 else "trilinear"
    resample = partial(functional.interpolate, mode=mode, antialias=mode == "bilinear")
    if torch.compiler.is_exporting():
        return resample(image.float(), list(size))
    if list(image.shape[2:]) == list(size):
        return image.float()
    if image.dim() == 5 or image.is_contiguous():
        return resample(image.float(), list(size))
    # A picture lies in memory row by row, and resampling in that order is much faster.
    rows = image.transpose(2, 3).to(torch.float32, memory_format=torch.contiguous_format)
    return resample(rows, list(size)[::-1]).transpose(2, 3).contiguous()


def crop(image: torch.Tensor, box: torch.Tensor) -> torch.Tensor:
    axes = image.dim() - 2
    starts, sides = _sizes(box[:axes], 0), _sizes(box[axes:] - box[:axes], _least_side())
    for axis, (start, side) in enumerate(zip(starts, sides, strict=True), start=2):
        if torch.compiler.is_exporting():  # it cannot work out the length of a slice
            image = image.index_select(axis, torch.arange(side) + start)
        else:
            image = image.narrow(axis, start, side)
    return image


def match_channels(image: torch.Tensor, channels: int) -> torch.Tensor:
    found = image.shape[1]
    if found == channels:
        return image
    if found == 1 and image.dim() == 4:
        return image.expand(-1, channels, -1, -1)
    if (found, channels) == (3, 1) and image.dim() == 4:
        return (image * image.new_tensor(LUMA).view(1, 3, 1, 1)).sum(dim=1, keepdim=True)
    raise InputError(f"it has {found} channels, and the network takes {channels}")


def size_of(image: torch.Tensor) -> torch.Tensor:
    return torch.stack([torch.full((), side, device=image.device) for side in image.shape[2:]])


def _rounded(sides: torch.Tensor) -> list[int]:
    return _sizes((sides + 0.5).long().clamp_min(1), _least_side())


def _least_side() -> int:
    # The exporter treats a side of 1 as a case apart. The graph that it writes does not.
    return 2 if torch.compiler.is_exporting() else 1


def _sizes(values: torch.Tensor, least: int) -> list[int]:
    sizes = values.tolist()
    for size in sizes:
        torch._check(size >= least)  # tells the exporter what it cannot work out
    return sizes
