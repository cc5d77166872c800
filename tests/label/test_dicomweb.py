"""The labelling loop on a real Orthanc, from OHIF in a browser and over HTTP."""

import base64
import io
import shutil
from pathlib import Path

import nrrd
import numpy as np
import pydicom
import pytest

from monai_superunet import Segmenter
from monai_superunet.io.reader import read_image
from tests.helpers import refused, superunet
from tests.io.dicom_files import save_series
from tests.label.phantom import SIZE, save_phantom
from tests.label.servers import (
    LAST_RELEASE,
    NEEDS_LABEL,
    assert_same_grid,
    brief_copy,
    label_server,
    orthanc,
    voxels,
)

pytestmark = NEEDS_LABEL
sitk = pytest.importorskip("SimpleITK")
USER, PASSWORD = "reader", "sesame-7431"
ACCOUNT = {"MONAI_LABEL_DICOMWEB_USERNAME": USER, "MONAI_LABEL_DICOMWEB_PASSWORD": PASSWORD}
CT, TILTED, SLICE = "2.25.10", "2.25.20", "2.25.30"
# WebGL without a GPU, and no calls to Chromium's maker.
BROWSER_OPTIONS = [
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
# The voxels of the CT and of the segmentation, as the viewer has laid one over the other.
SHOWN = """() => {
    const labelmap = services.segmentationService.getLabelmapVolume("1");
    const image = cornerstone.cache.getVolumes().find((volume) => volume.loadStatus);
    return [image, labelmap].map((v) => Array.from(v.voxelManager.getCompleteScalarDataArray()));
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dicomweb")
    uneven = np.cumsum([2.0] * 10 + [3.0] * 10)
    other = {"PatientName": "Other", "PatientID": "P2", "StudyInstanceUID": "2.25.3"}
    files = [
        *save_phantom(folder / "ct", SeriesInstanceUID=CT),
        *save_phantom(folder / "tilted", uneven, tilt=0.2, SeriesInstanceUID=TILTED, **other),
        *save_series(folder / "slice", [0], SeriesInstanceUID=SLICE, Modality="DX", **other),
    ]
    flat = pydicom.dcmread(files[-1])
    del flat.ImagePositionPatient, flat.ImageOrientationPatient
    flat.save_as(files[-1])
    bundle = brief_copy(LAST_RELEASE / "volume", folder / "phantom", ["Organ", "Lesion"])
    with orthanc(folder / "orthanc", USER, PASSWORD) as archive:
        for file in files:
            archive.post("/instances", content=file.read_bytes()).raise_for_status()
        url = f"{archive.base_url}/dicom-web"
        with label_server(folder, url, bundle, **ACCOUNT) as server:
            server.archive, server.url = archive, url
            yield server


@pytest.fixture
def page(server):
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_OPTIONS)
        page = browser.new_page(viewport={"width": 1280, "height": 640})
        page.set_default_timeout(120_000)
        faults, own = [], (str(server.http.base_url), "blob:", "data:")
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("response", lambda answer: answer.url.startswith(own) or faults.append(answer.url))
        yield page
        page.screenshot(path="last.png")  # what a failed test was looking at
        browser.close()
    assert faults == []


def stored_labels(server, series):
    """The DICOM-SEG files that Orthanc holds of a series, oldest first."""
    query = {"Level": "Instance", "Query": {"Modality": "SEG"}}
    labels = [
        pydicom.dcmread(io.BytesIO(server.archive.get(f"/instances/{one}/file").content))
        for one in server.archive.post("/tools/find", json=query).json()
    ]
    own = [one for one in labels if one.ReferencedSeriesSequence[0].SeriesInstanceUID == series]
    return sorted(own, key=lambda one: (one.ContentDate, one.ContentTime))


def predicted(server, series):
    superunet("predict", series, "-o", "out", "--bundle", server.copy, "--format", "dicom-seg")
    return pydicom.dcmread(Path("out", f"{series.name}.seg.dcm"))


def frames_of(label):
    """The pixels of each segment on each of the source's slices."""
    return {
        (
            frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber,
            frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID,
        ): pixels.tobytes()
        for frame, pixels in zip(
            label.PerFrameFunctionalGroupsSequence, label.pixel_array, strict=True
        )
    }


def press(page, selector, request):
    with page.expect_response(request) as answer:
        page.locator(selector).first.click()
    assert answer.value.status == 200, answer.value.text()


def run_model(page):
    """The CT and the class numbers on show. OHIF numbers segments in alphabetical order."""
    with page.expect_console_message(lambda message: "updated the segmentation" in message.text):
        press(page, ".modelSelector button", "**/infer/**")
    return shown(page)


def shown(page):
    ct, segments = (np.reshape(flat, SIZE, order="F") for flat in page.evaluate(SHOWN))
    return ct, np.array([0, 2, 1])[segments]


def test_the_loop_in_ohif(server, page):
    series, address = server.folder / "ct", f"{server.http.base_url}/ohif/"
    assert address in (server.folder / "server.log").read_text()
    page.goto(address)
    page.get_by_text("Confirm and hide").click()
    page.get_by_text("Phantom").first.click()
    page.get_by_role("button", name="MONAI Label").click()
    page.wait_for_function("window.cornerstone?.cache.getVolumes()[0]?.loadStatus.loaded")
    press(page, ".settingsTable button", "**/info/")
    page.wait_for_function("services.segmentationService.getSegmentation('1')")

    ct, first = run_model(page)
    assert np.array_equal(first, Segmenter(server.copy)(series))
    assert [np.median(ct[first == n]) for n in (1, 2)] == pytest.approx([110, 200], abs=20)
    press(page, "#submit-label", "**/datastore/label?*")
    (label,) = stored_labels(server, CT)
    assert frames_of(label) == frames_of(predicted(server, series))

    page.locator("[data-cy=panelSegmentationWithTools-btn]").click()
    page.locator("[data-cy=Brush]").click()
    page.screenshot(path="ohif.jpg", quality=80)  # the one in the docs
    box = page.locator("canvas.cornerstone-canvas").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + box["height"] * 0.55)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.72, box["y"] + box["height"] * 0.56, steps=2)
    page.mouse.up()
    _, corrected = shown(page)
    assert 20 < np.count_nonzero(corrected != first) < 400
    press(page, "#submit-label", "**/datastore/label?*")
    assert len(stored_labels(server, CT)) == 2
    cases = server.http.get("/datastore/", params={"output": "train"}).json()
    (case,) = (case for case in cases if case["image"].endswith(CT))
    learnt = Segmenter(server.copy).scheme.read(case["label"], read_image(series))
    assert np.array_equal(learnt, corrected)

    page.get_by_text("Active Learning").click()
    press(page, "text=Update Model", "**/train/")
    server.wait_for_training()
    _, tuned = run_model(page)
    assert np.array_equal(tuned, Segmenter(server.copy)(series))
    assert not np.array_equal(tuned, first)

    secrets = [PASSWORD.encode(), base64.b64encode(f"{USER}:{PASSWORD}".encode())]
    written = [server.folder / "server.log", *server.folder.glob("dicomweb-*/**/*")]
    texts = [server.http.get(path).content for path in ("/train/", "/info/", "/logs/")]
    texts += [file.read_bytes() for file in written if file.is_file()]
    assert not [text for text in texts for secret in secrets if secret in text]


