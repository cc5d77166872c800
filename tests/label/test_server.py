"""The labelling loop over HTTP, against the real MONAI Label server."""

import io
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_superunet import Segmenter
from monai_superunet.bundle import files, locate
from monai_superunet.utils.storage import read_json, write_json
from tests.helpers import case, refused, retina, save, save_volume, snapshot

INSTALLED = find_spec("monailabel") is not None
needs_label = pytest.mark.skipif(
    not INSTALLED, reason="MONAI Label is not installed; see .ci/label-env"
)
AFFINE = np.array([[0, -1.0, 0, 9], [1.2, 0, 0, -4], [0, 0, -1, 2], [0, 0, 0, 1]])


@contextmanager
def server(*command, **environment):
    import httpx

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [sys.executable, "-m", *map(str, command), "--port", str(port)]
    with Path("server.log").open("w") as log:
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=180, trust_env=False
        ) as client:
            for _ in range(360):
                assert process.poll() is None
                try:
                    client.get("/info/")
                    break
                except httpx.ConnectError:
                    time.sleep(0.5)
            yield client
    finally:
        process.kill()
        process.wait()
        print(Path("server.log").read_text()[-5000:])  # shown when a test fails


def brief_copy(name):
    """A shipped bundle whose epochs are short."""
    root = Path(shutil.copytree(locate.SHIPPED / name, Path("mine", name))).resolve()
    path = root / "configs" / "train.json"
    write_json(path, read_json(path) | {"steps_per_epoch": 6})
    return root


def mask_of(client, model, image):
    answer = client.post(f"/infer/{model}", params={"image": image, "output": "image"})
    assert answer.status_code == 200, answer.text
    if answer.content.startswith(b"\x89PNG"):
        return np.array(Image.open(io.BytesIO(answer.content)))
    Path("answer.nii.gz").write_bytes(answer.content)
    volume = nibabel.load("answer.nii.gz")
    assert np.allclose(volume.affine, AFFINE, atol=1e-5)
    return np.asarray(volume.dataobj)


def submit(client, image, path):
    answer = client.put(
        "/datastore/label", params={"image": image}, files={"label": (path.name, path.read_bytes())}
    )
    assert answer.status_code == 200, answer.text


def fine_tune(client, model):
    assert client.post(f"/train/{model}", json={"max_epochs": 1}).status_code == 200
    for _ in range(600):
        task = client.get("/train/").json()
        if task["status"] not in ("SUBMITTED", "RUNNING"):
            break
        time.sleep(0.5)
    assert task["status"] == "DONE", task


def volume_study(folder):
    for seed in range(2):
        image, label = case(seed, (30, 44, 32), 3)
        save_volume(folder / f"v{seed}.nii.gz", image, AFFINE)
    return folder / "v1.nii.gz", save_volume(Path("corrected.nii.gz"), label, AFFINE)


@pytest.mark.skipif(INSTALLED, reason="MONAI Label is installed")
def test_without_the_extra_it_says_how_to_install_it():
    assert "[label]" in refused("label", ".")


@needs_label
def test_the_loop_on_pictures(tmp_path):
    studies, bundle = tmp_path / "my #studies", brief_copy("chase_db1")
    noise = np.random.default_rng(0).normal(0, 25, retina().shape) * (retina() > 20)
    clear = save(studies / "a.clear.TIFF", retina())
    save(studies / "b noisy.jpeg", (retina() + noise).clip(0, 255).astype(np.uint8))
    before, expected = snapshot(bundle), Segmenter(bundle)(clear)
    with server("monai_superunet", "label", studies, "--bundle", bundle) as client:
        offered = [client.post("/activelearning/least_certain").json()["id"] for _ in range(2)]
        assert offered == ["b noisy", "a.clear"]
        assert np.array_equal(mask_of(client, "chase_db1", "a.clear"), expected)
        submit(
            client, "a.clear", save(tmp_path / "corrected.png", expected | np.roll(expected, 2, 0))
        )
        fine_tune(client, "chase_db1")
        copy = studies / "superunet" / "chase_db1"
        tuned = mask_of(client, "chase_db1", "a.clear")
        assert np.array_equal(tuned, Segmenter(copy)(clear))
        assert not np.array_equal(tuned, expected)
        (kept,) = copy.glob("models/model-*.pt")
        assert kept.read_bytes() == before[bundle / files.WEIGHTS]

        for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
            assert client.get("/datastore/", headers=headers).status_code == 403
    assert snapshot(bundle) == before


@needs_label
def test_the_loop_on_volumes(tmp_path):
    (volume, label), bundle = volume_study(tmp_path / "studies"), brief_copy("hippocampus")
    with server("monai_superunet", "label", "studies", "--bundle", bundle) as client:
        assert client.post("/activelearning/least_certain").json()["id"] in ("v0", "v1")
        first = mask_of(client, "hippocampus", "v1")
        assert np.array_equal(first, Segmenter(bundle)(volume))
        submit(client, "v1", label)
        fine_tune(client, "hippocampus")
        tuned = mask_of(client, "hippocampus", "v1")
        assert np.array_equal(tuned, Segmenter("studies/superunet/hippocampus")(volume))
        assert not np.array_equal(tuned, first)


@needs_label
def test_a_bundle_without_weights_is_trained_first_and_then_serves(tmp_path):
    origin = "http://localhost:3000"
    for seed in range(3):
        save(tmp_path / "studies" / f"{seed}.png", case(seed)[0])
    with server(
        "monai_superunet",
        "label",
        "studies",
        "--bundle",
        brief_copy("rose"),
        "--allow-origin",
        origin,
    ) as client:
        info = client.get("/info/", headers={"Origin": origin})
        assert (info.json()["models"], info.headers["access-control-allow-origin"]) == ({}, origin)
        for seed in range(2):
            submit(client, str(seed), save(tmp_path / "label.png", case(seed)[1]))
        fine_tune(client, "rose")
        assert mask_of(client, "rose", "2").shape == (72, 88)


@needs_label
def test_every_trained_bundle_works_in_the_stock_app(tmp_path):
    app = Path(
        shutil.copytree(Path(sys.prefix, "monailabel/sample-apps/monaibundle"), tmp_path / "app")
    )
    trained = [n for n, root in locate.shipped_bundles().items() if (root / files.WEIGHTS).exists()]
    for name in trained:
        shutil.copytree(brief_copy(name), app / "model" / name)
    picture, (volume, _) = (
        save(tmp_path / "studies" / "eye.png", retina()),
        volume_study(tmp_path / "studies"),
    )
    settings = {"models": ",".join(trained), "zoo_source": "local", "sam2": "false"}
    command = [
        "monailabel.main",
        "start_server",
        "--app",
        app,
        "--studies",
        "studies",
        "--host",
        "127.0.0.1",
    ]
    command += [word for pair in settings.items() for word in ("--conf", *pair)]
    with server(*command, MLFLOW_DISABLE_TELEMETRY="true", PYTHONPATH=str(app)) as client:
        for name in trained:
            image, path = ("v1", volume) if name == "hippocampus" else ("eye", picture)
            assert np.array_equal(mask_of(client, name, image), Segmenter(name)(path))
        submit(client, "eye", save(tmp_path / "label.png", Segmenter("chase_db1")(picture)))
        fine_tune(client, "chase_db1")
    assert len(list(app.glob("model/chase_db1/models/*.pt"))) == 2
