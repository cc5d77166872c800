"""Starting the server, and the bundles in MONAI Label's stock app."""

import io
import shutil
import socket
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_superunet import Segmenter
from tests.helpers import TRAINED, case, refused, retina, save, save_volume
from tests.label.servers import (
    INSTALLED,
    Server,
    brief_copy,
    free_port,
    label_server,
    running,
    voxels,
)

needs_label = pytest.mark.skipif(not INSTALLED, reason="needs MONAI Label; see .ci/label-env")
AFFINE = np.array([[0, -1.0, 0, 9], [1.2, 0, 0, -4], [0, 0, -1, 2], [0, 0, 0, 1]])


@pytest.mark.skipif(INSTALLED, reason="MONAI Label is installed")
def test_without_the_extra_it_says_how_to_install_it():
    assert "[label]" in refused("label", ".")


@needs_label
def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on port {port}" in refused("label", ".", "--port", port)


@needs_label
def test_images_that_would_share_a_label_are_refused(tmp_path):
    from monai_superunet.bundle.files import Bundle
    from monai_superunet.label.folder_datastore import FolderDatastore

    for name in ("left/a.png", "right/a.png", "right/a.jpg"):
        save(tmp_path / name, case()[0])
    with pytest.raises(ValueError, match="called 'right/a' apart from their ending"):
        FolderDatastore(tmp_path, tmp_path / "superunet", Bundle.find("rose"))


@needs_label
@pytest.mark.slow
def test_a_bundle_without_weights_is_trained_first_and_then_serves(tmp_path):
    for seed in range(3):
        save(tmp_path / "studies" / f"{seed}.png", case(seed)[0])
    with label_server(tmp_path, "studies", brief_copy("rose", "rose")) as server:
        assert server.slicer.info()["models"] == {}
        for seed in range(2):
            label = save(tmp_path / "label.png", case(seed)[1])
            assert server.put_label(str(seed), label).status_code == 200
        server.train()
        assert voxels(server.segment("2")).shape == (88, 72, 1)


@needs_label
@pytest.mark.slow
def test_every_bundle_of_one_file_a_case_works_in_the_stock_app(tmp_path):
    app = Path(shutil.copytree(Path(sys.prefix, "monailabel/sample-apps/monaibundle"), "app"))
    served = [name for name in TRAINED if name != "sarcoma"]  # MONAI Label has no channel files
    for name in served:
        brief_copy(name, app / "model" / name)
    picture = save(tmp_path / "studies" / "eye.png", retina())
    volume = save_volume(tmp_path / "studies" / "v.nii.gz", case(1, (30, 44, 32), 3)[0], AFFINE)
    settings = {"models": ",".join(served), "zoo_source": "local", "sam2": "false"}
    command = [sys.executable, "-m", "monailabel.main", "start_server", "--app", app]
    command += ["--studies", "studies", "--host", "127.0.0.1", "--port", port := free_port()]
    command += [word for pair in settings.items() for word in ("--conf", *pair)]
    url = f"http://127.0.0.1:{port}"
    with running(command, tmp_path, url, MLFLOW_DISABLE_TELEMETRY="true") as client:
        for name in served:
            image, path = ("v", volume) if name == "hippocampus" else ("eye", picture)
            answer = client.post(f"/infer/{name}", params={"image": image, "output": "image"})
            assert np.array_equal(mask_in(answer), Segmenter(name)(path))
        server = Server(client, tmp_path, "chase_db1", app / "model" / "chase_db1")
        label = save(tmp_path / "label.png", Segmenter("chase_db1")(picture))
        assert server.put_label("eye", label).status_code == 200
        server.train(run_id="")
    assert len(list(server.copy.glob("models/*.pt"))) == 2


def mask_in(answer):
    assert answer.status_code == 200, answer.text
    if answer.content.startswith(b"\x89PNG"):
        return np.array(Image.open(io.BytesIO(answer.content)))
    Path("answer.nii.gz").write_bytes(answer.content)
    volume = nibabel.load("answer.nii.gz")
    assert np.allclose(volume.affine, AFFINE, atol=1e-5)
    return np.asarray(volume.dataobj)
