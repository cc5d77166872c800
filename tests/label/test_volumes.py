"""What 3D Slicer's plugin sends for volumes, to the copy that the last release left in a folder."""

import shutil
import socket

import nibabel
import numpy as np
import pytest

from monai_superunet import Segmenter
from monai_superunet.io.reader import read_image
from monai_superunet.utils.storage import write_json
from tests.helpers import save_ct_series, save_volume
from tests.label.servers import (
    LAST_RELEASE,
    NEEDS_LABEL,
    assert_same_grid,
    brief_copy,
    drawn_on,
    label_server,
    voxels,
)

pytestmark = NEEDS_LABEL
sitk = pytest.importorskip("SimpleITK")
NAMES = ["Anterior", "Posterior"]
FILES = {"old": "old.nii.gz", "site/moved": "site/moved.nii", "site/turned": "site/turned.nrrd"}


def loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return "127.0.0.1"
    return "::1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    studies, bundle = folder / "studies", folder / "volume"
    brief_copy(LAST_RELEASE / "volume", bundle, NAMES)
    shutil.copytree(bundle, studies / "superunet" / "volume")
    (studies / "superunet" / ".volume.origin").write_text(str(bundle))
    (bundle / "models" / "model.pt").unlink()  # only the copy can answer
    (studies / "labels" / "final").mkdir(parents=True)
    shutil.copy(LAST_RELEASE / "ct/images/0.nii.gz", studies / "old.nii.gz")
    shutil.copy(LAST_RELEASE / "ct/labels/0.nii.gz", studies / "labels/final/old.nii.gz")
    entry = {"ext": ".nii.gz", "info": {"ts": 1, "name": "old.nii.gz"}}
    known = {"old": {"image": entry, "labels": {"final": entry}}}
    index = {"name": "new-dataset", "description": "", "images_dir": ".", "objects": known}
    write_json(studies / "datastore_v2.json", index)

    (studies / "site").mkdir()
    moved = nibabel.load(LAST_RELEASE / "ct/images/1.nii.gz")
    moved.set_qform(nibabel.affines.from_matvec(np.eye(3), [30, 0, 0]) @ moved.affine, "scanner")
    moved.set_sform(moved.get_sform(), "aligned")
    nibabel.save(moved, studies / FILES["site/moved"])
    turned = sitk.DICOMOrient(sitk.ReadImage(LAST_RELEASE / "ct/images/2.nii.gz"), "PIR")
    sitk.WriteImage(turned, studies / FILES["site/turned"])
    ct = read_image(LAST_RELEASE / "ct/images/3.nii.gz")
    save_ct_series(studies / "site" / "series", ct.values[0].clip(-1024), ct.spacing)
    with label_server(folder, studies, bundle, host=loopback()) as server:
        server.studies = studies
        yield server


def test_the_app_and_the_model_spell_the_classes_alike(server):
    info = server.slicer.info()
    assert info["labels"] == list(info["models"]["volume"]["labels"]) == NAMES


@pytest.mark.parametrize("image", FILES)
def test_the_mask_lies_on_the_volume_as_itk_reads_it(server, image):
    file, mask = server.studies / FILES[image], server.segment(image)
    assert_same_grid(mask, sitk.ReadImage(file))
    assert np.array_equal(voxels(mask), Segmenter(server.copy)(file))
    assert set(np.unique(voxels(mask))) == {0, 1, 2}


def test_a_dicom_series_is_one_file_for_the_viewer(server):
    series, mask = server.studies / "site" / "series", server.segment("site/series")
    reference = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series)))
    download = server.http.get("/datastore/image", params={"image": "site/series"})
    (file := server.folder / "download.nrrd").write_bytes(download.content)
    assert np.array_equal(voxels(sitk.ReadImage(file)), voxels(reference))
    assert_same_grid(sitk.ReadImage(file), reference)
    assert_same_grid(mask, reference)
    assert np.array_equal(voxels(mask), Segmenter(server.copy)(series))
    assert server.http.delete("/datastore/image", params={"id": "site/series"}).status_code == 400


def test_a_segment_that_is_no_class_is_refused(server):
    from monailabel.client.client import MONAILabelClientException

    with pytest.raises(MONAILabelClientException, match=r"Segment_3.* is not one of the bundle"):
        server.submit("site/turned", server.segment("site/turned"), ["Anterior", "Segment_3"])


def test_a_label_in_nibabels_place_for_the_image_is_taken_too(server):
    image = nibabel.load(server.studies / FILES["site/moved"])
    label = save_volume(server.folder / "own.nii.gz", np.zeros(image.shape, "u1"), image.affine)
    assert server.put_label("site/moved", label).status_code == 200


def test_training_follows_the_names_of_reordered_segments(server):
    first = {image: server.segment(image) for image in ("site/moved", "site/series")}
    for image, answer in first.items():
        swapped = np.array([0, 2, 1])[np.roll(voxels(answer), 2, axis=0)]
        server.submit(image, drawn_on(answer, swapped), NAMES[::-1])
    old, *cases = server.http.get("/datastore/", params={"output": "train"}).json()
    assert old["image"] == str(server.studies / "old.nii.gz")
    for case, answer in zip(cases, first.values(), strict=True):
        learnt = Segmenter(server.copy).scheme.read(case["label"], read_image(case["image"]))
        assert np.array_equal(learnt, np.roll(voxels(answer), 2, axis=0))
    server.train()
    tuned = voxels(server.segment("site/moved"))
    assert np.array_equal(tuned, Segmenter(server.copy)(server.studies / FILES["site/moved"]))
    assert not np.array_equal(tuned, voxels(first["site/moved"]))
