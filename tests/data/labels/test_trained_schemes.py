"""Labels for a bundle that is already trained get its classes, but are still surveyed."""

from pathlib import Path

import numpy as np
import pytest

from monai_superunet.data.cases import Case
from monai_superunet.data.checks import check_cases
from monai_superunet.data.scheme import LabelScheme
from monai_superunet.data.survey import warn_of_unseen_classes
from monai_superunet.errors import InputError
from tests.data.labels.label_files import (
    asked,
    disc,
    save_json,
    save_segments,
    settle,
    thirds,
    write,
)

VESSELS = LabelScheme.from_values(("background", "vessel"), (0, 1))
PARTS = LabelScheme.from_values(("background", "anterior", "posterior"), (0, 1, 2))


def test_a_two_class_bundle_still_stops_at_two_readings():
    assert asked(write([255 - 255 * disc()]), trained=VESSELS)[0] == ["--background", "255"]
    paths = write([thirds(0, 1, 255)])
    scheme = settle(paths, *asked(paths, trained=VESSELS)[0], trained=VESSELS)
    assert (scheme.names, scheme.ignore_index) == (VESSELS.names, 2)
    paths = write([thirds(0, 1, 2)])
    scheme = settle(paths, *asked(paths, trained=VESSELS)[-1], trained=VESSELS)
    assert np.array_equal(scheme.read(paths[0]).T, thirds(0, 1, 1))


@pytest.mark.parametrize("mark", [1, 255])
def test_a_bundle_of_black_on_white_takes_its_own_masks_as_labels(mark):
    trained = settle(write([255 - 255 * disc()]), "--background", "255")
    (path,) = write([mark * disc()])
    assert np.array_equal(settle([path], trained=trained).read(path).T, disc())


def test_white_alone_is_not_taken_for_the_bundles_ignore_value():
    trained = settle(write([thirds(0, 1, 255)]), "--ignore", "255")
    paths = write([255 * disc()])
    scheme = settle(paths, *asked(paths, trained=trained)[1], trained=trained)
    assert np.array_equal(scheme.read(paths[0]).T, disc())


def test_one_label_of_class_numbers_keeps_its_class():
    greys = settle(write([thirds(0, 85, 170, 255)]))
    (path,) = write([2 * disc()])
    for trained in (greys, PARTS):
        scheme = settle([path], trained=trained)
        assert scheme.names == trained.names
        assert np.array_equal(scheme.read(path).T, 2 * disc())


def test_other_values_need_the_bundles_class_names():
    paths = write([thirds(0, 100, 200)])
    assert asked(paths, trained=PARTS) == [["--classes", "anterior=100,posterior=200"]]
    scheme = settle(paths, "--classes", "posterior=100,anterior=200", trained=PARTS)
    assert scheme.names == PARTS.names
    assert np.array_equal(scheme.read(paths[0]).T, thirds(0, 2, 1))


def test_declared_names_come_before_the_bundles_numbers():
    data = save_json(Path("dataset.json"), {"labels": {"1": "Posterior", "2": "Anterior"}}).parent
    paths = write([thirds(0, 1, 2)])
    assert np.array_equal(settle(paths, data=data, trained=PARTS).read(paths[0]).T, thirds(0, 2, 1))


def test_the_bundles_classes_are_picked_from_more_structures(tmp_path):
    layer = np.stack([thirds(0, 1, 2, 3)] * 2)
    segments = [("Posterior", 0, 1), ("anterior", 0, 2), ("skull", 0, 3)]
    label = save_segments(tmp_path / "a.seg.nrrd", [layer], segments)
    assert np.array_equal(settle([label], trained=PARTS).read(label)[0], thirds(0, 2, 1, 0))
    label = save_segments(tmp_path / "a.seg.nrrd", [layer], [(f"s{n}", 0, n) for n in (1, 2, 3)])
    with pytest.raises(InputError, match="the bundle's classes are anterior, posterior"):
        settle([label], trained=PARTS)


def test_a_class_that_training_never_sees_is_named(capsys):
    paths = write([thirds(0, 1, 0), thirds(0, 1, 2)])
    cases = check_cases([Case(path.stem, path, path, path.stem) for path in paths], 2, PARTS)
    warn_of_unseen_classes(cases, PARTS)
    assert capsys.readouterr().out == ""
    warn_of_unseen_classes(cases[:1], PARTS)
    assert "no training case has posterior" in capsys.readouterr().out
