"""MONAI Label's web application, closed to other web pages and with errors that say why."""

import io
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

from fastapi import FastAPI, Request
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse

from monai_superunet.errors import InputError
from monai_superunet.label.dicomweb import DicomWebServer, ServerError
from monai_superunet.label.ohif import ohif_routes
from monai_superunet.utils.console import say

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The others are pages that fetch scripts from elsewhere, and the stock viewer with its proxy.
_ENDPOINTS = (
    *("info", "model", "infer", "wsi_infer", "batch_infer", "train", "activelearning"),
    *("scoring", "datastore", "logs", "session"),
)


def application(host: str, origins: Sequence[str], images: DicomWebServer | None) -> FastAPI:
    """MONAI Label reads its settings from the environment when this is first called."""
    with redirect_stdout(io.StringIO()):  # it announces that its own app allows every origin
        from monailabel import app as stock

    app = FastAPI(title="MONAILabel", docs_url=None, redoc_url=None, lifespan=stock.lifespan)
    for name in _ENDPOINTS:
        app.include_router(getattr(stock, name).router)
    app.post("/reload", include_in_schema=False)(stock.reload)
    if images:
        app.include_router(ohif_routes(images))
        app.get("/", include_in_schema=False)(lambda: RedirectResponse("/ohif/"))
    if origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"]
        )

    @app.exception_handler(InputError)
    def explain(request: Request, error: InputError) -> JSONResponse:
        say(f"Error: {error}")
        return JSONResponse({"detail": str(error)}, 502 if isinstance(error, ServerError) else 400)

    @app.middleware("http")
    async def refuse_other_sites(request: Request, proceed: Callable[[Request], Awaitable]) -> Any:
        # A page can point its own name at this machine.
        renamed = host in _LOOPBACK and request.url.hostname not in _LOOPBACK
        # CORS only hides the answer from a page; the request would still delete or train.
        if renamed or _is_from_another_page(request, origins):
            return PlainTextResponse("This origin is not allowed; see --allow-origin.", 403)
        return await proceed(request)

    return app


def _is_from_another_page(request: Request, allowed: Sequence[str]) -> bool:
    headers = request.headers
    if "origin" in headers:
        return headers["origin"] not in (f"{request.url.scheme}://{request.url.netloc}", *allowed)
    # A browser names no origin when a page embeds a picture, or when the user follows a link.
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return foreign and headers.get("sec-fetch-dest") != "document"
