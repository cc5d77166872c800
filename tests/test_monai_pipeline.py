"""A bundle's parts in a user's own MONAI code."""

import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, decollate_batch
from monai.transforms import Compose, Invertd, LoadImage, LoadImaged
from PIL import Image

from monai_superunet import Segmenter
from monai_superunet.errors import InputError
from tests.helpers import (
    TRAINED,
    hippocampus_like,
    logits_of,
    overlap,
    python,
    retina,
    save,
    save_volume,
)

# Posterior to anterior along the first axis, right to left along the second, and thick slices.
TURNED = np.array([[0, -1, 0, 9], [1, 0, 0, -4], [0, 0, 2, 2], [0, 0, 0, 1.0]])


def image_for(segmenter, folder):
    if segmenter.spatial_dims == 2:
        return save(folder / "eye.png", np.pad(retina(), ((0, 30), (50, 0), (0, 0))))
    return save_volume(folder / "a.nii.gz", hippocampus_like().swapaxes(0, 1)[..., ::2], TURNED)


@pytest.mark.slow
@pytest.mark.parametrize("loads", [True, False])
@pytest.mark.parametrize("name", [name for name in TRAINED if name != "sarcoma"])  # one file a case
def test_the_parts_in_a_data_loader_give_the_bundles_mask(name, loads, tmp_path):
    segment = Segmenter(name)
    path = image_for(segment, tmp_path)
    expected = segment(path).T if segment.spatial_dims == 2 else segment(path)
    loading = [LoadImaged("image", ensure_channel_first=True)] * loads
    transform = Compose([*loading, segment.preprocessing])
    (batch,) = DataLoader(Dataset([{"image": str(path)}] * 2, transform), batch_size=2)
    batch["pred"] = segment.inferer(batch["image"], segment.network)
    item = decollate_batch(batch)[1]
    mask = segment.postprocessing(item)["pred"]
    assert expected.any()
    assert overlap(mask.numpy(), expected) > 0.999

    inverted = Invertd("pred", transform, orig_keys="image")(item)
    assert inverted["pred"].shape[1:] == expected.shape
    assert np.allclose(inverted["pred"].affine, TURNED if expected.ndim == 3 else np.eye(4))
    assert np.allclose(mask.affine, inverted["pred"].affine)
    # Logits are interpolated here, and probabilities there.
    assert overlap(segment.postprocessing(inverted)["pred"].numpy(), expected) > 0.98


@pytest.mark.parametrize("channel_first", [True, False])
@pytest.mark.parametrize("name", ["isic2017", "hippocampus"])
def test_a_metatensor_gives_its_files_mask(name, channel_first, tmp_path):
    segment = Segmenter(name)
    path = image_for(segment, tmp_path)
    tensor = LoadImage(ensure_channel_first=channel_first)(path)
    assert np.array_equal(segment(tensor), segment(path))


def test_tensors_whose_meaning_is_unclear_are_refused(vessels, tmp_path):
    palette = save(tmp_path / "a.png", Image.fromarray(retina()).quantize())
    with pytest.raises(InputError, match=r"a\.png: .*mode P"):
        vessels(LoadImage()(palette))
    with pytest.raises(InputError, match=r"a\.nii: it is 34×48×34"):
        vessels(LoadImage()(save_volume(tmp_path / "a.nii", hippocampus_like())))
    with pytest.raises(InputError, match="not a Tensor"):
        vessels(torch.zeros(3, 40, 50))


def test_mirroring_follows_the_bundle_unless_it_is_asked_for_or_refused():
    usual, on, off = (
        logits_of(Segmenter("isic2017", tta=t), retina()) for t in (None, True, False)
    )
    assert np.array_equal(usual, on)
    assert not np.allclose(usual, off, atol=0.01)


@pytest.mark.slow
def test_using_the_package_changes_no_global_setting():
    code = """
import sys, PIL.Image, monai
def state(): return PIL.Image.MAX_IMAGE_PIXELS, sys.excepthook, list(sys.path)
before = state()
import monai_superunet.workflows.train, monai_superunet.bundle.format2
monai_superunet.Segmenter()
print("unchanged" if state() == before else state())
"""
    assert python("-c", code).text.split() == ["unchanged"]
