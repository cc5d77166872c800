import importlib
import inspect
import pkgutil
import shutil
from pathlib import Path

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
from monai_superunet.bundle import locate
from monai_superunet.data.layouts import find_cases
from tests.helpers import refused, retina, save, snapshot, superunet

every_bundle = pytest.mark.parametrize("name", SPECS)


@every_bundle
def test_committed_bundles_match_their_specs(name, tmp_path):
    """If this fails, run `python -m monai_superunet.authoring.build`."""
    root = locate.SHIPPED / name
    for kept in (locate.WEIGHTS, locate.RECORD, locate.SPLIT):
        if (root / kept).exists():
            (tmp_path / kept).parent.mkdir(exist_ok=True)
            (tmp_path / kept).write_bytes((root / kept).read_bytes())
    write_bundle(SPECS[name], tmp_path)
    written, committed = (
        {p.relative_to(r): b for p, b in snapshot(r).items()} for r in (tmp_path, root)
    )
    assert written == committed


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


@pytest.mark.parametrize(
    "name", [n for n in SPECS if (locate.SHIPPED / n / locate.WEIGHTS).exists()]
)
def test_shipped_weights_are_light_and_never_saw_their_test_split(name):
    root = locate.SHIPPED / name
    assert (root / locate.WEIGHTS).stat().st_size < 5e6
    assert sum(p.numel() for p in Segmenter(name).network.parameters()) <= 2.2e6
    for key in ("fingerprint", "subject"):
        seen = {case[key] for case in locate.seen_cases(root)}
        assert not seen & {case[key] for case in locate.read_split(root)["test"]}


def test_monais_own_exports_work(tmp_path):
    root = locate.SHIPPED / "chase_db1"
    files = {
        "ckpt_file": str(root / locate.WEIGHTS),
        "meta_file": str(root / locate.METADATA),
        "config_file": str(root / "configs" / "inference.json"),
    }
    ckpt_export("network_def", str(tmp_path / "model.ts"), **files)
    onnx_export("network_def", str(tmp_path / "model.onnx"), **files)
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
        if not found.name.endswith(("__main__", "label.app")):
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
    assert float(text.split("Dice")[1].split()[0]) >= 0.805


@pytest.mark.parametrize("name", ["kvasir_seg", "isic2017", "hippocampus"])
def test_shipped_weights_give_their_cards_score(name, real_data):
    root, spec = locate.SHIPPED / name, SPECS[name]
    tested = {case["name"] for case in locate.read_split(root)["test"]}
    cases = [c for c in find_cases(real_data / spec.dataset.folder, name) if c.name in tested]
    superunet("predict", *[case.image for case in cases], "-o", "out", "--bundle", name)
    Path("labels").mkdir()
    for case in cases:
        shutil.copy(case.label, "labels")
    text = superunet("evaluate", "out", "labels")
    claimed = float(locate.read_record(root)["test_scores"]["Dice"].split()[0])
    assert f"over {len(tested)} cases" in text
    assert float(text.split("Dice")[1].split()[0]) == pytest.approx(claimed, abs=0.0015)
