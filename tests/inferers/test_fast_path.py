"""The fast path gives what the plain one does."""

import copy
import subprocess
import sys

import pytest
import torch
from monai.inferers import SlidingWindowInferer

from monai_superunet.inferers import NetworkEnsemble, WindowInferer
from monai_superunet.networks import NETWORKS, create_network

pytestmark = pytest.mark.usefixtures("_without_gradients")


@pytest.fixture
def _without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def small(name="super_unet_plain", dims=2):
    return create_network(name, dims, 3, 2, width=4).eval()


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [[(90, 141), (5, 3)], [(20, 17, 9)]])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_gives_the_same_logits(name, sizes, caplog):
    network, inferer = small(name, len(sizes[0])), WindowInferer([256] * len(sizes[0]))
    for module in network.modules():  # fresh statistics would hide a norm that was left out
        if getattr(module, "running_var", None) is not None:
            module.running_var.uniform_(0.5, 2), module.running_mean.normal_(0, 0.2)
    for size in sizes:
        image = torch.randn(2, 3, *size)
        assert torch.allclose(inferer(image, network), network(image), atol=1e-3)
    falls_back = inferer.runtime.forward_of(network, image) is network
    assert falls_back == (name in ("segnet", "caranet", "super_unet_dinov2"))
    assert caplog.text.count("runs in PyTorch") == (name in ("segnet", "caranet"))


@pytest.mark.parametrize("name", ["super_unet", "dynunet"])
def test_thick_slices_give_the_same_logits(name):
    options = {"stem_stride": 2, "smooth": True, "expansion": 1} if name == "super_unet" else {}
    network = create_network(name, 3, 1, 3, width=4, levels=3, spacing=[1, 1, 5], **options).eval()
    image, inferer = torch.randn(1, 1, 20, 17, 5), WindowInferer([64] * 3)
    assert torch.allclose(inferer(image, network), network(image), atol=1e-4)
    assert inferer.runtime.forward_of(network, image) is not network


@pytest.mark.slow
def test_predicting_loads_no_telemetry_and_one_runtime(tmp_path):
    program = (
        "import sys, numpy; from monai_superunet import Segmenter;"
        "Segmenter('kvasir_seg')(numpy.zeros((40, 40, 3), 'uint8'));"
        "names = 'openvino', 'openvino_telemetry', 'onnxruntime';"
        "print(list(filter(sys.modules.get, names)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "['openvino']\n"


def test_changed_weights_are_noticed():
    network, image, inferer = small(), torch.randn(1, 3, 40, 40), WindowInferer([64, 64])
    before = inferer(image, network)
    session = inferer.runtime.forward_of(network, image)
    assert inferer.runtime.forward_of(network, image) is session
    assert copy.deepcopy(inferer).runtime.forward_of(network, image) is not session
    network.decoder.head.bias.data += 1
    assert torch.allclose(inferer(image, network), before + 1, atol=1e-4)


def test_fixed_windows_are_monais_own():
    network, image = small(), torch.randn(1, 3, 70, 30)
    stock = SlidingWindowInferer((48, 48), 4, 0.25, "gaussian", padding_mode="replicate")
    ours = WindowInferer([48, 48], 4, 0.25, fixed=True)
    assert torch.allclose(ours(image, network), stock(image, network), atol=1e-4)


@pytest.mark.parametrize("side", [101, 187, 333, 1000])
def test_a_large_image_is_covered_with_little_repeated_work(side):
    seen, image = [], torch.randn(1, 1, side, 20)
    stitched = WindowInferer([100, 100])(
        image, lambda window: seen.append(window.numel()) or window.clone()
    )
    assert torch.allclose(stitched, image, atol=1e-5)
    assert sum(seen) < 1.2 * image.numel()


def test_many_classes_get_windows_whose_logits_stay_small():
    network, seen = create_network("super_unet_plain", 3, 1, 200, width=1, levels=2).eval(), []
    network.register_forward_hook(lambda _, given, logits: seen.append(logits.shape[2]))
    logits = WindowInferer([128] * 3, accelerate=False)(torch.zeros(1, 1, 100, 4, 4), network)
    assert logits.shape == (1, 200, 100, 4, 4)
    assert 200 * max(seen) ** 3 < 2**24


@pytest.mark.parametrize(("axes", "passes"), [(None, 1), ([], 1), ([0], 2)])
def test_a_volume_is_mirrored_only_as_in_training(axes, passes):
    volume, seen = torch.arange(6.0).expand(1, 1, 4, 5, 6), []
    inferer = WindowInferer([8, 8, 8], mirror=True, mirror_axes=axes, accelerate=False)
    inferer(volume, lambda window: seen.append(window) or window)
    assert len(seen) == passes
    assert all(torch.equal(window, volume) for window in seen)


def test_mirroring_and_ensembles_average():
    one, other, image = small(), small(), torch.randn(1, 3, 32, 48)
    mirrored = WindowInferer([64, 64], mirror=True)
    passes = [one(image.flip(axes)).flip(axes) for axes in ([], [2], [3], [2, 3])]
    assert torch.allclose(mirrored(image, one), sum(passes) / 4, atol=1e-5)
    assert not torch.allclose(mirrored(image, one), passes[0], atol=1e-3)
    both = WindowInferer([64, 64])(image, NetworkEnsemble([one, other]).eval())
    assert torch.allclose(both, (one(image) + other(image)) / 2, atol=1e-4)
