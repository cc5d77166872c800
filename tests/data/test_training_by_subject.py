"""Subjects and label sources, through the `train` command."""

import json
import re
import shutil
from pathlib import Path

import pytest

from monai_superunet.bundle.files import Bundle
from monai_superunet.data.cases import PARTS
from tests.helpers import QUICK, SMALL, case, refused, save, superunet

pytestmark = pytest.mark.slow


def write_named(names):
    for seed, name in enumerate(names):
        image, label = case(seed)
        save(Path("data/images", f"{name}.png"), image)
        save(Path("data/masks", f"{name}.png"), label * 255)


def stored_prefixes():
    split = Bundle(Path("run")).split
    return [{entry["name"].split("_")[0] for entry in split[part]} for part in PARTS]


def test_no_test_patient_is_trained_on_and_a_moved_run_resumes():
    write_named(f"patient{n:02}_slice{k}" for n in range(5) for k in range(2))
    assert "Subjects: 5 for 10 images" in superunet("train", "data", "-o", "run", *SMALL)
    assert list(map(len, before := stored_prefixes())) == [3, 1, 1]
    shutil.move("data", "moved")
    superunet("train", "moved", "-o", "run", *SMALL, "--epochs", 2, "--resume")
    assert stored_prefixes() == before
    save(Path("moved/masks/patient03_slice1.png"), case(20)[1] * 255)
    text = refused("train", "moved", "-o", "run", *SMALL, "--epochs", 3, "--resume")
    assert re.search("other labels.*patient03_slice1", text)


def test_the_printed_option_answers_the_question_once():
    write_named(f"{n}_{k}" for n in range(5) for k in range(2))
    [together, _] = re.findall(r"--subject '(.+)'", refused("train", "data", "-o", "run", *SMALL))
    superunet("train", "data", "-o", "run", *SMALL, "--subject", together)
    superunet("train", "data", "-o", "run", *SMALL, "--epochs", 2, "--resume")
    assert list(map(len, stored_prefixes())) == [3, 1, 1]


def test_labelme_files_are_trained_on():
    for n in range(3):
        save(Path(f"data/{n}.png"), case(n)[0])
        shape = {"label": "cyst", "shape_type": "polygon", "points": [[n, 9], [60, 9], [30, 60]]}
        content = {"shapes": [shape], "imagePath": f"{n}.png", "imageHeight": 72, "imageWidth": 88}
        Path(f"data/{n}.json").write_text(json.dumps(content))
    superunet("train", "data", "-o", "run", *QUICK)
    assert list(Bundle(Path("run")).scheme.names) == ["background", "cyst"]
