"""One JupyterLab and one browser serve all of these tests, and each kernel serves several."""

import os
from contextlib import chdir

import pytest

from tests.browser.lab import CHROMIUM, browser, jupyter


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="package")
def open_lab(folder):
    """Started by the README's first command."""
    if not CHROMIUM and "MFNB_REQUIRE_BROWSER" not in os.environ:
        pytest.skip("needs chromium on PATH")
    with jupyter(folder, through_make=True) as address, browser(address) as lab:
        lab.settle()
        yield lab


@pytest.fixture
def lab(open_lab, folder):
    """That JupyterLab, with the test in its folder. No test may leave an error in the browser's console."""
    open_lab.errors.clear()
    with chdir(folder):
        yield open_lab
    assert open_lab.errors == []
