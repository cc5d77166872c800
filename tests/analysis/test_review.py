import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from monai.networks import nets
from skimage import data as samples

from monai_superunet import Segmenter
from monai_superunet.analysis.features import FeatureProbe
from monai_superunet.analysis.reference import Reference, weights_digest
from monai_superunet.analysis.review import Reviewer, uncertainty
from monai_superunet.analysis.volume_ranges import VolumeFacts, VolumeRanges
from monai_superunet.authoring.references import write_reference
from monai_superunet.bundle.files import REFERENCE, WEIGHTS, Bundle
from monai_superunet.errors import InputError
from monai_superunet.io.scan import Scan
from tests.helpers import SMALL, case, retina, save, save_volume, superunet

UNLIKE = "The image looks unlike the training images."


@pytest.fixture
def run(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "run")


def ct(seed, shift=0, modality="CT"):
    values = np.random.default_rng(seed).normal(40, 30, (1, 20, 20, 20)).astype(np.float32)
    values[:, : 2 + 3 * seed] = -1000
    return Scan(values + shift, np.eye(4), spacing=(2.0, 2.0, 2.0), modality=modality)


def test_uncertainty_ignores_the_size_of_the_background():
    chances = np.full((2, 100, 100), 0.02, np.float32)
    chances[0, 0, :2], chances[1, 0, 2] = 0.5, 1
    assert uncertainty(chances) == uncertainty(chances[:, :1]) == pytest.approx(0.25)
    assert uncertainty(chances[:, 1:]) is None


