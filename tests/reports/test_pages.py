"""The pages, as a reader uses them in Chromium."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from monai_superunet.reports.cases import list_cases
from monai_superunet.reports.page import write_page
from monai_superunet.reports.views import ViewFolder
from tests.helpers import QUICK, case, pixels_of, refused, save, save_volume, superunet

pytestmark = pytest.mark.slow
AWKWARD = ["<img src=x onerror=alert(1)>", "=1+1", 'a, "b" #c %20 {{7}}', "<!--<script>", "眼"]


def names(page):
    return page.locator(".case button").all_text_contents()


def panes(page):
    """The pixels of each pane of the open case."""
    page.wait_for_selector("#panes[aria-busy=false]")
    shots = (canvas.screenshot() for canvas in page.locator("#panes canvas").all())
    return [pixels_of(io.BytesIO(shot))[..., :3].astype(int) for shot in shots]


def green(pixels):
    return pixels[..., 1] - pixels[..., 0] > 40


def saved_marks(page):
    with page.expect_download() as download:
        page.get_by_text("Save marks as CSV").click()
    return pd.read_csv(download.value.path(), index_col="case")["mark"].dropna().to_dict()


@pytest.fixture
def squares():
    """Grey images with squares of 4, 6, 8, 10 and 40 pixels a side as their masks."""
    for side in (4, 6, 8, 10, 40):
        save(Path(f"images/s{side}.png"), np.full((60, 80), 120, np.uint8))
        square = np.full((side, side), 255, np.uint8)
        save(Path(f"masks/s{side}.png"), np.pad(square, ((2, 58 - side), (2, 78 - side))))
    superunet("measure", "masks", "--images", "images", "-o", "out")


def test_cases_are_sorted_searched_and_limited(squares, visit):
    page = visit("out")
    assert names(page)[0] == "s40"
    page.locator("thead").get_by_text("Area (px)").click()
    assert names(page) == ["s4", "s6", "s8", "s10", "s40"]
    page.keyboard.press("Enter")
    assert names(page) == ["s40", "s10", "s8", "s6", "s4"]
    page.fill("#search", "S4")
    assert names(page) == ["s40", "s4"]
    page.fill("#search", "")
    page.click("#distributions summary")
    page.locator("#histograms figure", has_text="Area (px)").locator("g").last.click()
    assert names(page) == ["s40"]
    page.fill("#from", "64")
    assert names(page) == ["s40", "s10", "s8"]


def test_a_case_opens_with_its_mask_in_place_and_the_keys_go_on(squares, visit):
    page = visit("out")
    page.locator(".case button").first.press("Enter")
    (shown,) = panes(page)
    image = np.argwhere((abs(shown - 120) < 5).all(axis=2))
    scale = (image[:, 1].max() - image[:, 1].min()) / 80
    mask = (np.argwhere(green(shown)) - image.min(axis=0)) / scale
    assert [*mask.min(axis=0), *mask.max(axis=0)] == pytest.approx([2, 2, 42, 42], abs=0.4)
    page.keyboard.press("m")
    assert not green(panes(page)[0]).any()
    page.keyboard.press("m")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#name") == names(page)[1]
    assert 0 < green(panes(page)[0]).sum() < green(shown).sum() / 10
    page.keyboard.press("Escape")
    page.wait_for_selector("tbody tr:nth-child(2) .case button:focus")


def test_marks_outlast_a_reload_and_a_move_but_not_a_change_of_the_mask(squares, visit):
    page = visit("out")
    page.select_option("#sort", "+Case")
    page.locator(".case button").first.click()
    for key in ("a", "ArrowRight", "r", "ArrowRight", "a", "a", "Escape"):
        page.keyboard.press(key)
    page.reload()
    assert saved_marks(page) == {"s4": "accepted", "s6": "rejected"}
    page.select_option("#show", "rejected")
    assert names(page) == ["s6"]
    shutil.move("out", "moved")
    shutil.copy("masks/s8.png", "masks/s6.png")
    superunet("measure", "masks", "--images", "images", "-o", "moved")
    assert saved_marks(visit("moved")) == {"s4": "accepted"}
    superunet("measure", "masks", "--images", "images", "-o", "another")
    assert saved_marks(visit("another")) == {}


def test_names_stay_text_and_a_narrow_page_fits(small_run, visit):
    for name in [*AWKWARD, "long" * 40]:
        save(Path(f"in/{name}.png"), case()[0])
    superunet("predict", "in", "-o", "out", "--bundle", small_run)
    page = visit("out", width=360)
    assert set(AWKWARD) < set(names(page))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for button in page.locator("#cases .accepted").all():
        button.click()
    assert set(saved_marks(page)) == {*AWKWARD, "'=1+1", "long" * 40} - {"=1+1"}
    assert page.evaluate("[...document.images].every((picture) => picture.naturalWidth)")


def test_a_volume_scrolls_through_all_its_slices_in_one_window(visit):
    # Each slice is brighter than the last, and there are more than one sheet holds.
    ramp = np.broadcast_to(np.linspace(0, 1000, 50, dtype=np.float32), (90, 100, 50))
    mask = np.zeros(ramp.shape, np.uint8)
    mask[60:80, 70:90, 45] = 1
    save_volume(Path("images/v.nii.gz"), ramp.copy())
    save_volume(Path("masks/v.nii.gz"), mask)
    superunet("measure", "masks", "--images", "images", "-o", "out")
    page = visit("out")
    page.click(".case img")
    assert page.text_content("#slice-number") == "Slice 46 of 50"
    (shown,) = panes(page)
    row, column = np.argwhere(green(shown)).mean(axis=0) / shown.shape[:2]
    assert row < 0.3 < 0.6 < column  # anterior is up, and the patient's right is on the right
    page.keyboard.press("ArrowDown")
    assert not green(panes(page)[0]).any()
    page.fill("#slice", "10")
    page.hover("#panes")
    page.mouse.wheel(0, -100)
    page.get_by_text("Slice 12 of 50").wait_for()
    assert panes(page)[0][300, 480, 0] == pytest.approx(255 * 11 / 49, abs=3)


def test_five_thousand_cases_are_listed_a_few_at_a_time_with_the_flagged_first(visit):
    numbers = np.random.default_rng(0).permutation(5000)
    table = pd.DataFrame({"case": [f"c{n}" for n in numbers], "class": "vessel", "pixels": numbers})
    table = table.assign(uncertainty=numbers / 5000, review=numbers == 7)
    table["review_reason"] = np.where(table["review"], "Unlike the training data.", "")
    listing = list_cases(Path("out"), ViewFolder(Path("out"), "predict"), ["", "vessel"], table)
    write_page(Path("out"), "predict", "masks.html.jinja", title="Predictions", listing=listing)
    page = visit("out")
    assert names(page)[:3] == ["c7", "c4999", "c4998"]
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.click("#more")
    assert len(names(page)) == 120
    page.fill("#search", "unlike")
    assert names(page) == ["c7"]


def test_evaluate_shows_the_worst_first_with_its_reference_beside_it(squares, visit):
    shutil.copytree("masks", "labels")
    shutil.copy("masks/s40.png", "labels/s8.png")
    Path("masks/s4.png").unlink()
    command = ("evaluate", "masks", "labels", "--images", "images", "--partial", "-o")
    assert "scores/report.html" in superunet(*command, "scores")
    page = visit("scores")
    assert names(page) == ["s8", "s10", "s40", "s6"]
    assert "Not scored: 1 case with no prediction (s4)" in page.inner_text("main")
    page.click(".case img")
    predicted, true = (green(pane).sum() for pane in panes(page))
    assert predicted / true == pytest.approx(64 / 1600, rel=0.1)
    assert "report.html" in refused(*command, "out")


def test_a_runs_page_has_each_class_by_name_and_its_test_cases(visit):
    for seed in range(6):
        image, label = case(seed, classes=3)
        save(Path(f"data/images/c{seed}.png"), image)
        save(Path(f"data/masks/c{seed}.png"), label)
    superunet("train", "data", "-o", "first", "--classes", "artery=1,vein=2", *QUICK)
    page = visit(shutil.move("first", "run"))
    assert "This run was too short" in page.inner_text("main")
    assert page.locator(".means th").all_text_contents()[2:] == ["artery", "vein"]
    page.select_option("#class", "vein")
    worst = pd.read_csv("run/scores.csv").sort_values("dice").iloc[0]
    shown = page.locator("tbody td[data-heading=Dice]").first.text_content()
    assert float(shown) == pytest.approx(worst["dice_vein"], abs=0.001)
    page.click(".case img")
    assert green(panes(page)[1]).any()
    assert str(Path.cwd()) not in Path("run/report.html").read_text()
