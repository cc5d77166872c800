import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from skimage.data import astronaut

from monai_superunet import Segmenter
from monai_superunet.bundle.locate import find_bundle
from monai_superunet.utils.storage import lock_folder
from tests.helpers import case, pixels_of, python, refused, retina, save, snapshot, superunet


@pytest.fixture
def quickly(small_run):
    return ("-o", "out", "--bundle", small_run)


def masks():
    return sorted(path.name for path in Path("out").glob("*.png"))


def test_demo_ends_by_pointing_at_its_page():
    assert superunet("demo").splitlines()[-1] == "Open the report: demo/report.html"
    assert 0.04 < (pixels_of("demo/retina.png") > 0).mean() < 0.15
    assert pixels_of("demo/overlays/retina.jpg").shape == (1411, 1411, 3)


def test_list_shows_bundles_weights_and_networks():
    text = superunet("list")
    assert all(word in text for word in ("chase_db1", "CHASE_DB1", "no weights", "caranet"))


def test_help_does_not_import_torch():
    assert "torch" not in python("-X", "importtime", "-m", "monai_superunet", "--help").text


@pytest.mark.slow
def test_the_outputs_agree_with_segmenter(vessels, tmp_path):
    superunet("predict", save(tmp_path / "eye.png", retina()), "-o", "out", "--probabilities")
    mask = vessels(retina())
    assert np.array_equal(pixels_of("out/eye.png"), mask * 255)
    assert np.array_equal(
        tifffile.imread("out/probabilities/eye.tif")
        >= vessels.postprocessing.transforms[0].threshold,
        mask,
    )
    (row,) = pd.read_csv("out/summary.csv").to_dict("records")
    assert (row["class"], row["pixels"]) == ("vessel", mask.sum())
    assert row["share"] == pytest.approx(mask.mean(), abs=1e-6)


@pytest.mark.slow
def test_a_flagged_case_gets_its_mask_and_is_named_last(tmp_path):
    save(tmp_path / "in" / "eye.png", retina())
    save(tmp_path / "in" / "portrait.png", astronaut())
    *_, heading, named, _ = superunet("predict", "in", "-o", "out").splitlines()
    eye, portrait = pd.read_csv("out/summary.csv").to_dict("records")
    assert heading == "Flagged for review, 1 of 2 cases:"
    assert named == f"  portrait: {portrait['review_reason']}"
    assert (eye["review"], portrait["review"]) == (False, True)
    assert 0 < eye["uncertainty"] < 1
    assert masks() == ["eye.png", "portrait.png"]


@pytest.mark.slow
def test_threshold_mirroring_and_ensembles(tmp_path):
    eye, areas = save(tmp_path / "eye.png", retina()), []
    weights = Path(shutil.copytree(find_bundle("chase_db1"), "bolder"), "models", "model.pt")
    torch.save(torch.load(weights) | {"decoder.head.bias": torch.ones(1)}, weights)
    for options in [(), ("--threshold", 0.9), ("--tta",), ("--bundle", "bolder")]:
        superunet("predict", eye, "-o", "out", "--resume", "--bundle", "chase_db1", *options)
        areas.append(pd.read_csv("out/summary.csv")["pixels"][0])
    assert len(set(areas)) == 4
    assert areas[1] < areas[0]
    assert "threshold" in refused("predict", eye, "-o", "out", "--threshold", 50)


def test_unlike_bundles_are_no_ensemble(quickly, pairs):
    assert "differ in working_size" in refused(
        "predict", pairs / "images", *quickly, "--bundle", "chase_db1"
    )


