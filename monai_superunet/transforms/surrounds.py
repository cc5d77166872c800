"""Draws what is left of a fundus photograph's surround, so that a rim is not learnt as a vessel."""

import numpy as np
import torch
from monai.config import KeysCollection

from monai_superunet.transforms.appearance import RandAppearance
from monai_superunet.transforms.tensors import Item, like, plain, sent_to


class RandRimd(RandAppearance):
    """Ends a standardised 2-D patch at a rim or a frame's edge, and clears its label beyond that.

    A strip of any colour follows the edge, and then the blank that preprocessing leaves.

    Args:
        keys: of the images.
        prob: chance that a patch gets it.
        strength: the largest value of the strip.
        label_key: of the label, which has one channel.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        prob: float = 0.15,
        strength: float = 8,
        label_key: str = "label",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.strength = strength
        self.label_key = label_key

    def _changed(self, image: torch.Tensor, item: Item) -> torch.Tensor:
        random, angle = self.R, self.R.uniform(0, 2 * np.pi)
        x, y = np.indices(image.shape[1:]) - (np.array(image.shape[1:]) / 2)[:, None, None]
        along, beyond = x * np.sin(angle) - y * np.cos(angle), x * np.cos(angle) + y * np.sin(angle)
        beyond += along**2 * random.uniform(0, 1 / 500) - random.uniform(0, 0.4) * image.shape[1]
        strip = (beyond / random.uniform(1, 6) + 0.5).clip(0, 1)
        shown = ((2 * 40 ** random.rand() - beyond) / 3).clip(0, 1)
        # The surround also pulls at the estimate of the light, which leaves a halo inside.
        halo = -random.uniform(0, 0.3) * np.exp(-np.abs(beyond) / 15) * (1 - strip)
        colour = (random.uniform(-1.2, 1) + random.normal(0, 0.3, (len(image), 1, 1))).clip(-1, 1)
        label = item[self.label_key]
        item[self.label_key] = like(plain(label) * sent_to(image.device, beyond < 0), label)
        added = sent_to(image.device, self.strength * colour * (strip + halo) * shown)
        return image * sent_to(image.device, (1 - strip) * shown) + added
