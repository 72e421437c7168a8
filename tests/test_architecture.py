import subprocess
import sys
import tomllib
from pathlib import Path

import mfnb

ROOT = Path(__file__).parents[1]


def test_imports_point_one_way():
    code = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    inits = [
        path.relative_to(ROOT)
        for folder in ("mfnb", "widgets", "notebooks")
        for path in (ROOT / folder).rglob("__init__.py")
    ]
    assert {".".join(("mfnb", *path.parent.parts[path.parts[0] == "mfnb" :])) for path in inits} == set(listed)


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/api.md").read_text()
    assert [name for name in mfnb.__all__ if not getattr(mfnb, name).__doc__ or f"`{name}" not in manual] == []


def test_the_examples_are_complete_and_small():
    oxalic, porous = (mfnb.load_example(name).table for name in ("oxalic-acid", "porous"))
    assert len(oxalic) >= 200
    assert len(porous) >= 500
    assert oxalic.drop(columns="known_form").notna().all(axis=None)
    assert porous.notna().all(axis=None)
    assert sum(path.stat().st_size for path in (ROOT / "mfnb/examples").glob("*/*.*") if path.suffix != ".pyc") < 4e6
