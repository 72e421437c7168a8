"""What the JupyterLab extension calls in the kernel of a workbench tab. That kernel serves one study file."""

from __future__ import annotations

import logging
import os
from functools import partial
from pathlib import Path

from IPython.display import display

from mfnb.study.study import Study
from mfnb.widgets.state import State
from mfnb.widgets.workbench import Workbench

_workbench: Workbench | None = None


class _Notices(logging.Handler):
    """A tab has no cell to print to, so notices go to the status bar."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state

    def emit(self, record: logging.LogRecord) -> None:
        self.state.message = record.getMessage()


def show(study: str, root: str) -> None:
    """Display this kernel's workbench, as it was left.

    Args:
        study: The tab's file, from the `root`, or "" for a tab that has none yet.
        root: The folder that JupyterLab serves.
    """
    global _workbench
    folder = Path(root).expanduser().resolve()
    if _workbench is None:
        _workbench = Workbench(height=None)
        _workbench.state.give_away = partial(_ask_for_tab, _workbench, folder)
        logging.getLogger("mfnb.compiling").addHandler(_Notices(_workbench.state))
    state = _workbench.state
    if study:
        state.act("Opening", partial(_open, state, folder / study, state.error or state.message))
    display(_workbench)


def _open(state: State, path: Path, last_words: str) -> str:
    """`State.act` has just checked that any open study is still the file at this path."""
    if not state.study:
        state.use(Study.open(path))
        os.chdir(path.parent)  # paths that the user types start here
        return f"Opened {path.name}. Everything is saved there as it happens."
    return last_words


def _ask_for_tab(workbench: Workbench, root: Path, path: Path) -> None:
    path = Path(os.path.normpath(path))
    workbench.header.sheet.send({"open": (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()})
