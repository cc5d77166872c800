"""A case whose channels are separate files, and how they become one scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.headers import frame_of_reference
from monai_superunet.io.scan import ChannelSource, Scan, describe_size

# Of the smaller of two fields of view. Below this, the two are not in one coordinate system.
_LEAST_OVERLAP = 0.25


@dataclass(frozen=True)
class Channel:
    """One of a network's inputs.

    Attributes:
        name: what it is, such as T2.
        key: what marks its files, such as t2 or nnU-Net's 0000.
    """

    name: str
    key: str


@dataclass(frozen=True)
class ChannelFiles:
    """A case's files, one for each channel.

    Attributes:
        case: their path without the channel's key, which need not exist.
        grid: the index of the channel whose grid the others are resampled to.
    """

    case: Path
    channels: tuple[Channel, ...]
    files: tuple[Path, ...]
    grid: int = 0

    @property
    def grid_file(self) -> Path:
        return self.files[self.grid]

    def __str__(self) -> str:
        return str(self.grid_file)


def stack_channels(source: ChannelFiles, scans: Sequence[Scan]) -> Scan:
    """One scan of the channels' `scans`, with the geometry and headers of the grid's channel."""
    grid, layers = scans[source.grid], []
    for path, scan in zip(source.files, scans, strict=True):
        try:
            layers.append(_on_grid(scan, path, grid, source.grid_file))
        except InputError as error:
            raise InputError(f"{path}: {error}.") from None
    kind = np.uint8 if all(layer.dtype == np.uint8 for layer in layers) else np.float32
    values = np.stack(layers, dtype=kind, casting="unsafe")
    own = map(ChannelSource, source.files, (scan.modality for scan in scans))
    return replace(grid, values=values, indices=None, channels=tuple(own))


def _on_grid(scan: Scan, path: Path, grid: Scan, grid_path: Path) -> np.ndarray:
    values = scan.values[0]
    if len(scan.values) > 1 and not (scan.values == values).all():
        raise InputError(
            f"it holds {len(scan.values)} channels, and a channel's file must hold one"
        )
    if scan is grid:
        return values
    if any(one.affine is None or one.spacing is None for one in (scan, grid)):
        if scan.size != grid.size:
            raise InputError(
                f"it is {describe_size(scan.size)} and {grid_path} is {describe_size(grid.size)}. "
                "Only volumes that state their spacing and position can be resampled"
            )
        return values
    to_scan = np.linalg.solve(scan.affine_in_millimetres, grid.affine_in_millimetres)
    if scan.size == grid.size and np.allclose(to_scan, np.eye(4), atol=1e-4):
        return values
    if len({frame_of_reference(path), frame_of_reference(grid_path)} - {None}) > 1:
        raise InputError(f"it has another frame of reference than {grid_path}. Register the two")
    return _resampled(values, to_scan, grid.size, grid_path)


def _resampled(
    values: np.ndarray, to_scan: np.ndarray, size: tuple[int, ...], grid_path: Path
) -> np.ndarray:
    from scipy.ndimage import affine_transform

    ones = np.ones(values.shape, np.uint8)
    inside = affine_transform(ones, to_scan, output_shape=size, order=0, mode="grid-constant") > 0
    smaller = min(inside.size, values.size / abs(np.linalg.det(to_scan)))
    if (overlap := np.count_nonzero(inside) / smaller) < _LEAST_OVERLAP:
        raise InputError(f"only {overlap:.0%} of it overlaps {grid_path}. Register the two")
    result = affine_transform(
        values, to_scan, output_shape=size, output=np.float32, order=1, mode="nearest"
    )
    result[~inside] = values.min()  # air in CT, and no signal in PET and MRI
    return result
