"""The preprocessing of fundus photographs."""

import torch
from monai.config import KeysCollection
from torch.nn import functional

from monai_superunet.errors import InputError
from monai_superunet.transforms.base import BoxTransform
from monai_superunet.transforms.eye import distances, find_eye
from monai_superunet.transforms.field_of_view import extent, field_of_view, inner_part
from monai_superunet.transforms.intensity import match_channels
from monai_superunet.transforms.sampling import crop, resize, rounded, size_of

_TINY = 1e-6
# Of the detail in a typical photograph, whose vessels make the deviation the larger.
_DEVIATION_PER_MEDIAN = 2.2
_MOST_CONTRAST = 8


class NormalizeFundusd(BoxTransform):
    """Crops a fundus photograph to its field of view, scales that, and evens the light.

    The result has three channels, with a deviation of 1 inside the field of view and zeros around
    it. Any unit of brightness gives the same result. A photograph with no surround is used whole.

    Args:
        keys: of the photographs.
        diameter: of the field of view in the result, in pixels.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self, keys: KeysCollection, diameter: int, *, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        if not isinstance(diameter, int):
            raise InputError(f"The working size must be one number, a diameter; got {diameter}.")
        self.diameter = diameter
        cells = torch.arange(64.0)
        # A Gaussian of 1/40 of the field of view, as a matrix over a 64×64 thumbnail.
        self.blur = torch.exp(-0.5 * ((cells[:, None] - cells) / 1.6) ** 2)

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        view = field_of_view(batch)
        box = extent(view, size_of(batch))
        sides = box[2:] - box[:2]
        size = rounded(sides * self.diameter / sides.max())
        image = match_channels(resize(crop(batch, box), size), 3)
        inner = crop(inner_part(view), extent(view, size_of(view)))
        inside = (functional.interpolate(inner, size, mode="bilinear") > 0.5).float()
        return self._evenly_lit(image, inside, size), box

    def _evenly_lit(
        self, image: torch.Tensor, inside: torch.Tensor, size: list[int]
    ) -> torch.Tensor:
        small, lit = (functional.interpolate(part, (256, 256)) for part in (image, inside))
        thumbnail = functional.avg_pool2d(torch.cat([small * lit, lit], dim=1), 4)
        blur = self.blur.to(image.device)
        blurred = blur @ thumbnail @ blur
        light = blurred[:, :3] / blurred[:, 3:].clamp_min(_TINY)
        # The floor keeps noise in dark parts and channels from being amplified.
        floor = 0.3 * thumbnail[:, :3].sum() / thumbnail[:, 3].sum().clamp_min(_TINY) / 3
        light = functional.interpolate(light.abs(), size, mode="bilinear")
        detail = (image - light).div_(light.add_(floor.abs() + _TINY**2)).mul_(inside)
        rows = torch.linalg.vector_norm(detail, dim=3, keepdim=True)
        power = rows.square().sum(2, keepdim=True) / inside.sum().clamp_min(1)
        return detail.div_(power.sqrt().clamp_min(0.005))


class StandardizeFundusd(NormalizeFundusd):
    """Like `NormalizeFundusd`, for photographs in any frame or surround.

    It finds the eye by its round rim, anywhere in the picture. The contrast is scaled by the median
    at the eye's middle, so that no lesion or leftover of the surround can swamp it. A picture that
    shows no rim is used whole.

    Args:
        keys: of the photographs.
        diameter: of the eye in the result, in pixels.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def forward(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        whole = size_of(batch)
        centre, radius, found = find_eye(batch)
        radius = torch.where(found, radius, 2.0 * whole.max())
        starts = torch.minimum((centre - radius).long().clamp_min(0), whole - 1)
        sides = (torch.minimum((centre + radius).long() + 1, whole) - starts).clamp_min(1)
        box = torch.cat([starts, starts + sides])
        span = torch.where(found, torch.maximum(2 * radius, sides.max()), sides.max())
        size = rounded(sides * self.diameter / span)
        image = match_channels(resize(crop(batch, box), size), 3)
        reach = distances(centre - starts, sides / 256, 256) / radius
        light, gain = self._lighting(functional.interpolate(image, (256, 256)), reach)
        light, gain = (
            functional.interpolate(part, size, mode="bilinear") for part in (light, gain)
        )
        return (image - light).mul_(gain).clamp_(-_MOST_CONTRAST, _MOST_CONTRAST), box

    def _lighting(
        self, small: torch.Tensor, reach: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """What to subtract, and then to multiply by. `reach` is 1 on the eye's rim."""
        middle = (..., slice(64, 192, 2), slice(64, 192, 2))
        grey, usual = small.mean(dim=1, keepdim=True), small[middle].mean().abs()
        lit = ((reach < 0.96) & (grey.abs() > 0.1 * usual)).float()
        blurred = self.blur @ functional.avg_pool2d(torch.cat([small * lit, lit], 1), 4) @ self.blur
        coarse = blurred[:, :3] / blurred[:, 3:].clamp_min(_TINY)
        light = functional.interpolate(coarse, (256, 256), mode="bilinear")
        # The floor keeps noise in dark parts and channels from being amplified.
        gain = 1 / (light.abs() + 0.3 * usual + _TINY**2)
        detail = ((small[middle] - light[middle]) * gain[middle]).abs().flatten(2).sort().values
        contrast = (_DEVIATION_PER_MEDIAN * detail[..., 2048, None, None]).clamp_min(0.005)
        # A channel that is saturated at the middle shows no contrast there.
        contrast = torch.maximum(contrast, 0.7 * contrast.mean(dim=1, keepdim=True))
        dark = grey.abs() <= 0.25 * light.abs().mean(dim=1, keepdim=True) + 0.03 * usual
        inside = inner_part(((reach < 1) & ~dark).float())
        return coarse, gain * inside / contrast
