import hashlib
import importlib
import inspect
import pkgutil
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import (
    ComponentLocator,
    ConfigWorkflow,
    ckpt_export,
    onnx_export,
    verify_net_in_out,
)

import monai_superunet
from monai_superunet import Segmenter
from monai_superunet.authoring.build import write_bundle
from monai_superunet.authoring.catalogue import SPECS
from monai_superunet.bundle import files, locate
from monai_superunet.bundle.files import Bundle
from monai_superunet.data.layouts import find_cases
from tests.helpers import (
    FIXTURES,
    TRAINED,
    logits_of,
    overlap,
    pinned_input,
    refused,
    retina,
    save,
    snapshot,
    superunet,
)

every_bundle = pytest.mark.parametrize("name", SPECS)


@every_bundle
def test_committed_bundles_match_their_specs(name, tmp_path):
    """If this fails, run `python -m monai_superunet.authoring.build`."""
    root = locate.SHIPPED / name
    for kept in (files.WEIGHTS, files.REFERENCE, files.RECORD, files.SPLIT):
        if (root / kept).exists():
            (tmp_path / kept).parent.mkdir(exist_ok=True)
            (tmp_path / kept).write_bytes((root / kept).read_bytes())
    write_bundle(SPECS[name], tmp_path)
    written, committed = (
        {p.relative_to(r): b for p, b in snapshot(r).items()} for r in (tmp_path, root)
    )
    assert written == committed


@pytest.mark.slow
@every_bundle
def test_monai_accepts_the_bundle(name):
    configs = locate.SHIPPED / name / "configs"
    for config, kind in (("train.json", "train"), ("inference.json", "infer")):
        workflow = ConfigWorkflow(str(configs / config), workflow_type=kind)
        workflow.initialize()
        assert workflow.check_properties() == []
    assert not list(Path().iterdir())
    verify_net_in_out(
        "network_def", str(configs / "metadata.json"), str(configs / "inference.json"), "cpu"
    )


