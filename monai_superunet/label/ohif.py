"""Serves the OHIF viewer that MONAI Label ships, and passes its DICOMweb requests on."""

import re
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response

from monai_superunet.label.dicomweb import DicomWebServer

_STOCK = Path(str(files("monailabel")), "endpoints", "static", "ohif")
_ADDITIONS = Path(__file__).with_name("ohif.js")
# The page holds patients' images, so it may talk to this server alone.
_POLICY = "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
# Our credentials must not open the rest of the server, such as Orthanc's own API.
_RESOURCE = re.compile(r"(studies|series|instances)(/\w[\w.,]*)*/?")


def ohif_routes(server: DicomWebServer) -> APIRouter:
    """In place of MONAI Label's own, whose proxy drops the query of every search."""
    routes = APIRouter(include_in_schema=False)

    @routes.get("/ohif/superunet.js")
    def additions() -> Response:
        return FileResponse(_ADDITIONS, media_type="text/javascript")

    @routes.get("/ohif/{path:path}")
    def viewer(path: str) -> Response:
        file = (_STOCK / path).resolve()
        if file.is_file() and file.is_relative_to(_STOCK.resolve()) and path != "index.html":
            return FileResponse(file)
        page = re.sub(r'<link[^>]*href="https://[^>]*>', "", (_STOCK / "index.html").read_text())
        page = page.replace("</head>", '<script src="/ohif/superunet.js"></script></head>')
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    @routes.api_route("/proxy/dicom/{service}/{path:path}", methods=["GET", "POST"])
    async def proxy(request: Request, path: str) -> Response:
        if not _RESOURCE.fullmatch(path) or "reject" in path:
            return PlainTextResponse("This is not a DICOMweb search, download or upload.", 404)
        return await run_in_threadpool(pass_on, request, path, await request.body())

    def pass_on(request: Request, path: str, body: bytes) -> Response:
        headers = {k: v for k, v in request.headers.items() if k in ("accept", "content-type")}
        with server.explaining():
            answer = server.session.request(
                request.method,
                f"{server.url}/{path}",
                params=request.url.query,
                headers=headers,
                data=body or None,
            )
        kind = {"Content-Type": answer.headers.get("Content-Type", "application/octet-stream")}
        return Response(answer.content, answer.status_code, kind)

    return routes
