"""Loads an image as a MetaTensor, with the package's own reader."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from monai_superunet.data.channels import Channels
from monai_superunet.errors import InputError
from monai_superunet.io.channels import ChannelFiles
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan, describe_size
from monai_superunet.transforms.tensors import UNIT, Item, naming_the_file, plain, with_meta

# Pillow's modes whose numbers are not brightness. MONAI's reader passes them on as they are.
_NOT_BRIGHTNESS = ("P", "PA", "CMYK", "YCbCr", "LAB", "HSV")
# NIfTI's codes for metres and micrometres.
_NIFTI_UNITS = {1: 1000.0, 3: 0.001}


class OpenedImage(NamedTuple):
    """An image that has been read already, and what to call it."""

    name: str
    scan: Scan


class ReadImaged(MapTransform):
    """Gives a channel-first MetaTensor for a path, an array, or a tensor that is already loaded.

    A file is read as a viewer shows it, which MONAI's `LoadImaged` does not do for palettes, EXIF
    rotation, GIF or several kinds of TIFF. A picture comes out as (channels, width, height), as in
    MONAI, and its transparent parts are black.

    Args:
        keys: of the images. An array is (height, width[, channels]) or (x, y, z[, channels]), and
            has no spacing. A tensor is as `LoadImaged` leaves it, with or without
            `ensure_channel_first`.
        spatial_dims: 2 for pictures, or 3 for volumes. The other kind is refused.
        channels: where each is a file of its own, their names, with what marks each one's files.
            An image is then a case's folder, a list of files, or a dictionary of files by name.
        label_grid: the name of the channel whose grid the others are resampled to.
        allow_missing_keys: pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        spatial_dims: int,
        *,
        channels: Mapping[str, str] | None = None,
        label_grid: str | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.spatial_dims = spatial_dims
        self.channels = Channels.from_config(channels, label_grid)

    def __call__(self, data: Mapping[Hashable, Any]) -> Item:
        return {**data, **{key: self._read(data[key]) for key in self.key_iterator(data)}}

    def _read(self, source: Any) -> MetaTensor:
        if isinstance(source, torch.Tensor):
            return _adopted(source, self.spatial_dims)
        name, scan = open_image(source, self.spatial_dims, self.channels)
        affine = np.eye(4) if scan.affine is None else np.array(scan.affine, float)
        if scan.affine is None and scan.spacing:
            affine[range(scan.spatial_dims), range(scan.spatial_dims)] = scan.spacing
        unit = scan.spacing[0] / np.linalg.norm(affine[:3, 0]) if scan.spacing else 0
        meta = {
            "filename_or_obj": name,
            "affine": torch.from_numpy(affine),
            "original_affine": affine.copy(),
            "spatial_shape": np.array(scan.size),
            "original_channel_dim": 0,
            UNIT: float(f"{unit:.6g}"),
        }
        return MetaTensor(_tensor(scan.values), meta=meta)


def open_image(source: Any, spatial_dims: int, channels: Channels | None = None) -> OpenedImage:
    if isinstance(source, OpenedImage):
        return source
    if isinstance(source, MetaTensor):
        return _opened_tensor(source, spatial_dims)
    if channels and isinstance(source, str | Path | list | tuple | Mapping):
        source = channels.one_case(source)
    if not isinstance(source, str | Path | np.ndarray | ChannelFiles):
        kind = type(source).__name__
        raise InputError(f"An image is a path, a NumPy array or a MetaTensor, not a {kind}.")
    name = "The array" if isinstance(source, np.ndarray) else str(source)
    return OpenedImage(name, read_image(source, spatial_dims))


def _opened_tensor(source: MetaTensor, spatial_dims: int) -> OpenedImage:
    image = _adopted(source, spatial_dims)
    name, values = image.meta.get("filename_or_obj", "The tensor"), plain(image).numpy()
    if spatial_dims == 2:  # MONAI gives a picture a spacing of 1 where its file has none
        return OpenedImage(name, Scan(values))
    affine = image.affine.numpy()
    spacing = np.linalg.norm(affine[:3, :3], axis=0) * float(image.meta[UNIT])
    known = tuple(spacing.tolist()) if spacing.all() else None
    return OpenedImage(name, Scan(values, affine=affine, spacing=known))


def _adopted(source: torch.Tensor, spatial_dims: int) -> MetaTensor:
    meta = getattr(source, "meta", {})
    with naming_the_file(source):
        if meta.get("mode") in _NOT_BRIGHTNESS:
            raise InputError(
                f"MONAI loaded it in Pillow's mode {meta['mode']}, whose numbers are not "
                "brightness. Give its path instead"
            )
        values = _channel_first(plain(source).detach().cpu(), meta, spatial_dims).numpy()
    array = values.T if spatial_dims == 2 else np.moveaxis(values, 0, -1)
    image = with_meta(_tensor(read_image(array, spatial_dims).values), source)
    image.meta.setdefault("original_affine", image.affine.numpy().copy())
    image.meta.setdefault("spatial_shape", np.array(image.shape[1:]))
    unit = _NIFTI_UNITS.get(int(meta.get("xyzt_units", 0)) % 8, 1.0) if meta else 0.0
    image.meta.setdefault(UNIT, unit)
    return image


def _channel_first(values: torch.Tensor, meta: dict, spatial_dims: int) -> torch.Tensor:
    loaded = [int(side) for side in meta.get("spatial_shape", [])]
    shape = list(values.shape)
    if shape == loaded or (not loaded and len(shape) == spatial_dims):
        values = values[None]
    elif shape[:-1] == loaded != shape[1:]:
        values = values.movedim(-1, 0)
    elif len(shape) == len(loaded):  # cropped or resized, and still without a channel
        values = values[None]
    if spatial_dims == 2 and values.dim() == 4 and values.shape[3] == 1:
        values = values[..., 0]
    if values.dim() != spatial_dims + 1:
        axes = "width, height" if spatial_dims == 2 else "x, y, z"
        raise InputError(f"it is {describe_size(shape)}, and this bundle takes (channels, {axes})")
    return values


def _tensor(values: np.ndarray) -> torch.Tensor:
    """Bytes stay as they are, since a photograph is cropped and shrunk before it needs floats."""
    if values.dtype != np.uint8 or not values.flags.writeable or min(values.strides) < 0:
        values = values.astype(np.float32)
    return torch.from_numpy(values)
