"""Starts MONAI Label on its own copy of a bundle, for a folder or a DICOMweb server."""

import json
import os
import re
import shutil
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from monai_superunet.bundle import locate
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.upgrade import upgrade
from monai_superunet.errors import InputError
from monai_superunet.io.files import existing_folder
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import lock_folder, write_text

_APP = """from monailabel.interfaces.app import MONAILabelApp

from monai_superunet.label.app import BundleApp


class App(BundleApp, MONAILabelApp):
    pass
"""


def serve(studies: str, bundle: str, host: str, port: int, origins: Sequence[str]) -> None:
    if find_spec("monailabel") is None:
        raise InputError(
            "MONAI Label is not installed. It needs NumPy 1, so give it an environment of its own "
            "with Python 3.12, and run `pip install '.[label]'` there in this project's folder. "
            "docs/monai-label.md has the steps."
        )
    from monai_superunet.label.dicomweb import DicomWebServer

    source = Bundle.find(bundle).root
    images = DicomWebServer(studies) if is_address(studies) else None
    if images:
        images.check()
        folder = Path(re.sub(r"[^\w.]+", "-", f"dicomweb {urlsplit(studies).netloc}")).resolve()
        folder.mkdir(mode=0o700, exist_ok=True)  # it will hold patients' images
    else:
        folder = existing_folder(studies).resolve()
    home, host = folder / "superunet", host.strip("[]")
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    with _listener(host, port) as listener, lock_folder(home):
        copy = _own_copy(source, home)
        upgrade(Bundle(copy))  # MONAI Label reads the configs itself
        write_text(home / "main.py", _APP)
        # Training runs in a new process, which reads its settings from these too.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(home),
            MONAI_LABEL_STUDIES=images.url if images else str(folder),
            MONAI_LABEL_APP_CONF=json.dumps({"bundle": str(copy)}),
            MONAI_LABEL_SERVER_PORT=str(port),
            MONAI_LABEL_TRACKING_ENABLED="false",
            MLFLOW_DISABLE_TELEMETRY="true",
            PYTHONPATH=os.environ.get("PYTHONPATH") or str(home),
        )
        import uvicorn
        from monailabel.interfaces.utils.app import app_instance

        from monai_superunet.label.web import application

        app_instance()  # here a fault in the studies is a message, and in uvicorn a traceback
        config = uvicorn.Config(application(host, origins, images), log_level="warning")
        say(f"Serving {copy.name} at {address}. Its weights are in {copy}.")
        if images:
            say(f"Open the viewer: {address}/ohif/")
        uvicorn.Server(config).run([listener])


def is_address(studies: str) -> bool:
    return studies.lower().startswith(("http://", "https://"))


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on port {port} of {host}: {cause}.") from None


def _own_copy(source: Path, home: Path) -> Path:
    """The copy that fine-tuning changes. One from an earlier start is kept, with what it learnt."""
    if source.parent == home:
        return source
    copy, origin = home / source.name, home / f".{source.name}.origin"
    name = source.name if source.parent == locate.SHIPPED else str(source)
    if not copy.exists():
        draft = home / f".draft-{source.name}"
        for part in ("configs", "docs", "models"):
            if (source / part).exists():
                shutil.copytree(
                    source / part, draft / part, copy_function=shutil.copyfile, dirs_exist_ok=True
                )
                (draft / part).chmod(0o755)  # an installed bundle may be read-only
        for file in (source / "LICENSE", *source.glob("*.py")):  # a user's own network
            shutil.copyfile(file, draft / file.name)
        write_text(origin, name)
        draft.rename(copy)
    elif not origin.exists() or origin.read_text() != name:
        raise InputError(f"{copy} is a copy of another bundle of that name. Move it, or use it.")
    return copy
