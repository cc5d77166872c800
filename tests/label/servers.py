"""Real servers on loopback, and the requests that 3D Slicer's plugin makes of them."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

from monai_superunet.bundle import locate
from monai_superunet.utils.storage import read_json, write_json
from tests.helpers import FIXTURES

INSTALLED = find_spec("monailabel") is not None
NEEDS_LABEL = [
    pytest.mark.slow,
    pytest.mark.skipif(not INSTALLED, reason="MONAI Label is not installed; see .ci/label-env"),
]
LAST_RELEASE = FIXTURES / "runs_v1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, folder, url, **environment):
    """An HTTP client of a server that runs in `folder`, and prints to `server.log` there."""
    import httpx

    log = Path(folder, "server.log")
    with log.open("w") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=file,
            stderr=file,
            cwd=folder,
            env=os.environ | environment,
        )
    try:
        with httpx.Client(base_url=url, timeout=180, trust_env=False) as client:
            for _ in range(900):
                assert process.poll() is None, log.read_text()
                try:
                    client.get("/info/")
                    break
                except httpx.ConnectError:
                    time.sleep(0.2)
            client.process = process
            yield client
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-5000:])  # shown when a test fails


@dataclass
class Server:
    """MONAI Label with one model. `copy` is the bundle that it serves and trains."""

    http: Any
    folder: Path
    model: str
    copy: Path

    @property
    def slicer(self):
        """The plugin holds a copy of this client."""
        from monailabel.client import MONAILabelClient

        return MONAILabelClient(str(self.http.base_url), str(self.folder))

    def options(self, section):
        """As the plugin's `getParamsFromConfig`, which sends back every default."""
        config = self.slicer.info()[section][self.model]["config"]
        return {k: v[0] if isinstance(v, list) else v for k, v in config.items()}

    def segment(self, image):
        """As its `onClickSegmentation`."""
        import SimpleITK

        asked = self.options("models") | {"result_extension": ".nrrd", "result_dtype": "uint8"}
        file, _ = self.slicer.infer(self.model, image, asked)
        return SimpleITK.ReadImage(file)

    def submit(self, image, labelmap, names):
        """As its `onSaveLabel`."""
        import SimpleITK

        SimpleITK.WriteImage(labelmap, file := str(self.folder / "submitted.nii.gz"))
        info = [{"name": name, "idx": n + 1} for n, name in enumerate(names)]
        self.slicer.save_label(image, file, params={"label_info": info})

    def put_label(self, image, path):
        files = {"label": (path.name, path.read_bytes())}
        return self.http.put("/datastore/label", params={"image": image}, files=files)

    def train(self, **changes):
        """As its `onTraining`."""
        self.slicer.train_start(self.model, self.options("trainers") | {"max_epochs": 1} | changes)
        self.wait_for_training()

    def wait_for_training(self):
        for _ in range(1500):
            task = self.http.get("/train/").json()
            if task.get("status", "SUBMITTED") not in ("SUBMITTED", "RUNNING"):
                break
            time.sleep(0.2)
        assert task["status"] == "DONE", "\n".join(task["details"])


@contextmanager
def label_server(folder, studies, bundle, *options, host="127.0.0.1", **environment):
    port = free_port()
    command = [sys.executable, "-m", "monai_superunet", "label", studies, "--bundle", bundle]
    command += ["--host", host, "--port", port, *options]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    with running(command, folder, url, **environment) as client:
        (copy,) = folder.glob(f"*/superunet/{bundle.name}")
        yield Server(client, folder, bundle.name, copy)


@contextmanager
def orthanc(folder, user, password):
    program = shutil.which("Orthanc", path=os.environ["PATH"] + ":/usr/sbin")
    plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
    if not (program and plugin.exists()):
        pytest.skip("needs Debian's orthanc and orthanc-dicomweb")
    port = free_port()
    settings = {
        "Plugins": [str(plugin)],
        "HttpPort": port,
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": {user: password},
    }
    folder.mkdir(exist_ok=True)
    (folder / "orthanc.json").write_text(json.dumps(settings))
    with running([program, "orthanc.json"], folder, f"http://127.0.0.1:{port}") as client:
        client.auth = (user, password)
        yield client


def brief_copy(bundle, destination, names=()):
    """A bundle whose epochs are short, perhaps with other names for its classes."""
    root = Path(shutil.copytree(locate.find_bundle(bundle), destination)).resolve()
    train, metadata = (root / "configs" / f"{name}.json" for name in ("train", "metadata"))
    write_json(train, read_json(train) | {"steps_per_epoch": 6})
    if names:
        described = read_json(metadata)
        classes = described["network_data_format"]["outputs"]["pred"]["channel_def"]
        classes.update({str(n): name for n, name in enumerate(names, 1)})
        write_json(metadata, described)
    return root


def assert_same_grid(mask, image):
    """`image` may be a picture, which Slicer holds as a volume of one slice."""
    mask = mask[:, :, 0] if image.GetDimension() == 2 else mask
    assert mask.GetSize() == image.GetSize()
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(mask, part)() == pytest.approx(getattr(image, part)(), abs=1e-4)


def voxels(image):
    """In (x, y, z) order."""
    import SimpleITK

    return SimpleITK.GetArrayFromImage(image).T


def drawn_on(image, values):
    import SimpleITK

    labelmap = SimpleITK.GetImageFromArray(values.T.astype("int16"))
    labelmap.CopyInformation(image)
    return labelmap
