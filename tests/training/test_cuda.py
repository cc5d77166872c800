"""What only a CUDA GPU can show. Without one, `test_devices.py` checks what it can."""

import shutil

import numpy as np
import pytest
import torch

from monai_superunet import Segmenter
from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.bundle.files import Bundle
from monai_superunet.networks import NETWORKS
from monai_superunet.workflows.running import run_config
from monai_superunet.workflows.train import TrainOptions, training_config
from tests.helpers import SMALL, TRAINED, overlap, pinned_input, python, settings, superunet

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU"),
]
CHASE = ("--bundle", "chase_db1", *SMALL)
LONGER = ("--epochs", 2, *settings(steps_per_epoch=6, batch_size=8, patch_size=[64, 64]))


@pytest.fixture
def replays(monkeypatch):
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: graphs.append(g) or replay(g))
    return graphs


def train_on_sample(name, network, **overrides):
    bundle = Bundle.find(name)
    config = training_config(bundle, TrainOptions(network, overrides=overrides))
    run_config(bundle.parser(config, {"output_dir": "run"}))


def losses(run):
    return [epoch["loss"] for epoch in Bundle.find(run).record["history"]]


@pytest.mark.parametrize("network", NETWORKS)
def test_a_graph_trains_as_the_plain_step_does(network, pairs, replays):
    command = ("train", pairs, *CHASE, *LONGER, "--network", network)
    superunet(*command, "-o", "plain", *settings(train__trainer__cuda_graph=False))
    assert not replays
    superunet(*command, "-o", "graph", *settings(train__trainer__cuda_graph=True))
    assert len(replays) == 11
    assert losses("graph") == pytest.approx(losses("plain"), rel=0.03)


@pytest.mark.parametrize("network", NETWORKS)
def test_every_network_trains_on_volumes(network, replays):
    graph = {"train::trainer::cuda_graph": True}
    train_on_sample("hippocampus", network, epochs=1, steps_per_epoch=3, **graph)
    assert len(replays) == 2
    assert np.isfinite(losses("run")).all()


@pytest.mark.parametrize("name", SPECS)
def test_every_bundle_learns_its_sample(name):
    train_on_sample(name, None, epochs=2)
    first, second = losses("run")
    assert second < first
    assert Bundle.find("run").record["hardware"] == torch.cuda.get_device_name()


@pytest.mark.parametrize("name", TRAINED)
def test_a_mask_is_the_same_as_on_a_cpu(name):
    masks = [Segmenter(name, device=device)(pinned_input(name)) for device in ("cuda", "cpu")]
    assert overlap(*masks) > 0.998


def test_a_run_moves_to_a_cpu_and_back(pairs):
    superunet("train", pairs, "-o", "moved", *CHASE, *LONGER, "--device", "cuda")
    shutil.copytree("moved", "stayed")
    for epochs, device in ((3, "cpu"), (4, "cuda")):
        longer = ("train", pairs, "--resume", "--epochs", epochs)
        assert f"on {device}" in superunet(*longer, "-o", "moved", "--device", device)
        superunet(*longer, "-o", "stayed", "--device", "cuda")
    assert len(losses("moved")) == 4
    assert losses("moved") == pytest.approx(losses("stayed"), rel=0.03)


def test_more_processes_than_gpus_share_them(pairs):
    count = torch.cuda.device_count() + 1
    launch = ("-m", "torch.distributed.run", "--standalone", "--nproc_per_node", count)
    outcome = python(*launch, "-m", "monai_superunet", "train", pairs, "-o", "run", *CHASE)
    assert outcome.status == 0, outcome.text
    assert Bundle.find("run").record["processes"] == count
