"""The slices on which structures are drawn, and how they lie in a scan's grid.

They are the source's own, which a tilted or unevenly spaced series does not share with its grid.
"""

from dataclasses import dataclass

import numpy as np

from monai_superunet.errors import InputError
from monai_superunet.io.dicom.grid import whole
from monai_superunet.io.scan import LPS_TO_RAS, MILLIMETRES, Scan

# How far from a slice a contour or a frame may lie, as a share of the step between slices.
_TOLERANCE = 0.3
ELSEWHERE = "Pair it with the series that it was drawn on"


@dataclass(frozen=True)
class Layers:
    """A scan's slices.

    Attributes:
        size: of the scan's grid, with a picture as a volume of one slice.
        to_patient: from that grid's indices to LPS millimetres; None where the scan has no place.
        corners: the index of each slice's first pixel.
    """

    size: tuple[int, ...]
    to_patient: np.ndarray | None
    corners: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "Layers":
        size, affine = list(scan.size), scan.affine
        if scan.spatial_dims == 2:
            size.insert(scan.plane.axis if scan.plane else 2, 1)
            affine = scan.plane.affine if scan.plane else None
        to_patient = None
        if affine is not None and scan.spacing is not None:
            to_patient = LPS_TO_RAS @ affine
            to_patient[:3] *= MILLIMETRES[scan.unit]
        corners = [frame.corner for frame in scan.frames] or [(0, 0, z) for z in range(size[2])]
        return cls(tuple(size), to_patient, np.array(corners, float))

    def turned(self, axis: int) -> "Layers":
        """The slices across another axis of the grid, which is moved to the end."""
        if axis == 2 or self.to_patient is None:
            return self
        order = [*(other for other in range(3) if other != axis), axis]
        corners = np.array([(0, 0, z) for z in range(self.size[axis])], float)
        return Layers(tuple(self.size[a] for a in order), self.to_patient[:, [*order, 3]], corners)

    def indices(self, points: np.ndarray) -> np.ndarray:
        assert self.to_patient is not None
        return np.linalg.solve(self.to_patient[:3, :3], (points - self.to_patient[:3, 3]).T).T

    def points(self, indices: np.ndarray) -> np.ndarray:
        assert self.to_patient is not None
        return indices @ self.to_patient[:3, :3].T + self.to_patient[:3, 3]

    def cut(self, mask: np.ndarray, index: int, size: tuple[int, int]) -> np.ndarray:
        """The part of a mask that covers one slice of `size` pixels."""
        x, y, z = whole(self.corners[index])
        return mask.reshape(self.size)[x : x + size[0], y : y + size[1], z]

    def spread(self, drawn: dict[int, np.ndarray]) -> np.ndarray:
        """A mask on the grid from those of some slices. Each layer takes its nearest slice's."""
        mask = np.zeros(self.size, bool, order="F")
        nearest = np.abs(np.arange(self.size[2])[:, None] - self.corners[:, 2]).argmin(axis=1)
        for index, region in drawn.items():
            mask[:, :, nearest == index] = region[..., None]
        return mask


def locate(
    planes: list[np.ndarray], image: Scan, own: bool
) -> tuple[Layers, int, list[int | None]]:
    """The slices that planar point sets lie in, their axis, and each set's slice, if it has one."""
    layers = Layers.of(image)
    if layers.to_patient is None:
        raise InputError(f"its image has no position and spacing in the patient. {ELSEWHERE}")
    if not planes:
        return layers, 2, []
    indices = [layers.indices(plane) for plane in planes]
    spread = np.max([np.ptp(plane, axis=0) for plane in indices], axis=0)
    axis = 2 if spread[2] <= 2 * _TOLERANCE else int(spread.argmin())
    layers = layers.turned(axis)
    heights = np.array([plane[:, axis].mean() for plane in indices])
    inside = (heights > -0.5) & (heights < layers.size[2] - 0.5)
    distances = np.abs(heights[:, None] - layers.corners[:, 2])
    nearest = distances.argmin(axis=1)
    if not inside.any():
        raise InputError(f"it lies outside its image. {ELSEWHERE}")
    steps = np.diff(np.unique(nearest[inside]))
    # Drawn on thicker slices, it would mark only every second or third of these.
    striped = not own and len(steps) > 1 and steps.min() > 1 and not (steps % steps.min()).any()
    if striped or spread[axis] > 2 * _TOLERANCE or distances.min(axis=1)[inside].max() > _TOLERANCE:
        raise InputError(f"it was drawn on other slices than its image's. {ELSEWHERE}")
    return layers, axis, [int(n) if kept else None for n, kept in zip(nearest, inside, strict=True)]


def in_slice(layers: Layers, index: int, points: np.ndarray) -> np.ndarray:
    """The (x, y) indices of points, moved as the pixels of their slice were."""
    corner = layers.corners[index, :2]
    return layers.indices(points)[:, :2] + whole(corner) - corner


def resampled(region: np.ndarray, corners: np.ndarray, layers: Layers) -> np.ndarray:
    """A frame on the grid of a slice. It may be cropped, mirrored, transposed or finer."""
    sides = corners[1:] - corners[0]
    if abs(sides[0, 1]) > abs(sides[0, 0]):
        region, sides = region.T, sides[::-1]
    if max(abs(sides[0, 1]), abs(sides[1, 0])) > 0.5:
        raise InputError(f"it is rotated against its image. {ELSEWHERE}")
    picks = [
        whole((np.arange(layers.size[axis]) - corners[0, axis]) / sides[axis, axis] * side)
        for axis, side in enumerate(region.shape)
    ]
    x, y = (pick.clip(-1, side) + 1 for pick, side in zip(picks, region.shape, strict=True))
    return np.pad(region, 1)[x][:, y]
