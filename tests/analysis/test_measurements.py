import json
import tracemalloc

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist
from skimage.draw import disk

from benchmarks.shapes import CURVES, draw
from monai_superunet.analysis.measurements import THIN_COLUMNS, measure_mask, thin_classes
from monai_superunet.errors import InputError
from monai_superunet.io.reader import read_image
from monai_superunet.io.scan import Scan

ONE = ["background", "thing"]


def test_lengths_are_pixels_until_a_scale_is_given():
    mask = np.zeros((30, 20), np.uint8)
    mask[5:15, 4] = 1
    scaled = Scan(mask[None], spacing=(0.5, 2.0))
    rows = [
        measure_mask(mask, ONE, thin=[], **options)[0]
        for options in ({}, {"scan": scaled}, {"scan": scaled, "pixel_size": 0.1})
    ]
    assert [row["unit"] for row in rows] == ["px", "mm", "mm"]
    assert [row["area_mm2"] for row in rows] == [None, 10, pytest.approx(0.1)]
    assert [row["longest_diameter"] for row in rows] == pytest.approx([10, 5, 1])


def test_a_volume_of_unknown_geometry_has_no_millilitres():
    mask = np.ones((3, 4, 5), np.uint8)
    (row,) = measure_mask(mask, ONE, scan=Scan(mask[None], affine=np.eye(4)))
    assert (row["voxels"], row["volume_ml"], row["unit"]) == (60, None, "px")


@pytest.mark.parametrize("size", [0, -1, float("nan"), float("inf"), (1, 2, 3)])
def test_an_impossible_pixel_size_is_refused(size):
    with pytest.raises(InputError, match="pixel size"):
        measure_mask(np.ones((4, 4), np.uint8), ONE, pixel_size=size)


@pytest.mark.parametrize(("unit", "factor"), [("mm", 1), ("meter", 1e-3)])
def test_a_ball_in_a_tilted_scan_keeps_its_size(tmp_path, unit, factor):
    affine = np.array([[0.7, 0, 0, 0], [0, 0.7, 0.6, 0], [0, 0, 1.5, 0], [0, 0, 0, 1]])
    world = (np.indices((70, 100, 36)).T - (35, 50, 18)) @ affine[:3, :3].T
    ball = (np.linalg.norm(world, axis=-1) < 20).T.astype(np.uint8)
    file = nibabel.Nifti1Image(ball, np.diag([factor] * 3 + [1]) @ affine)
    file.header.set_xyzt_units(unit)
    nibabel.save(file, tmp_path / "ball.nii")
    (row,) = measure_mask(ball, ONE, scan=read_image(tmp_path / "ball.nii", 3), pixel_size=9)
    assert row["volume_ml"] == pytest.approx(4 / 3 * np.pi * 2**3, rel=0.01)
    assert row["longest_diameter"] == pytest.approx(40, abs=1.7)


@pytest.mark.parametrize("seed", range(12))
def test_components_and_diameters_match_a_direct_search(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 12, 2 + seed % 2)
    mask = random.choice(4, shape, p=[0.6, 0.2, 0.1, 0.1]).astype(np.uint8)
    mask = np.asfortranarray(mask) if seed % 3 else mask[::-1]
    spacing = random.uniform(0.3, 3, mask.ndim)
    faces = np.concatenate([np.eye(mask.ndim), -np.eye(mask.ndim)]) / 2
    for value, row in enumerate(measure_mask(mask, "-abc", pixel_size=spacing, thin=[]), start=1):
        pieces, count = ndimage.label(mask == value, np.ones([3] * mask.ndim))
        outlines = [np.argwhere(pieces == n + 1)[:, None] + faces for n in range(count)]
        longest = [pdist(points.reshape(-1, mask.ndim) * spacing).max() for points in outlines]
        assert row["components"] == count
        assert row["share"] == (mask == value).mean()
        assert row["longest_diameter"] == pytest.approx(max(longest, default=0))


def test_a_flat_structure_in_a_volume_has_a_diameter():
    mask = np.zeros((80, 3, 80), np.uint8)
    mask[:, 1] = 1
    assert measure_mask(mask, ONE)[0]["longest_diameter"] == pytest.approx(np.hypot(80, 79))


def test_a_hundred_scattered_classes_need_no_copy_of_the_volume_each():
    blocks = np.random.default_rng(0).integers(0, 101, (12, 12, 6)).astype(np.uint8)
    mask = np.kron(blocks, np.ones((16, 16, 64), np.uint8))
    tracemalloc.start()
    rows = measure_mask(mask, list(map(str, range(101))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row["voxels"] for row in rows] == [(blocks == v).sum() * 2**14 for v in range(1, 101)]
    assert peak < 8 * mask.size


def test_an_empty_thin_class_has_the_same_columns_as_a_full_one():
    vessel = draw(CURVES["line"], 5)
    full, empty = (measure_mask(m, ONE, thin=["thing"])[0] for m in (vessel, vessel * 0))
    assert list(full) == list(empty)
    assert [empty[name] for name in THIN_COLUMNS] == [0, 0, None, None, None, 0]
    assert json.loads(json.dumps([full, empty], allow_nan=False)) == [full, empty]


def test_vessels_are_thin_and_a_crowd_of_nuclei_is_not():
    mask = np.zeros((240, 240), np.uint8)
    mask[20:220, 5:20] = 1
    for centre in np.ndindex(15, 12):
        mask[disk(np.array(centre) * 15 + (10, 40), 4)] = 2
    names = ["background", "vessel", "nucleus"]
    assert thin_classes([mask, mask * 0], names) == ["vessel"]
    vessel, nucleus = measure_mask(mask, names)
    assert vessel["length"] == pytest.approx(200, rel=0.01)
    assert (nucleus["length"], nucleus["components"]) == (None, 180)


@pytest.mark.parametrize("frame", [0, 255])
def test_density_leaves_out_the_frame_and_keeps_a_dark_lesion(frame):
    mask, image = np.zeros((700, 500), np.uint8), np.full((3, 700, 500), frame, np.uint8)
    mask[200:500, 250:255] = 1
    image[:, *disk((350, 250), 220)] = np.array([[170], [80], [30]])
    image[:, *disk((300, 200), 30)] = frame
    image[:, 40:90, 40:50] = 128  # lettering
    (row,) = measure_mask(mask, ONE, image=image)
    assert row["density"] == pytest.approx(1500 / (np.pi * 220**2), rel=0.01)


def test_the_dark_ground_of_an_angiogram_is_not_a_frame():
    mask = draw(CURVES["gentle wave"], 9)
    (row,) = measure_mask(mask, ONE, image=mask[None] * 200)
    assert row["density"] == row["share"]
