"""Between MetaTensors and plain tensors.

Every operation on a MetaTensor copies its metadata, so our transforms work on the plain tensor and
wrap the result once.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.data.utils import to_affine_nd

from monai_superunet.errors import InputError

Item = dict[Hashable, Any]
# In a MetaTensor's metadata: the millimetres in one unit of its affine, or 0 where none are known.
UNIT = "millimetres_per_unit"


def plain(values: Any) -> torch.Tensor:
    return values.as_tensor() if isinstance(values, MetaTensor) else torch.as_tensor(values)


def sent_to(device: torch.device, values: Any) -> torch.Tensor:
    """Numbers from the host as floats on `device`, without waiting for its earlier work."""
    floats = torch.from_numpy(np.ascontiguousarray(values, np.float32))
    return floats.to(device, non_blocking=device.type == "cuda")


def like(values: torch.Tensor, source: Any) -> torch.Tensor:
    """`values` with a copy of `source`'s metadata, if it has any."""
    return with_meta(values, source) if isinstance(source, MetaTensor) else values


def with_meta(values: torch.Tensor, source: Any) -> MetaTensor:
    """Like `like`, but always a MetaTensor."""
    wrapped = MetaTensor(values)
    return wrapped.copy_meta_from(source) if isinstance(source, MetaTensor) else wrapped


def affine_of(image: MetaTensor) -> np.ndarray:
    """A channel-first image's affine, with one row for each spatial axis and one more."""
    return sized_affine(image.affine, image.dim() - 1)


def sized_affine(affine: Any, spatial_dims: int) -> np.ndarray:
    return to_affine_nd(spatial_dims, np.asarray(affine, dtype=float))


def set_affine(image: MetaTensor, affine: np.ndarray) -> None:
    image.affine = torch.from_numpy(sized_affine(affine, 3))


@contextmanager
def naming_the_file(image: Any) -> Iterator[None]:
    """Put the name of `image`'s file in front of a refusal."""
    try:
        yield
    except InputError as error:
        name = getattr(image, "meta", {}).get("filename_or_obj", "The array")
        raise InputError(f"{name}: {error}.") from None
