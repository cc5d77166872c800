"""A step stays on its device and never waits for it.

Torch's `meta` device holds no values, so reading one raises, as does mixing it with the CPU.
"""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from monai_superunet.authoring import recipes
from monai_superunet.authoring.devices import for_memory
from monai_superunet.bundle.files import Bundle
from monai_superunet.training import Muon
from monai_superunet.training.losses import LossAdapter
from monai_superunet.training.samples import PreparedCases, SampleDataset
from monai_superunet.training.schedule import READ_EVERY
from monai_superunet.training.targets import LabelTargets
from monai_superunet.transforms.patches import CONTENT, FOREGROUND, foreground_points
from monai_superunet.utils.processes import pick_device
from tests.helpers import SMALL, settings, superunet

META = torch.device("meta")


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("name", ["chase_db1", "fundus_vessels", "kvasir_seg", "sarcoma"])
def test_augmentation_and_the_step_run_on_the_device(name, mode):
    bundle = Bundle.find(name)
    config = bundle.parser(bundle.config("train"), {"label_mode": mode})
    label = torch.rand(1, *[40] * bundle.spatial_dims).round()
    case = {"image": label.repeat_interleave(config["in_channels"], 0), "label": label}
    case |= {FOREGROUND: foreground_points(label), CONTENT: label[0] > 0}
    cases = PreparedCases([case] * 3, dict)
    assert not cases.keep_on(META, room=1000)
    assert cases.keep_on(META, room=2**30)
    targets = LabelTargets(bundle, mode)  # of its reader it needs only the scheme
    dataset = SampleDataset(cases, config.get_parsed_content("augmentation"), targets.for_loss)
    assert dataset.runs_on_any_device
    batch = dataset.__getitems__(range(32))
    network = config.get_parsed_content("network_def").to(META)
    loss = LossAdapter(config.get_parsed_content("loss"), 1)(
        network(batch["image"]), batch["label"]
    )
    loss.backward()
    assert {batch["image"].device, batch["label"].device, loss.device} == {META}


class Reads(TorchDispatchMode):
    """Counts the losses that are stacked to be read, and the single values that are read."""

    def __init__(self):
        super().__init__()
        self.stacks, self.values = [], 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten.stack.default and args[0][0].dim() == 0:
            self.stacks += [len(args[0])] * args[0][0].is_floating_point()
        self.values += function is torch.ops.aten._local_scalar_dense.default
        return function(*args, **(kwargs or {}))


@pytest.mark.slow
def test_a_run_reads_its_losses_only_now_and_then(pairs):
    counts = []
    for steps in (3, 3 + 2 * READ_EVERY):
        with Reads() as reads:
            length = ("--set", f"steps_per_epoch={steps}")
            superunet("train", pairs, "-o", steps, "--bundle", "chase_db1", *SMALL, *length)
        counts.append(reads.values)
    assert reads.stacks == [READ_EVERY, READ_EVERY, 3]
    assert counts[1] <= counts[0]


@pytest.mark.slow
def test_asking_for_a_cuda_graph_changes_nothing_on_a_cpu(pairs):
    for asked in (False, True):
        options = ("--device", "cpu", *settings(train__trainer__cuda_graph=asked))
        superunet("train", pairs, "-o", asked, "--bundle", "chase_db1", *SMALL, *options)
    plain, graph = (torch.load(f"{asked}/models/model.pt") for asked in (False, True))
    torch.testing.assert_close(graph, plain, atol=0, rtol=0)


def test_muon_takes_its_rates_from_tensors_as_from_numbers():
    """A CUDA graph can change a rate only in a tensor."""
    stepped = []
    for rate in (0.01, torch.tensor(0.01)):
        torch.manual_seed(0)
        conv = torch.nn.Conv2d(3, 4, 3)
        optimizer = Muon(conv.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = rate
        conv(torch.randn(2, 3, 8, 8)).square().mean().backward()
        optimizer.step()
        stepped.append(conv.state_dict())
    torch.testing.assert_close(*stepped)


def test_the_batch_and_width_grow_with_the_memory():
    recipe = recipes.volumes([48, 48, 48], [1, 1, 1])
    sizes = [for_memory(recipe, 100, gigabytes * 2**30) for gigabytes in (2, 8, 80)]
    assert [(one.batch_size, one.network["width"]) for one in sizes] == [(2, 16), (4, 32), (8, 32)]


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="there is a GPU")
def test_without_a_gpu_the_device_is_the_cpu():
    assert pick_device() == torch.device("cpu")
