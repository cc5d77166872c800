"""What 3D Slicer's plugin sends for pictures, with the answers read as it reads them."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from monai_superunet import Segmenter
from monai_superunet.bundle import files
from monai_superunet.io.pictures import upright
from monai_superunet.io.reader import read_image
from tests.helpers import retina, save, snapshot
from tests.label.servers import (
    NEEDS_LABEL,
    assert_same_grid,
    brief_copy,
    drawn_on,
    label_server,
    voxels,
)

pytestmark = NEEDS_LABEL
sitk = pytest.importorskip("SimpleITK")
ORIGIN = "http://localhost:3000"


def turned(path, orientation):
    """A file that shows the retina upright only once its orientation is applied."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = upright(retina(), {6: 8, 8: 6}.get(orientation, orientation))
    return save(path, stored, exif=exif, dpi=(72, 72), quality=98)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    studies, bundle = folder / "my #studies", brief_copy("chase_db1", folder / "chase_db1")
    save(studies / "a.clear.TIFF", retina(), dpi=(300, 150))
    save(studies / "left" / "eye.gif", retina())
    for orientation in (1, 2, 6):
        turned(studies / "right" / f"eye{orientation}.jpeg", orientation)
    before = snapshot(bundle)
    with label_server(folder, studies, bundle, "--allow-origin", ORIGIN) as server:
        server.studies, server.shipped_weights = studies, before[bundle / files.WEIGHTS]
        yield server
    assert snapshot(bundle) == before


def picture_of(server, image, **options):
    answer = server.http.post(
        f"/infer/{server.model}", params={"image": image, "output": "image"}, **options
    )
    assert answer.status_code == 200, answer.text
    return np.array(Image.open(io.BytesIO(answer.content)))


@pytest.mark.parametrize(
    ("image", "file", "to_stored"),
    [
        ("a.clear", "a.clear.TIFF", lambda mask: mask),
        ("right/eye1", "right/eye1.jpeg", lambda mask: mask),
        ("right/eye2", "right/eye2.jpeg", np.fliplr),
        ("right/eye6", "right/eye6.jpeg", np.rot90),
    ],
)
def test_the_mask_lies_on_the_picture_as_itk_reads_it(server, image, file, to_stored):
    mask, expected = server.segment(image), Segmenter(server.copy)(server.studies / file)
    assert_same_grid(mask, sitk.ReadImage(server.studies / file))
    assert expected.any() and np.array_equal(voxels(mask)[..., 0].T, to_stored(expected))
    assert np.array_equal(picture_of(server, image), expected)


def test_a_format_that_itk_cannot_read_is_sent_as_a_copy(server):
    download = server.http.get("/datastore/image", params={"image": "left/eye"})
    name = server.http.get("/datastore/image/info", params={"image": "left/eye"}).json()["name"]
    (file := server.folder / name).write_bytes(download.content)
    shown = sitk.ReadImage(file)
    own = read_image(server.studies / "left" / "eye.gif").values
    assert np.array_equal(voxels(shown)[..., 0], own)
    assert_same_grid(server.segment("left/eye"), shown)


def test_an_uploaded_picture_is_segmented(server):
    file = server.studies / "a.clear.TIFF"
    mask = picture_of(server, "", files={"file": ("eye.tif", file.read_bytes())})
    assert np.array_equal(mask, Segmenter(server.copy)(file))


def test_each_unlabelled_image_is_offered_once_and_can_be_opened(server):
    stats = server.http.get("/datastore/").json()
    waiting = stats["total"] - stats["completed"]
    samples = [server.slicer.next_sample("least_certain", {}) for _ in range(waiting)]
    assert len({sample["id"] for sample in samples}) == waiting >= 3
    assert all(sitk.ReadImage(sample["path"]).GetWidth() in (400, 470) for sample in samples)


def test_training_learns_a_turned_picture_the_right_way_round(server):
    file = server.studies / "right" / "eye6.jpeg"
    first, answer = Segmenter(server.copy)(file), server.segment("right/eye6")
    thicker = voxels(answer) | np.roll(voxels(answer), 2, axis=1)
    server.submit("right/eye6", drawn_on(answer, thicker), server.slicer.info()["labels"])
    # A label that the user had already, in 0 and 255.
    save(server.studies / "labels" / "final" / "a.clear.png", first * 255)
    cases = server.http.get("/datastore/", params={"output": "train"}).json()
    learnt = Segmenter(server.copy).scheme.read(cases[1]["label"], read_image(file))
    assert np.array_equal(learnt.T, np.rot90(thicker[..., 0].T, -1))

    # A client that remembers the stock app's options sends these, on a machine with two GPUs.
    server.train(run_id="", multi_gpu=True, force_multi_gpu=True, tracking="None")
    tuned = picture_of(server, "right/eye6")
    assert np.array_equal(tuned, Segmenter(server.copy)(file))
    assert not np.array_equal(tuned, first)
    (kept,) = server.copy.glob("models/model-*.pt")
    assert kept.read_bytes() == server.shipped_weights
    earlier = {"params": f'{{"model_filename": "{kept.name}"}}'}
    assert np.array_equal(picture_of(server, "right/eye6", data=earlier), first)


def test_a_label_of_another_size_is_refused_when_it_is_submitted(server):
    answer = server.put_label("left/eye", save(server.folder / "small.png", np.eye(9, dtype="u1")))
    assert answer.status_code == 400 and "its image is 470×400" in answer.json()["detail"]
    assert not list(server.studies.glob("labels/final/left/*"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Host": "other.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ],
)
def test_other_web_pages_are_refused(server, headers):
    assert server.http.get("/datastore/", headers=headers).status_code == 403


def test_an_allowed_origin_may_call(server):
    answer = server.http.get("/info/", headers={"Origin": ORIGIN})
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, ORIGIN)
