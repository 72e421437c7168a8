"""The one observable state that all widgets watch. They never watch each other."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import traitlets as tl

from mfnb.errors import InputError
from mfnb.study.study import Study
from mfnb.widgets.background import Lane, Task
from mfnb.widgets.script import Script

_WATCH_SECONDS = 2.0


class State(tl.HasTraits):
    """A study, what is selected in it, and what is going on."""

    study: Any = tl.Instance(Study, allow_none=True)
    revision = tl.Int(-1)  # rises whenever the file changes, by whatever program
    name = tl.Unicode()  # the property in view
    selected = tl.Unicode()  # a crystal's id
    batch: Any = tl.Any(None)  # the previewed batch
    pins: Any = tl.Tuple()
    leaders: Any = tl.Tuple()
    busy = tl.Unicode()  # what the running action is doing
    updating = tl.Unicode()  # the same for the views
    progress = tl.Float()
    message = tl.Unicode()
    error = tl.Unicode()
    code = tl.Unicode()

    def __init__(self, study: Study | None = None) -> None:
        super().__init__()
        self.script = Script()
        self._actions = Lane(partial(self._tell, "busy"), self._fail)
        self._views = Lane(partial(self._tell, "updating"), self._fail)
        if study:
            self.script.assign("study", study, f"mfnb.Study.open({str(study.path or 'your-study.mfnb')!r})")
            self.use(study)
        self.code = str(self.script)
        threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True, name="mfnb-watch").start()

    def use(self, study: Study) -> None:
        """Switch to a study."""
        if not (names := list(study.properties)):
            raise InputError("This study has no property. Add one with `mfnb define` or Study.set_property.")
        unfinished = [name for name in names if study.chain(name).open_levels]
        with self.hold_trait_notifications():
            self.study, self.revision, self.name = study, study.revision, (unfinished or names)[0]
            self.selected, self.batch, self.pins, self.leaders = "", None, (), ()

    def sync(self) -> None:
        """Notice changes to the study."""
        if study := self.study:
            self.revision = study.revision

    def act(self, label: str, task: Task) -> None:
        """Run a user's action in the background. Text that it returns is shown."""

        def action() -> None:
            try:
                outcome = task()
                self.message = outcome if isinstance(outcome, str) else ""
            finally:
                self.code = str(self.script)
                self.sync()

        self.busy, self.error, self.message = label, "", ""
        self._actions.add(label, label, action)

    def refresh(self, view: object, task: Task) -> None:
        """Update a view in the background, once for any number of requests."""
        self._views.add(view, "Updating", task)

    def cancel(self) -> None:
        """Stop the running action or, if there is none, the updates."""
        (self._views if self._actions.idle.is_set() else self._actions).cancel()

    def wait(self, timeout: float = 600) -> None:
        """Block until all background work is done."""
        deadline = time.monotonic() + timeout
        self.sync()
        while not (self._actions.idle.is_set() and self._views.idle.is_set()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"mfnb is still busy: {self.busy or self.updating}")
            time.sleep(0.01)

    def on(self, names: str, callback: Callable[[], object]) -> None:
        """Call back whenever one of the space-separated traits changes."""
        self.observe(lambda _: callback(), names.split())

    def _tell(self, trait: str, text: str, share: float) -> None:
        if trait == "busy" or not self.busy:
            self.progress = share
        setattr(self, trait, text)

    def _fail(self, label: str, error: str) -> None:
        self.error, self.message = error, "" if error else f"{label} was cancelled. Whatever had finished is saved."


def _watch(reference: weakref.ref[State]) -> None:
    """Follow the file for as long as the state lives."""
    while True:
        time.sleep(_WATCH_SECONDS)
        if (state := reference()) is None:
            return
        with suppress(Exception):  # a closed or locked study is told of by the next action
            if not state.updating:
                state.sync()
        del state
