from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from monai_superunet import Segmenter
from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.bundle import locate
from tests.helpers import QUICK, TRAINED, case, overlap, refused, retina, superunet


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TRAINED if SPECS[name].spatial_dims == 2])
def test_one_file_gives_predicts_mask(name):
    superunet("export", name, "-o", "model.onnx")
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]
    assert str(locate.SHIPPED.parent).encode() not in Path("model.onnx").read_bytes()
    session, segmenter = onnxruntime.InferenceSession("model.onnx"), Segmenter(name)
    large = retina().repeat(4, axis=0).repeat(5, axis=1)
    for picture in (retina(), large, case()[0], retina()[200:201, 200:201]):
        mask, chances = session.run(["mask", "probability"], {"image": picture})
        expected = segmenter(picture)
        assert mask.shape == chances.shape == picture.shape[:2]
        assert np.array_equal(mask, expected) or overlap(mask, expected) >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TRAINED if SPECS[name].spatial_dims == 3])
def test_a_3d_bundle_exports_its_network(name):
    spec = SPECS[name]
    text = superunet("export", name, "-o", "model.onnx")
    assert f"pixdim={spec.recipe.settings['spacing']}" in text
    volume = np.zeros((1, spec.in_channels, 30, 41, 22), np.float32)
    (logits,) = onnxruntime.InferenceSession("model.onnx").run(None, {"image": volume})
    assert logits.shape == (1, spec.scheme.out_channels, 30, 41, 22)


@pytest.mark.slow
def test_preprocessing_that_cannot_be_exported_is_left_to_the_caller(pairs):
    options = ("--recipe", "huang2023", "--width", 2, "--set", "patch_size=[32,32]", *QUICK)
    superunet("train", pairs, "-o", "run", "--bundle", "drive", *options)
    text = superunet("export", "run", "-o", "model.onnx")
    assert all(words in text for words in ("network alone", "Clahed"))
    assert ".onnx" in refused("export", "run", "-o", "run/models/model.pt")
