import numpy as np
import pytest

from monai_superunet.io.scan import Scan
from monai_superunet.reports.overlays import draw_overlay


def greys(volume, mask):
    """The grey near a corner of each of the three panels."""
    return np.array(draw_overlay(Scan(volume[None]), mask, longest=300))[50, 20::100, 0].tolist()


def test_a_volumes_three_slices_share_one_window():
    volume, mask = np.full((20, 20, 20), 100, np.float32), np.zeros((20, 20, 20), np.uint8)
    volume[:, :, 0], volume[:, :, -1], mask[10, 10, 10] = 0, 400, 1
    assert greys(volume, mask) == pytest.approx([64] * 3, abs=1)


def test_soft_tissue_in_a_ct_gets_a_narrow_window():
    volume, mask = np.full((20, 20, 20), 140, np.float32), np.zeros((20, 20, 20), np.uint8)
    volume[:, :, 0], volume[:, :, -1], mask[10, 10, 10] = -1000, 2000, 1
    assert greys(volume, mask) == pytest.approx([255 * 300 / 400] * 3, abs=1)
