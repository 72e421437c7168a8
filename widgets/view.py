"""The base of every panel: it watches the state, and updates in the background while it is in sight."""

from __future__ import annotations

from html import escape
from pathlib import Path

import ipywidgets as w

from mfnb.study.study import Study
from mfnb.widgets.controls import Text, button, on_change, show, styled
from mfnb.widgets.state import State


class StatusBar(w.VBox):
    """Progress with Cancel, the last message or error, and the Python that repeats the actions."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.bar = w.FloatProgress(max=1, layout=w.Layout(width="120px", flex="none"))
        self.cancel = button("Cancel", state.cancel, layout=w.Layout(flex="none"))
        self.doing, self.message, self.error = Text("", "mfnb-note"), Text(), Text("", "mfnb-error")
        self.doing.layout.flex = "none"
        self.python = w.ToggleButton(description="Show Python", layout=w.Layout(flex="none", margin="2px 2px 2px auto"))
        self.code = w.HTML()
        line = w.HBox(
            [self.bar, self.cancel, self.doing, self.error, self.message, self.python],
            layout=w.Layout(align_items="center"),
        )
        style = w.HTML(
            f"<style>{Path(__file__).with_name('style.css').read_text()}</style>", layout=w.Layout(display="none")
        )
        super().__init__([style, self.code, styled(line, "mfnb-status")])
        state.on("busy updating progress message error code", self._update)
        on_change(self._update, self.python)
        self._update()

    def _update(self) -> None:
        state = self.state
        doing = state.busy or state.updating
        for control in (self.bar, self.cancel):
            show(control, doing)
        self.bar.value = state.progress
        self.doing.say(doing and f"{doing}…")
        self.message.say(state.message)
        self.error.say(state.error)
        self.code.value = f"<pre>{escape(state.code)}</pre>" if self.python.value else ""
        show(self.code, self.python.value)


class View(w.VBox):
    """Given a study, a view stands alone with its own status bar; given a `State`, it joins the others that have it."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__()
        self.state = source if isinstance(source, State) else State(source)
        self.in_sight, self._stale = not isinstance(source, State), True
        self._own_bar = [StatusBar(self.state)] if self.in_sight else []
        styled(self, "mfnb")

    @property
    def study(self) -> Study:
        """The study in view."""
        study: Study = self.state.study
        return study

    def needs_study(self) -> str:
        """What a button lacks without a study."""
        return "" if self.state.study else "Open or create a study under Data first."

    def start(self, *children: w.Widget) -> None:
        """Show these controls, and begin to follow the state."""
        self.children = [*children, *self._own_bar]
        self.state.on("study revision name", self.invalidate)
        self.invalidate()

    def invalidate(self) -> None:
        """Update now or, if out of sight, when next seen."""
        self._stale = True
        if self.in_sight:
            self.state.refresh(self, self._catch_up)

    def reveal(self, in_sight: bool = True) -> None:
        """Tell the view whether it can be seen."""
        self.in_sight = in_sight
        if in_sight and self._stale:
            self.invalidate()

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        self.reveal()
        bundle: dict[str, object] = super()._repr_mimebundle_(**options)
        return bundle

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def _catch_up(self) -> None:
        self._stale = False
        try:
            self.update()
        except BaseException:
            self._stale = True
            raise

    def update(self) -> None:
        """Show the study as it is now. Runs in the background."""
        raise NotImplementedError
