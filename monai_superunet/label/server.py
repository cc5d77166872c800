"""Starts MONAI Label on its own copy of a bundle, closed to other machines and web pages."""

import io
import json
import os
import shutil
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai_superunet.bundle import locate
from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.upgrade import upgrade
from monai_superunet.errors import InputError
from monai_superunet.io.files import existing_folder, is_scan_name, stem
from monai_superunet.utils.console import say
from monai_superunet.utils.storage import lock_folder, write_text

_APP = """from monailabel.interfaces.app import MONAILabelApp

from monai_superunet.label.app import BundleApp


class App(BundleApp, MONAILabelApp):
    pass
"""
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def serve(studies: Path, bundle: str, host: str, port: int, origins: Sequence[str]) -> None:
    if find_spec("monailabel") is None:
        raise InputError(
            "MONAI Label is not installed. It needs NumPy 1, so give it an environment of its own, "
            "and run `pip install '.[label]'` there in this project's folder. docs/monai-label.md "
            "has the steps."
        )
    studies = existing_folder(studies).resolve()
    _check_distinct_stems(studies)
    source = Bundle.find(bundle).root
    listener = socket.create_server((host, port))
    home = studies / "superunet"
    with lock_folder(home):
        copy = _own_copy(source, home)
        upgrade(Bundle(copy))  # MONAI Label reads the configs itself
        write_text(home / "main.py", _APP)
        # Training runs in a new process, which reads its settings from these too.
        os.environ.update(
            MONAI_LABEL_APP_DIR=str(home),
            MONAI_LABEL_STUDIES=str(studies),
            MONAI_LABEL_APP_CONF=json.dumps({"bundle": str(copy)}),
            MONAI_LABEL_SERVER_PORT=str(port),
            MONAI_LABEL_TRACKING_ENABLED="false",
            MLFLOW_DISABLE_TELEMETRY="true",
            PYTHONPATH=os.environ.get("PYTHONPATH") or str(home),
        )
        import uvicorn

        application = _closed_application(host, origins)
        say(f"Serving {copy.name} at http://{host}:{port}. Its weights are in {copy}.")
        uvicorn.Server(uvicorn.Config(application, log_level="warning")).run([listener])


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


def _check_distinct_stems(studies: Path) -> None:
    stems = Counter(stem(path) for path in studies.iterdir() if is_scan_name(path.name))
    if twice := sorted(name for name, count in stems.items() if count > 1):
        raise InputError(
            f"Several images in {studies} are called {twice[0]!r} apart from their ending, and "
            "would share one label. Rename one."
        )


def _closed_application(host: str, origins: Sequence[str]) -> Any:
    from fastapi import Request
    from fastapi.middleware.cors import CORSMiddleware
    from fastapi.responses import PlainTextResponse

    with redirect_stdout(io.StringIO()):  # it announces the open policy that is replaced below
        from monailabel.app import app

    app.user_middleware.clear()  # it allows every origin
    # These pages would have the browser fetch scripts from elsewhere.
    app.router.routes[:] = [
        r for r in app.router.routes if getattr(r, "path", "") not in ("/", "/docs")
    ]
    if origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )

    @app.middleware("http")
    async def refuse_other_sites(request: Request, proceed: Callable[[Request], Awaitable]) -> Any:
        # CORS only hides the answer from a page; the request would still delete or train.
        own = f"{request.url.scheme}://{request.url.netloc}"
        foreign = request.headers.get("origin", own) not in (own, *origins)
        # A page can also point its own name at this machine.
        renamed = host in _LOOPBACK and request.url.hostname not in _LOOPBACK
        if foreign or renamed:
            return PlainTextResponse("This origin is not allowed; see --allow-origin.", 403)
        return await proceed(request)

    return app
