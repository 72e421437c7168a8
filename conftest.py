"""Settings for the tests and the notebooks alike."""

import os
import tempfile

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_cache = tempfile.TemporaryDirectory(prefix="mfnb-tests-")
os.environ["MFNB_CACHE"] = _cache.name


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def oxalic():
    import mfnb

    return mfnb.load_example("oxalic-acid")
