"""`train --teacher`, and the images with no label that it takes in."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_superunet.bundle.files import Bundle
from monai_superunet.bundle.prediction import load_model
from monai_superunet.data.layouts import find_cases
from monai_superunet.training.targets import LabelTargets
from monai_superunet.training.teacher import Teacher, turns
from monai_superunet.transforms.patches import FOREGROUND
from tests.helpers import SMALL, case, refused, retina, save, superunet, write_pairs

STUDENT = ("--bundle", "drive", *SMALL)


def test_a_target_is_the_label_and_the_teacher_or_the_teacher_alone():
    model = load_model(Bundle.find("chase_db1"), torch.device("cpu"))
    image = {"image": save(Path("eye.png"), retina())}
    lesion = np.zeros(retina().shape[:2], np.uint8)
    lesion[:200] = 255
    half = save(Path("half.png"), lesion)

    def target(share, item, mode="linear"):
        return LabelTargets(model.read, mode, Teacher(model, 0.5, share)).prepare(item)["label"]

    taught, labelled = target(0.25, image), image | {"label": half}
    assert 0.03 < taught.mean() < 0.2
    mixed = 0.75 * target(0, labelled) + 0.25 * taught
    assert torch.allclose(target(0.25, labelled), mixed, atol=1e-5)
    assert (target(0.25, image, "nearest") == (taught > 0.5)).float().mean() > 0.98
    cleared = target(0.25, image | {"known_background": [half]})
    assert not cleared[target(0, labelled) == 1].any()
    assert cleared.sum() > taught.sum() / 4
    targets = LabelTargets(model.read, "linear", Teacher(model, 0.5, 0))
    sought = tuple(targets.prepare(image | {"known_background": [half]})[FOREGROUND].T)
    assert target(0, labelled)[0][sought].mean() > 0.95
    assert taught[0][sought].mean() > 0.5


@pytest.mark.slow
def test_unlabelled_images_are_model_labelled_and_never_those_of_a_held_out_subject():
    for part, first, count in (("train", 0, 3), ("val", 3, 1), ("test", 4, 1)):
        write_pairs(Path("data", part), count, first=first)
    save(Path("data/unlabelled/extra.png"), case(20)[0])
    save(Path("data/train/images/case21.png"), case(21)[0])
    shutil.copy("data/test/images/case4.png", "data/unlabelled/twin.png")
    assert "case21.png: no label found" in refused("train", "data", "-o", "run", *STUDENT)
    text = superunet("train", "data", "-o", "run", *STUDENT, "--teacher", "kvasir_seg")
    assert "2 model-labelled" in text
    run = Bundle(Path("run"))
    assert {one["name"] for one in run.split["model_labelled"]} == {"extra", "case21"}
    assert [one["name"] for one in run.split["left_out"]] == ["twin"]
    assert run.seen_fingerprints > Bundle.find("kvasir_seg").seen_fingerprints
    card = Path("run/docs/README.md").read_text()
    assert all(words in card for words in ("model-labelled", "kvasir_seg", "Non-commercial"))
    assert run.config("train")["teacher"] is None
    longer = ("train", "data", "-o", "run", "--resume", "--epochs", 2)
    assert "the teacher kvasir_seg" in refused(*longer, "--teacher", "chase_db1")
    assert "Epoch   2" in superunet(*longer, "--teacher", "kvasir_seg")


def test_a_teacher_of_another_task_is_refused(pairs):
    assert "another kind" in refused("train", pairs, *STUDENT, "--teacher", "hippocampus")
    assert "no trained weights" in refused("train", pairs, *STUDENT, "--teacher", "rose")


def test_idrid_gives_the_vessel_bundle_its_training_eyes_with_their_lesions():
    write_pairs(Path("data"), 3)
    for part, number in (("train", 54), ("test", 55)):
        save(Path(f"data/IDRiD/{part}/images/IDRiD_{number}.jpg"), case()[0])
        for structure in ("haemorrhages", "optic_disc"):
            save(Path(f"data/IDRiD/{part}/{structure}/IDRiD_{number}.png"), case()[1] * 255)
    assert len(find_cases("data", "fundus")) == 3
    (eye,) = [one for one in find_cases("data", "fundus", unlabelled=True) if not one.label]
    assert [mask.parent.name for mask in eye.known_background] == ["haemorrhages"]
    assert eye.name == "IDRiD_54"


def test_a_large_unlabelled_folder_does_not_drown_the_labels():
    assert np.mean(np.array(turns(20, 1000)) < 20) == pytest.approx(0.6, abs=0.01)
    assert turns(3, 0) == [0, 1, 2]