@pytest.mark.slow
def test_predict_and_analyse_flag_an_astronaut_and_pass_an_eye(tmp_path, vessels):
    images = {"astronaut": samples.astronaut(), "blank": retina() * 0, "eye": samples.retina()}
    for name, pixels in images.items():
        save(tmp_path / "in" / f"{name}.png", pixels)
    printed = superunet("predict", "in", "-o", "out", "--pixel-size", 0.01)
    rows = pd.read_csv("out/summary.csv").set_index("case")
    assert rows["review"].to_dict() == {"astronaut": True, "blank": True, "eye": False}
    assert f"astronaut: {UNLIKE}" in printed
    assert "blank: The image is blank." in printed
    assert (tmp_path / "out" / "astronaut.png").exists()
    assert rows.loc["blank", "length"] == 0

    result = vessels.analyse("in/eye.png", pixel_size=0.01)
    assert (result.review, result.review_reason) == (False, "")
    assert result.mask.shape == result.probabilities.shape[1:]
    assert result.uncertainty == pytest.approx(rows.loc["eye", "uncertainty"], rel=1e-3)
    assert result.measurements[0]["length"] == pytest.approx(rows.loc["eye", "length"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", [b.root.name for b in Bundle.shipped() if b.has_weights])
def test_each_shipped_reference_describes_its_weights_and_flags_noise(name):
    segment = Segmenter(name)
    assert Reviewer(segment.network, segment.bundle.reference).caveat == ""
    assert (segment.bundle.root / REFERENCE).stat().st_size < 300_000
    channels = segment.network.in_channels
    noise = np.random.default_rng(0).random((40,) * segment.spatial_dims + (channels,))
    assert UNLIKE in segment.review(noise.astype(np.float32)).review_reason


@pytest.mark.slow
def test_a_whole_head_is_too_large_for_the_hippocampus_bundle(tmp_path):
    values = np.random.default_rng(0).random((20, 20, 65), np.float32)
    path = save_volume(tmp_path / "head.nii", values, np.diag([2, 2, 2, 1]))
    assert "covers 40×40×130 mm" in Segmenter("hippocampus").review(path).review_reason


@pytest.mark.slow
@pytest.mark.parametrize("network", ["super_unet", "monai.networks.nets.SegResNet"])
def test_a_users_run_of_a_few_cases_knows_its_own_kind(pairs, network):
    superunet("train", pairs, "-o", "run", "--bundle", "chase_db1", "--network", network, *SMALL)
    segment = Segmenter("run")
    assert len(segment.bundle.reference.probe.layers) == 12
    assert UNLIKE in segment.review(samples.checkerboard()).review_reason
    assert UNLIKE not in segment.review(case(50)[0]).review_reason


@pytest.mark.slow
def test_the_verdict_is_the_same_in_torch_and_from_several_threads(run):
    segment, images = Segmenter(run), [case(50)[0], samples.checkerboard()] * 3
    expected = [segment.review(image) for image in images]
    segment.inferer.accelerate = False
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(segment.review, images))
    assert [one.review_reason for one in found] == [one.review_reason for one in expected]
    assert found[0].uncertainty == pytest.approx(expected[0].uncertainty, abs=1e-2)


@pytest.mark.slow
def test_an_ensemble_is_judged_by_its_first_member(run, small_run, tmp_path):
    bundle = Bundle(run)
    bundle.write_config("inference", bundle.config("inference") | {"ensemble": [str(small_run)]})
    save(tmp_path / "in" / "board.png", samples.checkerboard())
    assert UNLIKE in superunet("predict", "in", "-o", "out", "--bundle", run)


@pytest.mark.slow
def test_a_bundle_with_no_reference_says_so_and_can_be_given_one(run, pairs, tmp_path):
    (run / REFERENCE).unlink()
    save(tmp_path / "in" / "blank.jpg", np.full((60, 60, 3), (200, 90, 40), np.uint8))
    printed = superunet("predict", "in", "-o", "out", "--bundle", run)
    assert "stores nothing about its training images" in printed
    assert "blank: The image is blank." in printed
    assert write_reference(Bundle(run), pairs).cases == len(Bundle(run).seen_cases)
    assert UNLIKE in Segmenter(run).review(samples.checkerboard()).review_reason


@pytest.mark.slow
def test_features_of_other_weights_are_not_used(run, tmp_path):
    weights = torch.load(run / WEIGHTS)
    torch.save(weights | {"stem.weight": weights["stem.weight"] * 3}, run / WEIGHTS)
    save(tmp_path / "in" / "own.png", case(50)[0])
    printed = superunet("predict", "in", "-o", "out", "--bundle", run)
    assert "weights have changed" in printed
    assert UNLIKE not in printed


def test_a_damaged_or_newer_reference_is_refused_by_name(tmp_path):
    path = tmp_path / "review.safetensors"
    safetensors.numpy.save_file({}, path, {"reference": json.dumps({"format_version": 99})})
    with pytest.raises(InputError, match=r"review\.safetensors has format 99"):
        Reference.load(path)
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(InputError, match=r"review\.safetensors is cut short"):
        Reference.load(path)


@pytest.mark.parametrize("may_be_empty", [False, True])
def test_an_empty_mask_is_flagged_only_where_labels_are_never_empty(may_be_empty):
    network, scan = torch.nn.Conv2d(3, 1, 1), Scan(case()[0].T)
    reviewer = Reviewer(network, Reference(9, weights_digest(network), may_be_empty=may_be_empty))
    review = reviewer(scan, torch.zeros(3, 8, 8), np.zeros((1, 8, 8)), np.zeros((8, 8)))
    assert review.rank == ((False, 0) if may_be_empty else (True, 1))


def test_a_network_of_one_fixed_size_is_probed_at_that_size():
    network, image = (
        nets.ViTAutoEnc(1, 48, 16, 1, 2, 8, 8, 1, 1, spatial_dims=2),
        torch.rand(1, 90, 70),
    )
    probe = FeatureProbe.choose(network.eval(), image, (48, 48))
    assert probe.size == [48, 48]
    assert len(probe(network, image)) == len(probe.layers) + 1 > 3


def test_each_departure_of_a_volume_is_named():
    known = [VolumeFacts.of(ct(seed)) for seed in range(4)]
    ranges = VolumeRanges.fit(known, [True])

    def reasons(scan, usual=ranges):
        return " ".join(usual.departures(VolumeFacts.of(scan)))

    assert reasons(ct(2)) == reasons(replace(ct(2), spacing=None, modality=None)) == ""
    assert "far higher" in reasons(ct(2, 1024))
    assert "far lower" in reasons(ct(2, -1024))
    assert reasons(ct(2, 1024), VolumeRanges.fit(known, [False])) == ""
    assert reasons(ct(2, modality="MR")) == "The scan is MR, and the training scans are CT."
    assert "at least 40×40×40 mm" in reasons(replace(ct(2), spacing=(0.2, 0.2, 0.2)))


@pytest.mark.slow
def test_a_run_on_ct_flags_a_scan_whose_offset_was_lost(tmp_path):
    for seed in range(6):
        values, label = ct(seed % 3).values[0] + seed, np.zeros((20, 20, 20), np.uint8)
        label[12:18, 2 * seed : 2 * seed + 7, 4:14] = 1
        save_volume(tmp_path / "data" / "images" / f"{seed}.nii", values + 100 * label)
        save_volume(tmp_path / "data" / "labels" / f"{seed}.nii", label)
    superunet("train", "data", "-o", "run", "--epochs", 1, "--set", "steps_per_epoch=2")
    segment = Segmenter("run")
    assert "far higher" in segment.review(ct(1, 1024).values[0]).review_reason
    assert "far" not in segment.review(ct(1).values[0]).review_reason
