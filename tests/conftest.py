import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Test processes share the cores, and must leave the user's own cache alone.
os.environ["OMP_NUM_THREADS"] = "1"
_cache = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = os.environ["HF_HUB_CACHE"] = _cache.name
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["COLUMNS"] = "160"

from monai_superunet import Segmenter  # noqa: E402
from tests.helpers import SMALL, superunet, write_pairs  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def vessels():
    return Segmenter()


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """Six generated pairs, which no test may change."""
    return write_pairs(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="session")
def small_run(tmp_path_factory, pairs):
    """A barely trained bundle, which no test may change."""
    run = tmp_path_factory.mktemp("small") / "run"
    superunet("train", pairs, "-o", run, "--bundle", "chase_db1", *SMALL)
    return run


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SUPERUNET_DATA", "no such folder"))
    if not folder.is_dir():
        pytest.skip("set SUPERUNET_DATA to a folder of the public datasets")
    return folder
