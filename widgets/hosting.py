"""What the JupyterLab extension calls in the kernel of a workbench tab."""

from __future__ import annotations

import logging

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


def show(study: str, width: int, height: int) -> None:
    """Display this kernel's workbench, as it was left. The first call makes it, and opens `study` if that is named."""
    global _workbench
    if _workbench is None:
        _workbench = Workbench()
        state = _workbench.state
        logging.getLogger("mfnb.compiling").addHandler(_Notices(state))
        if study:
            state.act("Opening", lambda: state.use(state.script.call("study", Study.open, study)))
    resize(width, height)
    display(_workbench)


def resize(width: int, height: int) -> None:
    """Fit the workbench to its tab, unless that is hidden."""
    if _workbench and width and height:
        _workbench.resize(width, height)
