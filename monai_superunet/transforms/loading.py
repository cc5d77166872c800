"""MONAI transforms from a file to the network's input, and from its logits to a mask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from nibabel import orientations
from torch import nn

from monai_superunet.data.scheme import LabelScheme
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import MAX_VOXELS, Scan, describe_size
from monai_superunet.transforms.preparation import crop, decide, resize, restore, size_of

Item = dict[str, Any]


@dataclass(frozen=True)
class Frame:
    """Where the network's input lies in its image.

    Attributes:
        box: starts, then ends, in the turned image.
        size: of the turned image.
        turn: NiBabel's orientation from the file's axes to RAS; None for a picture.
    """

    box: torch.Tensor
    size: torch.Tensor
    turn: np.ndarray | None


class ReadImaged(Transform):
    """Replaces the path or array under `image` with a tensor, and keeps the `Scan` as `scan`."""

    def __init__(self, spatial_dims: int) -> None:
        self.spatial_dims = spatial_dims

    def __call__(self, data: Mapping[str, Any]) -> Item:
        source = data["image"]
        scan = read_image(source, self.spatial_dims)
        values = scan.values
        if values.dtype != np.uint8 or not values.flags.writeable:
            values = values.astype(np.float32)
        # MONAI Label writes its answer in the geometry that it finds under this key.
        meta = {"spatial_shape": np.array(scan.size), "original_affine": scan.affine}
        return {
            **data,
            "image": torch.from_numpy(values),
            "image_meta_dict": meta,
            "scan": scan,
            "source": "The array" if isinstance(source, np.ndarray) else str(source),
        }


class Prepared(Transform):
    """Turns `image` into the network's input, and records its `Frame` as `frame`.

    Args:
        preparation: a module from `monai_superunet.transforms.preparation`.
        spacing: millimetres along R, A and S that a volume is resampled to first.
    """

    def __init__(self, preparation: nn.Module, spacing: Sequence[float] | None = None) -> None:
        self.preparation = preparation
        self.spacing = spacing

    def __call__(self, data: Mapping[str, Any]) -> Item:
        scan: Scan = data["scan"]
        turn = None if scan.affine is None else orientations.io_orientation(scan.affine)
        image = _turned(data["image"], turn)[None]
        size = size_of(image)
        try:
            if self.spacing and scan.spacing and turn is not None:
                millimetres = np.array(scan.spacing)[np.argsort(turn[:, 0])] * size.numpy()
                image, _ = self.preparation(_resampled(image, millimetres / self.spacing))
                box = torch.cat([size * 0, size])
            else:
                image, box = self.preparation(image)
        except InputError as error:
            raise InputError(f"{data['source']}: {error}.") from None
        return {**data, "image": image[0], "frame": Frame(box, size, turn)}


class ReadLabeld(Transform):
    """Replaces the path under `label`, if there is one, with classes on the image's own grid."""

    def __init__(self, label_values: Sequence[int]) -> None:
        self.label_values = label_values

    def __call__(self, data: Mapping[str, Any]) -> Item:
        if "label" not in data:
            return dict(data)
        classes = LabelScheme.from_values(
            list(map(str, self.label_values)), self.label_values
        ).read(data["label"], data["scan"])
        return {**data, "label": torch.from_numpy(classes.copy(order="K"))}


class PrepareLabeld(Transform):
    """Brings `label` to the prepared image's grid, as each foreground class's share of a pixel.

    Only what training needs is returned: `image`, `label`, and `foreground`, a few thousand
    coordinates spread over the classes.
    """

    def __init__(self, classes: int, nearest: bool = False) -> None:
        self.classes = classes
        self.nearest = nearest

    def __call__(self, data: Mapping[str, Any]) -> Item:
        image, frame = data["image"], data["frame"]
        classes = crop(_turned(data["label"][None], frame.turn)[None], frame.box)
        shares = [
            resize((classes == value).float(), image.shape[1:], self.nearest)[0, 0]
            for value in range(1, self.classes)
        ]
        places = [(share > 0.25).nonzero() for share in shares]
        foreground = torch.cat([found[:: len(found) // 2000 + 1] for found in places])
        return {"image": image.contiguous(), "label": torch.stack(shares), "foreground": foreground}


class Restored(Transform):
    """Turns the logits under `pred` into uint8 classes (x, y[, z]) on the image's own grid.

    Each foreground class's probability is added as `probabilities`.
    """

    def __init__(self, threshold: float = 0.5) -> None:
        if not 0 < threshold < 1:
            raise InputError(f"The threshold must lie between 0 and 1, got {threshold}.")
        self.threshold = threshold

    def __call__(self, data: Mapping[str, Any]) -> Item:
        frame: Frame = data["frame"]
        logits = data["pred"].as_subclass(torch.Tensor).float().cpu()
        chances = restore(logits[None], frame.box, frame.size)[0]
        if frame.turn is not None:
            upright = orientations.axcodes2ornt("RAS")
            chances = _turned(chances, orientations.ornt_transform(upright, frame.turn))
        return {**data, "pred": decide(chances[None], self.threshold)[0], "probabilities": chances}


def _turned(values: torch.Tensor, turn: np.ndarray | None) -> torch.Tensor:
    if turn is None:
        return values
    reversed_axes = [axis + 1 for axis in range(3) if turn[axis, 1] < 0]
    values = values.flip(reversed_axes) if reversed_axes else values
    return values.permute(0, *(np.argsort(turn[:, 0]) + 1).tolist())


def _resampled(volume: torch.Tensor, sides: np.ndarray) -> torch.Tensor:
    size = np.rint(sides).clip(min=1).astype(int).tolist()
    if sides.prod() > MAX_VOXELS:
        raise InputError(
            f"at this bundle's spacing it would be {describe_size(size)}, past the limit of "
            "2 billion voxels. Check the spacing in its header"
        )
    return resize(volume.float(), size)
