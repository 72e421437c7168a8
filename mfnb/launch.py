"""Start JupyterLab on the workbench."""

from __future__ import annotations

import json
import os
import shutil
import sys
import uuid
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from mfnb.errors import InputError
from mfnb.names import safe_name

TUTORIALS = "mfnb-tutorials"


def copy_tutorials(folder: Path) -> list[Path]:
    """Copy the notebooks that the folder lacks, never over one that is there. Returns the new ones."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = sorted(Path(str(files("mfnb.notebooks"))).glob("*.ipynb"))
    return [
        Path(shutil.copyfile(path, folder / path.name)) for path in sources if not os.path.lexists(folder / path.name)
    ]


def lab_command(study: Path | None, folder: Path | None, example: str | None, options: Sequence[str]) -> list[str]:
    """Prepare the working folder, and give the command line that opens JupyterLab in it."""
    folder = (folder or (study.parent if study else Path.cwd())).expanduser().resolve()
    if study and example:
        raise InputError("Give a study or an example, not both.")
    if study:
        from mfnb.study.study import Study

        study = study.expanduser().resolve()
        Study.open(study).close()
        if not study.is_relative_to(folder):
            raise InputError(f"{study} is not inside {folder}. Leave out --folder.")
    try:
        copy_tutorials(folder / TUTORIALS)
    except OSError as error:
        print(f"The tutorials cannot be copied into {folder} ({error.strerror}). Use --folder.", file=sys.stderr)
    if example and not (study := folder / f"{safe_name(example)}.mfnb").exists():
        from mfnb.examples import example_study

        example_study(example, study).close()
    first = study.relative_to(folder).as_posix() if study else "."
    page = {"page_config_data": {"mfnbOpen": first, "mfnbLaunch": uuid.uuid4().hex}}  # a reload is no new launch
    settings = [
        f"--ServerApp.root_dir={folder}",
        f"--ServerApp.tornado_settings={json.dumps(page, ensure_ascii=False)}",
    ]
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return [sys.executable, "-m", "jupyterlab", *settings, *as_root, *options]


def launch(study: Path | None, folder: Path | None, example: str | None, options: Sequence[str]) -> None:
    """Become JupyterLab."""
    command = lab_command(study, folder, example, options)
    os.execv(command[0], command)