def test_a_tilted_uneven_series_goes_to_ohif_and_back_on_its_own_slices(server):
    expected = predicted(server, server.folder / "tilted")
    # A mask that nobody has checked is no label.
    server.archive.post("/instances", content=Path("out/tilted.seg.dcm").read_bytes())
    assert server.http.get("/datastore/?output=all").json()["objects"][TILTED]["labels"] == {}

    asked = '{"result_extension": ".nrrd", "result_compress": false, "restore_label_idx": false}'
    answer = server.http.post(
        "/infer/phantom", params={"image": TILTED, "output": "image"}, data={"params": asked}
    )
    Path("answer.nrrd").write_bytes(answer.content)
    mask, _ = nrrd.read("answer.nrrd")
    assert mask.shape == SIZE and mask[23, 25, 10] == 2
    Path("label.bin").write_bytes(mask.astype("<u2").tobytes("F"))
    assert server.put_label(TILTED, Path("label.bin")).status_code == 200
    assert frames_of(stored_labels(server, TILTED)[-1]) == frames_of(expected)
    assert "final" in server.http.get("/datastore/?output=all").json()["objects"][TILTED]["labels"]


def test_slicer_gets_a_series_and_its_mask_on_one_grid(server):
    mask = server.segment(TILTED)
    Path("image.nrrd").write_bytes(server.http.get(f"/datastore/image?image={TILTED}").content)
    image, series = sitk.ReadImage("image.nrrd"), server.folder / "tilted"
    assert_same_grid(mask, image)
    assert np.array_equal(voxels(image), read_image(series).values[0])
    assert np.array_equal(voxels(mask), Segmenter(server.copy)(series))


def test_the_next_sample_names_its_study(server):
    sample = server.http.post("/activelearning/least_certain", json={}).json()
    assert sample["StudyInstanceUID"] == ("2.25.1" if sample["id"] == CT else "2.25.3")


def test_a_series_that_the_bundle_cannot_take_is_explained(server):
    for image, words in [(SLICE, "it is 2-D, and this bundle is 3-D"), ("2.25.9", "no image")]:
        answer = server.http.post("/infer/phantom", params={"image": image})
        assert answer.status_code == 400 and words in answer.json()["detail"]


def test_the_proxy_passes_on_searches_and_nothing_else(server):
    found = server.http.get("/proxy/dicom/qido/studies", params={"PatientID": "P2"}).json()
    assert [study["0020000D"]["Value"] for study in found] == [["2.25.3"]]
    for path in ("servers", "studies/%2E%2E/%2E%2E/system"):
        assert server.http.get(f"/proxy/dicom/qido/{path}").status_code == 404
    elsewhere = {"Origin": "http://other.example"}
    assert server.http.get("/proxy/dicom/qido/studies", headers=elsewhere).status_code == 403


def test_a_wrong_address_or_account_is_explained(server, monkeypatch):
    assert "Set MONAI_LABEL_DICOMWEB_USERNAME" in refused("label", server.url)
    message = refused("label", server.url.replace("//", f"//{USER}:{PASSWORD}@"))
    assert "may hold no password" in message and PASSWORD not in message
    for name, value in ACCOUNT.items():
        monkeypatch.setenv(name, value)
    assert "ends in /dicom-web" in refused("label", f"{server.archive.base_url}/wrong")
    assert not list(Path().iterdir())


def test_a_server_that_has_stopped_is_explained(tmp_path):
    with orthanc(tmp_path / "orthanc", USER, PASSWORD) as archive:
        url = f"{archive.base_url}/dicom-web"
    assert f"{url} does not answer" in refused("label", url)
