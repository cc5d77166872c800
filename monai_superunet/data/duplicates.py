"""Finds images that are nearly the same, such as neighbouring frames of a video."""

import numpy as np
import torch
from torch.nn.functional import interpolate

from monai_superunet.io.scan import Scan

_SIZES = {2: (64, 64), 3: (16, 16, 16)}


def thumbnail(scan: Scan) -> bytes:
    """The image in grey, shrunk to 4,096 values and stretched over 0 to 255."""
    grey = torch.from_numpy(scan.values.mean(axis=0, dtype=np.float32))
    small = interpolate(grey[None, None], _SIZES[scan.spatial_dims], mode="area").numpy()
    stretched = (small - small.min()) / (np.ptp(small) or 1)
    return np.rint(255 * stretched).astype(np.uint8).tobytes()
