"""The preprocessing of Huang et al. (2023) as MONAI transforms, for pictures from 0 to 1.

Their last step, gamma, is MONAI's `AdjustContrast`. The paper gives no settings for any step.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy
from skimage.exposure import equalize_adapthist

from monai_superunet.transforms.intensity import match_channels


class Grey(Transform):
    """One channel of luma from three of colour."""

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        grey = match_channels(torch.as_tensor(image).float()[None], 1)[0]
        return convert_to_dst_type(grey, image, dtype=torch.float32)[0]


class Bilateral(Transform):
    """Smooths noise and keeps edges, over 5×5 pixels, channel by channel.

    scikit-image 0.26's `denoise_bilateral` has its kernel off centre, and so moves the picture.
    """

    def __init__(self, *, sigma_colour: float = 0.05, sigma_space: float = 1.0) -> None:
        self.sigma_colour = sigma_colour
        self.sigma_space = sigma_space

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        values = convert_to_numpy(image, np.float32)
        padded = np.pad(values, [(0, 0), (2, 2), (2, 2)], "edge")
        total, weights = np.zeros_like(values), np.zeros_like(values)
        for x, y in np.ndindex(5, 5):
            other = padded[:, x : x + values.shape[1], y : y + values.shape[2]]
            distance = ((x - 2) ** 2 + (y - 2) ** 2) / self.sigma_space**2
            weight = np.exp(-0.5 * (distance + ((other - values) / self.sigma_colour) ** 2))
            total += weight * other
            weights += weight
        return convert_to_dst_type(total / weights, image)[0]


class Clahe(Transform):
    """Contrast-limited adaptive histogram equalisation over 8×8 tiles, channel by channel."""

    def __init__(self, *, clip_limit: float = 0.01) -> None:
        self.clip_limit = clip_limit

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        equalised = [
            equalize_adapthist(channel.clip(0, 1), clip_limit=self.clip_limit)
            for channel in convert_to_numpy(image)
        ]
        return convert_to_dst_type(np.stack(equalised), image)[0]


class _OnKeys(MapTransform):
    def __init__(
        self, keys: KeysCollection, transform: Transform, allow_missing_keys: bool
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class Greyd(_OnKeys):
    """Dictionary form of `Grey`."""

    def __init__(self, keys: KeysCollection, *, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, Grey(), allow_missing_keys)


class Bilaterald(_OnKeys):
    """Dictionary form of `Bilateral`."""

    def __init__(
        self,
        keys: KeysCollection,
        *,
        sigma_colour: float = 0.05,
        sigma_space: float = 1.0,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(
            keys, Bilateral(sigma_colour=sigma_colour, sigma_space=sigma_space), allow_missing_keys
        )


class Clahed(_OnKeys):
    """Dictionary form of `Clahe`."""

    def __init__(
        self, keys: KeysCollection, *, clip_limit: float = 0.01, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, Clahe(clip_limit=clip_limit), allow_missing_keys)
