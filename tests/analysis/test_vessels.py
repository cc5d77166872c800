import numpy as np
import pytest
from scipy import ndimage
from skimage import morphology

from benchmarks.shapes import CURVES, draw, errors
from monai_superunet.analysis.thinning import thin
from monai_superunet.analysis.vessels import measure_vessels

LIMITS = {"length": 0.03, "tortuosity": 0.02, "calibre": 0.05}


def measure(mask):
    return measure_vessels(mask > 0, (1, 1))


def strokes(*lines, width=7, size=300):
    x, y = np.indices((size, size))
    mask = np.zeros((size, size), bool)
    for start, end in lines:
        offset = x + 1j * y - start
        along = (offset / (end - start)).real.clip(0, 1)
        mask |= np.abs(offset - along * (end - start)) < width / 2
    return mask


def tree():
    lines, tips = [], [(200 + 380j, -110j)]
    for _ in range(4):
        lines += [(start, start + step) for start, step in tips]
        tips = [(a + b, 0.68 * b * np.exp(turn)) for a, b in tips for turn in (0.6j, -0.7j)]
    return strokes(*lines, width=5, size=400)


@pytest.mark.parametrize("square", [False, True])
@pytest.mark.parametrize("name", CURVES)
def test_drawn_curves_are_measured_to_the_stated_accuracy(name, square):
    random = np.random.default_rng(1)
    # At 15 pixels the tight wave's inner wall has a cusp.
    for width in (3, 6, 10, 13 if name == "tight wave" else 15):
        curve = CURVES[name] * np.exp(2j * np.pi * random.random()) + random.random(2) @ (1, 1j)
        for measured, error in errors(curve, width, square=square).items():
            assert abs(error) < LIMITS[measured], (width, measured)


@pytest.mark.parametrize("spacing", [(1, 0.5), (0.4, 1.2)])
@pytest.mark.parametrize("name", ["line", "half circle", "gentle wave"])
def test_pixels_need_not_be_square(name, spacing):
    for measured, error in errors(CURVES[name] * np.exp(0.5j), 8, spacing=spacing).items():
        assert abs(error) < LIMITS[measured], measured


@pytest.mark.parametrize("turn", [0, 0.3, np.pi / 4])
@pytest.mark.parametrize(
    "arms", [(0, 120, 240), (0, 90, 180), (0, 90, 180, 270), (0, 60, 180, 240)]
)
def test_a_fork_or_a_crossing_is_one_branch_point(arms, turn):
    centre = 150.3 + 150.1j
    found = measure(
        strokes(*[(centre, centre + 130 * np.exp(1j * (np.radians(a) + turn))) for a in arms])
    )
    assert found["branch_points"] == 1
    assert found["length"] == pytest.approx(130 * len(arms), rel=0.03)
    assert found["tortuosity"] == pytest.approx(1, abs=0.02)


def test_a_ring_has_a_length_and_no_tortuosity():
    found = measure(draw(60 * np.exp(2j * np.pi * np.linspace(0, 1, 900)), 8))
    assert found["length"] == pytest.approx(120 * np.pi, rel=0.01)
    assert found["calibre"] == pytest.approx(8, rel=0.02)
    assert (found["tortuosity"], found["branch_points"]) == (None, 0)


def test_a_loop_on_a_stalk_leaves_the_tortuosity_to_the_stalk():
    ring = np.abs(np.hypot(*np.indices((300, 300)) - 80.0) - 50) < 3.5
    found = measure(ring | strokes((130 + 80j, 280 + 80j)))
    assert found["length"] == pytest.approx(100 * np.pi + 150, rel=0.02)
    assert (found["tortuosity"], found["branch_points"]) == (pytest.approx(1, abs=0.01), 1)


def test_tortuosity_is_weighted_by_length():
    mask = strokes((20 + 280j, 120 + 280j))
    arc = draw(CURVES["half circle"], 7)
    mask[: arc.shape[0], : arc.shape[1]] = arc
    expected = (100 + 70 * np.pi * np.pi / 2) / (100 + 70 * np.pi)
    assert measure(mask)["tortuosity"] == pytest.approx(expected, rel=0.02)


def test_a_bump_and_a_pinhole_are_not_branches():
    mask = strokes((20 + 150j, 280 + 150j), width=11)
    mask[100:103, 155:159], mask[200, 151] = True, False
    found = measure(mask)
    assert (found["branch_points"], found["length"]) == (0, pytest.approx(260, rel=0.02))


@pytest.mark.parametrize(
    "change",
    [
        lambda mask: ndimage.rotate(mask, 30, order=0),
        lambda mask: ndimage.rotate(mask, 45, order=0),
        lambda mask: mask.repeat(2, axis=0).repeat(2, axis=1),
    ],
)
def test_unitless_measures_survive_turning_and_doubling(change):
    before, after = measure(tree()), measure(change(tree()))
    assert before["branch_points"] == 7
    for name in ("tortuosity", "fractal_dimension", "branch_points"):
        assert after[name] == pytest.approx(before[name], rel=0.03)


def test_a_quarter_turn_or_a_mirror_changes_nothing():
    mask = tree()
    assert measure(np.rot90(mask)) == measure(mask[::-1]) == measure(mask)


def test_the_fractal_dimension_runs_from_a_line_to_a_mesh():
    x, y = np.indices((400, 400))
    assert measure(draw(CURVES["line"], 5))["fractal_dimension"] == pytest.approx(1, abs=0.05)
    assert measure((x % 6 == 0) | (y % 6 == 0))["fractal_dimension"] > 1.8


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_mask_thins_as_in_scikit_image_and_has_finite_measures(seed):
    random = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(random.random(random.integers(1, 50, 2)), seed % 4)
    mask = np.pad(noise >= np.quantile(noise, random.random()), 1)
    assert thin(mask)[0].tolist() == np.flatnonzero(morphology.thin(mask)).tolist()
    found = measure(mask[1:-1, 1:-1])
    assert all(0 <= value < np.inf for value in found.values() if value is not None)


def test_a_hairpin_between_two_junctions_is_a_loop_and_not_a_tortuous_vessel():
    hairpin = [(135 + 20j, 135 + 280j), (135 + 280j, 165 + 280j), (165 + 280j, 165 + 20j)]
    found = measure(strokes((10 + 20j, 290 + 20j), *hairpin))
    assert (found["tortuosity"], found["branch_points"]) == (pytest.approx(1, abs=0.01), 2)


def test_a_large_mask_keeps_its_finest_line():
    mask = tree().repeat(6, axis=0).repeat(6, axis=1)
    before = measure(mask)
    mask[200:2200, 2380] = True
    assert before["length"] == pytest.approx(6 * measure(tree())["length"], rel=0.02)
    assert measure(mask)["length"] - before["length"] == pytest.approx(2000, rel=0.03)
