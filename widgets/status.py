"""The status bar, and the frame that gives one to a view that stands alone."""

from __future__ import annotations

import time
from functools import partial

import ipywidgets as w

from mfnb.study.study import Study
from mfnb.widgets.background import Step
from mfnb.widgets.parts import Button, Code, Group, MaybeParts, Progress, Text, note
from mfnb.widgets.state import State
from mfnb.widgets.view import Pane, styled

_WORTH_TIMING = 5.0  # seconds of a stage, after which its pace is told
_PER_CENT = 100  # a stage with this total may count in per cent, and is shown so


def duration(seconds: float) -> str:
    """Such as "40 s", "12 min" or "3.5 h"."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def progress_text(step: Step, now: float) -> str:
    """A `step` with its counts and, at the monotonic time `now`, how long it has taken and should still take."""
    if not step.total:
        return f"{step.label}…"
    text = f"{step.label}: " + (f"{step.done}%" if step.total == _PER_CENT else f"{step.done:,} of {step.total:,}")
    taken = now - step.since
    if taken > _WORTH_TIMING:
        text += f", {duration(taken)} so far"
        if 0 < step.done < step.total:
            text += f", about {duration(taken * (step.total / step.done - 1))} left"
    return text


class StatusBar(Pane):
    """Progress with Cancel, the last message or error, and the Python for what is on the screen."""

    follows = "goal level temperature"
    shows = "progress updating message error tally"
    needs_study = False

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.shows_python = False
        styled(self, "mfnb-bar", "mfnb-status")
        self.start()

    def receive(self, key: str, value: object = None, serial: int = 0) -> None:
        control = self.controls.get(key)
        if isinstance(control, Button) and control.task == self.state.cancel:  # it must not wait in any queue
            self.state.cancel()
            key = ""
        super().receive(key, value, serial)

    def redraw(self) -> None:
        self.state.telling.add(self._draw, name=self)

    def parts(self) -> MaybeParts:
        state = self.state
        step = state.progress or state.updating
        if self.shows_python and not state.busy:
            yield Code(state.code)
        yield Group(
            Progress(step.done / max(step.total, 1)) if step else None,
            Button("Cancel", state.cancel) if step else None,
            note(" · ".join(filter(None, [progress_text(step, time.monotonic()), state.tally]))) if step else None,
            Text(state.error, "error") if state.error else Text(state.message),
            Button("Show Python", self._toggle, caption="Hide Python" if self.shows_python else ""),
            style="row unbroken",
        )

    def _toggle(self) -> None:
        self.shows_python = not self.shows_python


def enlarge_button(state: State, what: str) -> Button:
    """Lets the "map" or the "viewer" (`what`) of a `state` take the other's room too, or give it back."""
    is_large = state.enlarged == what
    toggle = partial(setattr, state, "enlarged", "" if is_large else what)
    return Button(f"Resize the {what}", toggle, caption="Smaller" if is_large else "Larger")


def state_of(source: Study | State | None) -> State:
    """The `source` itself if it is a state, or else a new one for it."""
    return source if isinstance(source, State) else State(source)


def stand_alone(view: w.Box, source: Study | State | None, state: State) -> None:
    """Give a `view` the status bar of its `state`, unless its `source` is a state that it shares with others."""
    if source is not state:
        view.children = [*view.children, StatusBar(state)]


class View(Pane):
    """A pane that users can show in a notebook.

    Args:
        source: A study, for a view that stands alone with its own status bar, or a `State` to share with others.
        height: In pixels, or None to fill the box that it is put in.
    """

    def __init__(self, source: Study | State | None = None, height: int | None = 560) -> None:
        super().__init__(state_of(source))
        self.layout.height = height and f"{height}px"
        self.layout.flex = height and "1 1 auto"
        stand_alone(self, source, self.state)
        self.start()