@pytest.mark.parametrize("name", TRAINED)
def test_shipped_weights_are_light_and_never_saw_their_test_split(name):
    root = locate.SHIPPED / name
    assert (root / files.WEIGHTS).stat().st_size < 5e6
    assert sum(p.numel() for p in Segmenter(name).network.parameters()) <= 2.2e6
    for key in ("fingerprint", "subject"):
        seen = {case[key] for case in Bundle(root).seen_cases}
        assert not seen & {case[key] for case in Bundle(root).split["test"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINED)
def test_shipped_weights_give_their_pinned_output(name):
    """New weights need new pins: their logits on a coarse grid, and their mask."""
    segmenter, pinned = Segmenter(name), np.load(FIXTURES / "shipped.npz")
    image = pinned_input(name)
    logits = logits_of(segmenter, image)
    step = max(1, logits.shape[1] // 16)
    coarse = logits[(slice(None), *[slice(None, None, step)] * segmenter.spatial_dims)]
    assert coarse == pytest.approx(pinned[f"{name}_logits"], abs=0.02, rel=0.002)
    assert overlap(segmenter(image), pinned[f"{name}_mask"]) > 0.998


@pytest.mark.parametrize("name", TRAINED)
def test_the_version_names_the_weights(name):
    bundle = Bundle.find(name)
    digest = hashlib.sha256(bundle.weights_file().read_bytes()).hexdigest()
    assert bundle.metadata["version"].endswith(f"+{digest[:8]}")
    assert bundle.metadata["version"] in bundle.metadata["changelog"]


def test_stored_configs_name_only_the_models_parts_and_the_entry_points():
    """Users' bundles freeze these names, so adding one is a promise and removing one a break."""
    text = "".join(path.read_text() for path in locate.SHIPPED.glob("*/configs/*.json"))
    assert set(re.findall(r"(?:\bsuperunet|@workflow)\.(\w+)", text)) == {
        *("Training", "Prediction", "own_folder", "own_config", "pick_device", "hide_tracebacks"),
        *("network", "dataset", "trainer", "max_epochs", "cases", "evaluator", "run"),
    }
    assert set(re.findall(r"monai_superunet\.[\w.]*\.(\w+)", text)) == {
        *("format2", "create_network", "WindowInferer"),
        *("SegmentationLoss", "Muon", "MixedPrecisionInferer"),
        *("ReadImaged", "ResizeImaged", "MatchChannelsd", "StandardizeIntensityd"),
        *("NormalizeFundusd", "Greyd", "Bilaterald", "Clahed", "ComposeMask", "LogitsToMaskd"),
        *("RandPatchd", "RandColourd", "RandSpotsd", "RandReflexd", "RandGraind"),
        *("RandBlurd", "RandRimd", "StandardizeFundusd", "NormalizeChannelsd", "RemoveComponentsd"),
    }


@pytest.mark.slow
def test_monais_own_exports_work(tmp_path):
    root = locate.SHIPPED / "chase_db1"
    given = {
        "ckpt_file": str(root / files.WEIGHTS),
        "meta_file": str(root / locate.METADATA),
        "config_file": str(root / "configs" / "inference.json"),
    }
    ckpt_export("network_def", str(tmp_path / "model.ts"), **given)
    onnx_export("network_def", str(tmp_path / "model.onnx"), **given)
    network, image, odd = (
        Segmenter("chase_db1").network,
        torch.randn(1, 3, 96, 96),
        torch.randn(1, 3, 9, 50),
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (logits,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    assert torch.allclose(torch.tensor(logits), network(image), atol=1e-3)
    assert torch.allclose(
        torch.jit.load(tmp_path / "model.ts").eval()(odd), network(odd), atol=1e-4
    )


def test_a_bundle_without_weights_says_what_to_do(tmp_path):
    text = refused("predict", save(tmp_path / "a.png", retina()), "-o", "out", "--bundle", "drive")
    assert "no trained weights" in text
    assert "superunet train" in text
    assert not (tmp_path / "out").exists()


def test_our_names_do_not_shadow_monais_in_users_configs():
    # MONAI looks short names up in every loaded module whose name starts with "monai".
    ours = set()
    for found in pkgutil.walk_packages(monai_superunet.__path__, "monai_superunet."):
        if not found.name.endswith("__main__") and ".label." not in found.name:
            module = importlib.import_module(found.name)
            ours |= {
                n
                for n, c in inspect.getmembers(module, inspect.isclass)
                if c.__module__ == found.name
            }
    locator = ComponentLocator()
    homes = {name: locator.get_component_module_name(name) for name in ours}
    assert [
        n
        for n, h in homes.items()
        if isinstance(h, list) and any(m.startswith("monai.") for m in h)
    ] == []


def test_chase_db1_beats_the_second_observer(real_data):
    photographs = sorted((real_data / "CHASE_DB1").glob("Image_1[1-4]?.jpg"))
    superunet("predict", *photographs, "-o", "out", "--bundle", "chase_db1")
    text = superunet("evaluate", "out", real_data / "CHASE_DB1")
    assert "over 8 cases" in text
    assert float(text.split("Dice")[1].split()[0]) >= 0.815


@pytest.mark.parametrize("name", ["kvasir_seg", "isic2017", "hippocampus"])
def test_shipped_weights_give_their_cards_score(name, real_data):
    root, spec = locate.SHIPPED / name, SPECS[name]
    tested = {case["name"] for case in Bundle(root).split["test"]}
    cases = [c for c in find_cases(real_data / spec.dataset.folder, name) if c.name in tested]
    superunet("predict", *[case.image for case in cases], "-o", "out", "--bundle", name)
    Path("labels").mkdir()
    for case in cases:
        shutil.copy(case.label, "labels")
    text = superunet("evaluate", "out", "labels")
    claimed = float(Bundle(root).record["test_scores"]["Dice"].split()[0])
    assert f"over {len(tested)} cases" in text
    assert float(text.split("Dice")[1].split()[0]) == pytest.approx(claimed, abs=0.0015)
