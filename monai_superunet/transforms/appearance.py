"""Random changes to how a standardised patch looks. They leave its label alone."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform
from scipy import ndimage

from monai_superunet.transforms.tensors import Item, like, plain, sent_to


class RandAppearance(RandomizableTransform, MapTransform):
    """Applies a subclass's `_changed` to a share `prob` of the images."""

    def __init__(self, keys: KeysCollection, prob: float, allow_missing_keys: bool) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        return self.on_batch([dict(data)])[0]

    def on_batch(self, items: Sequence[Item]) -> list[Item]:
        """Each of `items` changed in its own way, on its device."""
        return [self._maybe_changed(dict(item)) for item in items]

    def _maybe_changed(self, item: Item) -> Item:
        if self.prob == 1 or self.R.rand() < self.prob:
            for key in self.key_iterator(item):
                item[key] = like(self._changed(plain(item[key]).float(), item), item[key])
        return item

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        raise NotImplementedError


class RandColourd(RandAppearance):
    """Changes the contrast, tint and brightness of a standardised image.

    Each number is a standard deviation.

    Args:
        keys: of the images.
        contrast: of the log gain that all channels share.
        tint: of each channel's own log gain.
        mixing: of how much each channel leaks into the others.
        brightness: of the offset of each channel.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        contrast: float = 0.15,
        tint: float = 0.1,
        mixing: float = 0,
        brightness: float = 0,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, 1, allow_missing_keys)
        self.contrast = contrast
        self.tint = tint
        self.mixing = mixing
        self.brightness = brightness

    def on_batch(self, items: Sequence[Item]) -> list[Item]:
        changed = [dict(item) for item in items]
        for key in self.key_iterator(items[0]):
            # Samples differ in size only before they are cut into patches.
            for _, group in groupby(changed, lambda item, key=key: item[key].shape):  # type: ignore[misc]
                alike = list(group)
                batch = self._recoloured(torch.stack([plain(item[key]).float() for item in alike]))
                for item, image in zip(alike, batch, strict=True):
                    item[key] = like(image, item[key])
        return changed

    def _recoloured(self, batch: torch.Tensor) -> torch.Tensor:
        count, channels = batch.shape[:2]
        shared = self.R.normal(0, self.contrast, (count, 1, 1))
        gains = np.exp(shared + self.R.normal(0, self.tint, (count, channels, 1)))
        leaks = self.R.normal(0, self.mixing, (count, channels, channels))
        offsets = sent_to(batch.device, self.R.normal(0, self.brightness, (count, channels, 1)))
        mix = sent_to(batch.device, gains * (np.eye(channels) + leaks))
        return torch.baddbmm(offsets, mix, batch.flatten(2)).view(batch.shape)


class RandSpotsd(RandAppearance):
    """Adds dark and bright blots to a standardised 2-D image, like haemorrhages and exudates.

    Args:
        keys: of the images.
        prob: chance that a patch gets any.
        count: the most blots in a patch.
        radius: the largest blot's, in pixels.
        strength: the largest change in value.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        prob: float = 0.3,
        count: int = 8,
        radius: float = 12,
        strength: float = 4,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.count = count
        self.radius = radius
        self.strength = strength

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        count = self.R.randint(1, self.count + 1)
        radii = self.radius ** self.R.uniform(0.2, 1, count)
        # Neighbours overlap into ragged clusters, as lesions do.
        middle = self.R.uniform(0, 1, 2) * image.shape[1:]
        centres = middle + self.R.normal(0, self.radius * self.R.uniform(0.5, 3), (count, 2))
        bells = [
            np.exp(-(((np.arange(side)[:, None] - centres[:, axis]) / spread) ** 2))
            for axis, side in enumerate(image.shape[1:])
            for spread in [radii * self.R.uniform(0.7, 1.4, count)]
        ]
        field = sent_to(image.device, bells[0]) @ sent_to(image.device, bells[1].T)
        blots = ((field - 0.25) * self.R.uniform(1.5, 6)).clamp(0, 1)
        change = self.R.choice([-1, 1]) * self.R.uniform(0.3, 1) * self.strength
        colour = sent_to(image.device, change * self.R.uniform(0.6, 1.2, (len(image), 1, 1)))
        return image + colour * blots


class RandReflexd(RandAppearance):
    """Draws a bright line down the wide vessels of a 2-D image, as young eyes reflect a flash.

    Args:
        keys: of the images.
        prob: chance that a patch gets it.
        strength: the largest change in value.
        label_key: of the vessels' label.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        prob: float = 0.3,
        strength: float = 3,
        label_key: str = "label",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.label_key = label_key
        self.strength = strength

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        label = plain(item[self.label_key])
        vessels = label[0 if len(label) == 1 else 1].float()
        # Blurred, a label stays near 1 only along the middle of its wide vessels.
        middle = (_blurred(vessels, self.R.uniform(2, 4)) - 0.7).clamp_min(0) / 0.3
        return image + self.R.uniform(0.3, 1) * self.strength * middle.square()


class RandGraind(RandAppearance):
    """Replaces a share of each channel of an image with grain, as in a dim photograph.

    Args:
        keys: of the images.
        prob: chance that a patch gets it.
        shares: for each channel, the largest share of its variance that becomes grain.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        prob: float = 0.5,
        shares: Sequence[float] = (0.7, 0.4, 1.0),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.shares = np.array(shares)

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        size = self.R.uniform(0.3, 1.5)
        grain = ndimage.gaussian_filter(self.R.standard_normal(image.shape), (0, size, size))
        share = self.R.uniform(0, self.shares)[:, None, None]
        added = sent_to(image.device, grain / grain.std() * np.sqrt(share))
        return image * sent_to(image.device, np.sqrt(1 - share)) + added


class RandBlurd(RandAppearance):
    """Blurs a 2-D image, as poor focus or a cataract does.

    Unlike MONAI's `RandGaussianSmoothd`, it does not fade a patch's edges.

    Args:
        keys: of the images.
        prob: chance that a patch gets it.
        sigmas: the least and the largest standard deviation of the blur, in pixels.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        prob: float = 0.3,
        sigmas: Sequence[float] = (0.5, 1.8),
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.sigmas = sigmas

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        return _blurred(image, self.R.uniform(self.sigmas[0], self.sigmas[1]))


def _blurred(image: torch.Tensor, sigma: float) -> torch.Tensor:
    matrices = []
    for side in image.shape[-2:]:
        places = np.arange(side)
        # The cap keeps out denormal numbers, which are very slow.
        weights = np.exp(-0.5 * np.minimum(((places[:, None] - places) / sigma) ** 2, 60))
        matrices.append(sent_to(image.device, weights / weights.sum(axis=1, keepdims=True)))
    return matrices[0] @ image @ matrices[1].T