def test_names_stay_text_and_never_share_an_output(quickly, tmp_path):
    awkward = ["$1+1.png", "@network.png", "%run.png", "=SUM(A1).png", "a#b [x].png", "眼.v1.2.PNG"]
    for name in [
        *awkward,
        "a.png",
        "a.jpg",
        "left/b.png",
        "right/b.png",
        ".hidden.png",
        "__MACOSX/c.png",
    ]:
        save(tmp_path / "2018" / name, case()[0])
    superunet("predict", "2018", *quickly)
    expected = [name[:-4] for name in awkward] + ["a_png", "a_jpg", "left_b", "right_b"]
    assert masks() == sorted(f"{name}.png" for name in expected)
    assert {"'=SUM(A1)", "'@network"} <= set(pd.read_csv("out/summary.csv")["case"])


def test_a_second_folder_does_not_replace_the_firsts_masks(quickly, tmp_path):
    for seed, folder in enumerate("xy"):
        superunet("predict", save(tmp_path / folder / "a.png", case(seed)[0]), *quickly)
    assert len(masks()) == len(pd.read_csv("out/summary.csv")) == 2


def test_outputs_never_overwrite_users_files_or_become_inputs(small_run, tmp_path):
    save(tmp_path / "png" / "a.png", case()[0])
    before = snapshot(tmp_path)
    assert "would be overwritten" in refused("predict", "png", "-o", "png", "--bundle", small_run)
    assert snapshot(tmp_path) == before
    save(tmp_path / "jpg" / "a.jpg", case()[0])
    for output in ("jpg/out", "jpg/out", "jpg", "jpg", "elsewhere"):
        assert "Wrote 1 mask" in superunet("predict", "jpg", "-o", output, "--bundle", small_run)


def test_a_broken_file_is_named_and_the_rest_are_done_then_resumed(quickly, tmp_path):
    for seed in range(5):
        save(tmp_path / "in" / f"{seed}.png", case(seed)[0])
    Path("in/2.png").write_text("broken")
    assert "in/2.png" in refused("predict", "in", *quickly)
    assert masks() == ["0.png", "1.png", "3.png", "4.png"]
    save(tmp_path / "in" / "2.png", case()[0])
    Path("out/overlays/3.jpg").unlink()
    assert "Wrote 2 masks" in superunet("predict", "in", *quickly, "--resume")
    assert "5 of 5 images are already done" in superunet("predict", "in", *quickly, "--resume")
    assert len(pd.read_csv("out/summary.csv")) == 5


@pytest.mark.slow
def test_a_full_disk_leaves_no_half_written_file(quickly, pairs):
    command = ("predict", pairs / "images", *quickly, "--probabilities", "--resume")
    outcome = python(
        "-B", "-m", "monai_superunet", *command,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )  # fmt: skip
    assert outcome.status != 0
    assert "probabilities/case0.tif" in outcome.text
    assert "Traceback" not in outcome.text
    assert not list(Path("out/probabilities").iterdir())
    assert "Wrote 6 masks" in superunet(*command)


def test_missing_empty_and_busy_folders_are_refused(quickly, pairs):
    Path("empty").mkdir()
    assert "does not exist" in refused("predict", "nope", *quickly)
    assert "holds no images" in refused("predict", "empty", *quickly)
    with lock_folder(Path("out")):
        assert "in use" in refused("predict", pairs / "images", *quickly)


class Payload:
    def __reduce__(self):
        return (Path("ran").touch, ())


@pytest.mark.parametrize("fault", ["cut short", "a key short", "code", "newer"])
def test_bad_weights_and_newer_formats_are_refused_by_name(fault, small_run, pairs):
    shutil.copytree(small_run, "run")
    path = Path("run/models/model.pt")
    if fault == "cut short":
        path.write_bytes(path.read_bytes()[:5000])
    elif fault == "newer":
        path = Path("run/configs/metadata.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    else:
        torch.save(Payload() if fault == "code" else dict(list(torch.load(path).items())[1:]), path)
    text = refused("predict", pairs / "images", "-o", "out", "--bundle", "run")
    assert ("Upgrade" if fault == "newer" else "model.pt") in text
    assert not Path("ran").exists()
    with pytest.raises(ValueError, match="run"):
        Segmenter("run")
