"""Marks for tests that need a program which pip does not install."""

import os
import shutil
from importlib.util import find_spec

import pytest


def needs(*programs):
    """Skip the test unless all `programs` are on the PATH. With $MFNB_REQUIRE_PROGRAMS, as in CI, it fails instead."""
    absent = [program for program in programs if not shutil.which(program)]
    is_skipped = bool(absent) and "MFNB_REQUIRE_PROGRAMS" not in os.environ
    return pytest.mark.skipif(is_skipped, reason=f"needs {' and '.join(absent)} on PATH")


def needs_package(name):
    """The same for a Python package that only an extra brings."""
    is_skipped = find_spec(name) is None and "MFNB_REQUIRE_PROGRAMS" not in os.environ
    return pytest.mark.skipif(is_skipped, reason=f"needs the package {name}")
