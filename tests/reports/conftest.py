import shutil
from pathlib import Path

import pytest

# Chromium would otherwise try to reach its maker's servers.
_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a folder's page as a file. Any script error or failed request fails the test."""
    context, faults = browser.new_context(), []

    def open_page(folder, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or faults.append(r.url))
        page.on("requestfailed", lambda r: "ABORTED" in r.failure or faults.append(r.url))
        page.goto(Path(folder, "report.html").resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []
