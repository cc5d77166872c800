"""A second `predict` into a folder: corrections, moves, changed images, and version 1's journal."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from monai_superunet.io.files import find_scans
from tests.helpers import (
    case,
    pixels_of,
    refused,
    save,
    save_ct_series,
    save_volume,
    snapshot,
    superunet,
)

SQUARE = np.pad(np.full((10, 10), 255, np.uint8), ((5, 57), (5, 73)))


@pytest.fixture
def predict(small_run):
    for seed, name in enumerate("abc"):
        save(Path(f"project/in/{name}.png"), case(seed)[0])

    def run(*options, images="project/in", out="project/out", command=superunet):
        return command("predict", images, "-o", out, "--bundle", small_run, *options)

    return run


def summary(folder="project/out"):
    return pd.read_csv(f"{folder}/summary.csv", index_col="case")


@pytest.mark.parametrize("options", [(), ("--resume",), ("--threshold", 0.7)])
def test_a_corrected_mask_is_kept_and_the_summary_and_overlay_show_it(predict, options):
    predict()
    corrected = save(Path("project/out/b.png"), SQUARE).read_bytes()
    for _ in range(2):
        assert "Kept 1 corrected mask (b.png)" in predict(*options)
        assert Path("project/out/b.png").read_bytes() == corrected
    assert summary()["corrected"].tolist() == [False, True, False]
    assert summary().loc["b", "pixels"] == 100
    assert np.isnan(summary().loc["b", "uncertainty"])
    change = np.abs(pixels_of("project/out/overlays/b.jpg").astype(int) - case(1)[0]).mean(axis=2)
    assert change[SQUARE > 0].mean() > 4 * change[SQUARE == 0].mean()


@pytest.mark.parametrize("options", [(), ("--resume",)])
def test_overwrite_replaces_a_correction(predict, options):
    predict()
    first = pixels_of("project/out/b.png")
    save(Path("project/out/b.png"), SQUARE)
    predict()
    assert "Kept" not in predict("--overwrite", *options)
    assert np.array_equal(pixels_of("project/out/b.png"), first)
    assert not summary()["corrected"].any()


def test_a_correction_of_another_image_is_measured_and_never_overwritten(predict):
    predict()
    save(Path("project/out/b.png"), SQUARE)
    predict("--overwrite", "--threshold", 0.7, images="project/in/a.png")
    assert summary()["corrected"].to_dict() == {"a": False, "b": True}
    assert summary().loc["b", "pixels"] == 100


def test_a_correction_that_cannot_be_read_is_kept_and_flagged(predict):
    predict()
    save(Path("project/out/b.png"), SQUARE[:20])
    assert "b: b.png was changed and is kept, but cannot be measured" in predict()
    assert pixels_of("project/out/b.png").shape == (20, 88)
    assert summary().loc["b", "review"]
    assert summary()["pixels"].isna().tolist() == [False, True, False]


def test_a_correction_is_flagged_once_its_image_changes(predict):
    predict()
    save(Path("project/out/b.png"), SQUARE)
    save(Path("project/in/b.png"), case(9)[0])
    for _ in range(2):
        assert "b: The image has changed" in predict("--resume")
    assert np.array_equal(pixels_of("project/out/b.png"), SQUARE)


@pytest.mark.parametrize(
    ("move", "old", "new", "images", "out"),
    [
        (shutil.move, "project", "moved", "moved/in", "moved/out"),
        (shutil.copytree, "project", "moved", "moved/in", "moved/out"),
        (shutil.move, "project/in", "moved", "moved", "project/out"),
        (shutil.move, "project/out", "moved", "project/in", "moved"),
    ],
)
def test_a_moved_folder_resumes_without_duplicates(predict, move, old, new, images, out):
    predict()
    move(old, new)
    for path in Path(images).iterdir():
        os.utime(path)
    assert "3 of 3 images are already done" in predict("--resume", images=images, out=out)
    assert sorted(path.name for path in Path(out).glob("*.png")) == ["a.png", "b.png", "c.png"]
    assert summary(out)["source"].tolist() == [
        str(Path(images, f"{n}.png").resolve()) for n in "abc"
    ]


def test_another_image_of_a_deleted_ones_name_does_not_take_its_mask(predict):
    predict()
    before = Path("project/out/a.png").read_bytes()
    Path("project/in/a.png").unlink()
    predict(images=save(Path("other/a.png"), case(7)[0]))
    assert Path("project/out/a.png").read_bytes() == before
    assert summary().index.tolist() == ["a_png", "b", "c"]


def test_rows_that_no_longer_hold_leave_the_summary_and_their_masks_stay(predict):
    predict()
    Path("project/in/c.png").unlink()
    assert "1 earlier mask whose image is gone" in predict("--resume")
    assert summary().index.tolist() == ["a", "b"]
    save(Path("project/in/b.png"), case(9)[0])
    assert "1 earlier mask whose image has changed" in predict(images="project/in/a.png")
    assert "from other weights or settings" in predict(
        "--threshold", 0.7, images="project/in/b.png"
    )
    assert summary().index.tolist() == ["b"]
    assert len(list(Path("project/out").glob("*.png"))) == 3


@pytest.mark.slow
def test_an_overwritten_dicom_slice_counts_as_a_change():
    save_ct_series(Path("ct"), np.random.default_rng(0).integers(0, 200, (24, 24, 6)))
    command = ("predict", "ct", "-o", "out", "--bundle", "hippocampus", "--resume")
    superunet(*command)
    assert "already done" in superunet(*command)
    path = Path("ct/IM3")
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "Wrote 1 mask" in superunet(*command)


@pytest.mark.slow
def test_a_corrected_volume_is_kept():
    save_volume(Path("in/v.nii.gz"), np.random.default_rng(0).random((24, 30, 20), np.float32))
    command = ("predict", "in", "-o", "out", "--bundle", "hippocampus")
    superunet(*command)
    drawn = np.pad(np.full((4, 4, 4), 2, np.uint8), ((2, 18), (2, 24), (2, 14)))
    save_volume(Path("out/v.nii.gz"), drawn)
    assert "Kept 1 corrected mask" in superunet(*command)
    assert np.array_equal(nibabel.load("out/v.nii.gz").get_fdata(), drawn)
    assert summary("out")["voxels"].tolist() == [0, 64]


def test_a_users_own_page_is_not_overwritten_and_our_pictures_are_no_input(predict):
    Path("project/out").mkdir()
    Path("project/out/report.html").write_text("<p>mine")
    assert "report.html" in predict(command=refused)
    Path("project/out/report.html").unlink()
    predict()
    assert [path.name for path in find_scans(Path("project/out"))] == ["a.png", "b.png", "c.png"]


def write_version_1(folder, name, mask):
    """A case as release 0.1 wrote it."""
    source = (folder / "in" / f"{name}.png").resolve()
    save(folder / "out" / f"{name}.png", mask, compress_level=3)
    entry = {
        "name": name,
        "source": str(source),
        "mask": f"{name}.png",
        "made_from": f"{source.stat().st_size} {source.stat().st_mtime_ns} 0123456789abcdef False",
        "trained_on": False,
        "rows": [
            {"class": "foreground", "pixels": int((mask > 0).sum()), "area_mm2": None, "share": 0.1}
        ],
    }
    journal = folder / "out" / ".superunet-journal"
    journal.mkdir(exist_ok=True)
    (journal / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.json").write_text(
        json.dumps(entry)
    )


@pytest.mark.parametrize("move", [None, shutil.move, shutil.copytree])
def test_version_1_folders_keep_their_names_and_their_corrections(predict, move):
    for name in "abc":
        write_version_1(Path("project"), name, SQUARE)
    # One correction keeps the count of pixels, and the other the file's compression.
    save(Path("project/out/b.png"), np.roll(SQUARE, 20, axis=1))
    Image.fromarray(SQUARE | SQUARE[::-1]).save("project/out/c.png", compress_level=3)
    root = Path(move("project", "moved") if move else "project")
    before = snapshot(root)
    for _ in range(2):
        assert "Kept 2 corrected" in predict("--resume", images=root / "in", out=root / "out")
    same = [before[path] == path.read_bytes() for path in sorted(root.glob("out/*.png"))]
    assert same == [False, True, True]
    assert summary(root / "out")["pixels"].tolist()[1:] == [100, 200]


def test_a_version_1_correction_that_only_its_time_shows_is_kept(predict):
    write_version_1(Path("project"), "a", SQUARE)
    os.utime(save(Path("project/out/overlays/a.jpg"), case()[0]), (0, 0))
    save(Path("project/out/a.png"), np.roll(SQUARE, 20, axis=1), compress_level=3)
    assert "Kept 1 corrected" in predict()


def test_a_newer_journal_is_refused(predict):
    predict()
    path = next(Path("project/out/.superunet-journal").iterdir())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    assert "newer release" in predict(command=refused)
