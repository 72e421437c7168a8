"""The base of every panel. A view lists its parts afresh from the state, so nothing that it shows can outlive that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import ipywidgets as w

from mfnb.errors import Cancelled, InputError
from mfnb.properties import Property
from mfnb.study.study import Study
from mfnb.widgets.background import Task, sentence
from mfnb.widgets.parts import Action, Button, Control, Drawing, Group, MaybeParts, Part, Text
from mfnb.widgets.sheet import Sheet
from mfnb.widgets.state import State

Findings = Iterator[tuple[str, Any]]


def styled(widget: Any, *classes: str) -> Any:
    """The widget with these CSS classes."""
    for name in classes:
        widget.add_class(name)
    return widget


class _Finding(NamedTuple):
    value: Any
    turn: int  # it is out of date once the view's turn is a later one


class _Kept(NamedTuple):
    value: Any
    basis: object


class _Rejection(NamedTuple):
    typed: Any
    reason: str


@dataclass(frozen=True)
class _Question:
    text: str
    answer: Action
    revision: int


class Pane(w.VBox):
    """One sheet of parts. Subclasses define `parts` and, for whatever takes time to work out, `findings`."""

    follows: ClassVar[str] = ""  # the state's traits, beside the study and the property, that `findings` depend on
    shows: ClassVar[str] = ""  # those that only `parts` depend on
    needs_study: ClassVar[bool] = True
    sheet_kind: ClassVar[type[Sheet]] = Sheet

    def __init__(self, state: State) -> None:
        self.state = state
        self.sheet = self.sheet_kind(selected=state.selected, marked=state.marked)
        super().__init__([self.sheet])
        styled(self, "mfnb", "mfnb-view")
        self.in_sight = True
        self.controls: dict[str, Control] = {}
        self._found: dict[str, _Finding] = {}
        self._turn = 0
        self._finished_turn = -1
        self._problem = ""
        self._heard = 0
        self._rejected: dict[str, _Rejection] = {}
        self._question: _Question | None = None

    def start(self) -> None:
        """Begin to follow the state."""
        for name in ("selected", "marked"):
            self.state.observe(lambda change: setattr(self.sheet, change.name, getattr(self.state, change.name)), name)
            self.sheet.observe(lambda change: setattr(self.state, change.name, getattr(self.sheet, change.name)), name)
        self.state.on("study name", self.start_afresh)
        self.state.on(f"revision {self.follows}", self.invalidate)
        self.state.on(f"busy {self.shows}", self.redraw)
        self.sheet.on_msg(lambda _sheet, message, _buffers: self.receive(**message))
        self.invalidate()

    def parts(self) -> MaybeParts:
        """What to show now. It must be quick."""
        raise NotImplementedError

    def findings(self) -> Findings:
        """Named results for `parts` to use. They are worked out in the background, and each is shown when it comes."""
        return iter(())

    @property
    def study(self) -> Study:
        """The study in view."""
        study: Study = self.state.study
        return study

    @property
    def item(self) -> Property:
        """The property in view."""
        return self.study.get_property(self.state.name)

    def finding(self, name: str) -> Any:
        """The last finding of this `name`, or None."""
        found = self._found.get(name)
        return found and found.value

    def found(self, name: str) -> Part | None:
        """A finding that is a part. It is greyed while it is out of date."""
        found = self._found.get(name)
        if found is None or found.value is None:
            return None
        return Group(found.value, style=self.look_of(name))

    def look_of(self, name: str) -> str:
        """The style of a group that shows the finding of this `name`."""
        found = self._found.get(name)
        return "column stale" if found and found.turn != self._turn else "column"

    def keep(self, name: str, basis: object, value: object) -> None:
        """Keep an action's result under a `name`, for as long as the `basis` that it rests on stays the same."""
        self.state.form_from(dict[str, Any], type(self), "kept")[name] = _Kept(value, basis)

    def kept(self, name: str, basis: object) -> Any:
        """What was kept under this `name`, or None if its `basis` was another."""
        kept = self.state.form_from(dict[str, Any], type(self), "kept").get(name)
        return kept.value if kept and kept.basis == basis else None

    def ask(self, question: str, answer: str, task: Task) -> None:
        """Show a `question`, with a button `answer` for the `task`. Any other step takes the question away."""
        self._question = _Question(question, Action(answer, task, primary=True), self._revision())
        self.redraw()

    def _revision(self) -> int:
        return self.study.revision if self.state.study else -1

    # From the browser

    def receive(self, key: str, value: Any = None, serial: int = 0) -> None:
        """Take a press or an entry for the part with this `key`. The sheet is told when its `serial` is dealt with."""
        control = self.controls.get(key)
        if isinstance(control, Action):
            self.state.act(control.caption or key, partial(self._press, control, value, self._question))
            control = None
        self.state.entries.add(partial(self._enter, control, value, serial))

    def _press(self, action: Action, value: Any, question: _Question | None) -> object:
        is_answer = question is not None and action is question.answer
        is_still_open = question is not None and question is self._question and question.revision == self._revision()
        self._question = None
        if is_answer and not is_still_open:
            raise InputError("Something has changed since that question. Start again.")
        for key, rejection in list(self._rejected.items()):
            if key in self.controls:
                raise InputError(rejection.reason)
        return action.receive(value)

    def _enter(self, control: Control | None, value: Any, serial: int) -> None:
        try:
            if control:
                self._question = None
                self._rejected.pop(control.key, None)
                control.receive(value)
                self.state.check_preview()
        except InputError as error:
            self._rejected[control.key if control else ""] = _Rejection(value, str(error))
        finally:
            self._heard = max(self._heard, serial)
            self.redraw()

    # To the browser

    def reveal(self, in_sight: bool = True) -> None:
        """Tell the view whether it is `in_sight`. One that is not does no work."""
        self.in_sight = in_sight
        if self._finished_turn != self._turn:
            self.invalidate()
        self.redraw()

    def start_afresh(self) -> None:
        """Drop the findings, which are now about something else, and work out new ones."""
        self._turn += 1
        self._found = {}
        self._rejected = {}
        self._question = None
        self._problem = ""
        self.invalidate()

    def invalidate(self) -> None:
        """Work the findings out again: now or, if out of sight, when next seen."""
        self._turn += 1
        if type(self).findings is Pane.findings or not self.state.name:
            self._finished_turn = self._turn
        elif self.in_sight:
            self.state.updates.add(self._find, name=self, label="Updating")
        self.redraw()

    def _find(self) -> None:
        turn = self._turn
        found = self._found
        problem = ""
        try:
            for name, value in self.findings():
                if turn != self._turn:
                    return
                found[name] = _Finding(value, turn)
                self.redraw()
        except Cancelled:
            problem = "The update was cancelled."
        except Exception as error:
            problem = sentence(error) if turn == self._turn else ""
        if turn == self._turn:
            for name in [name for name, one in found.items() if one.turn != turn]:
                del found[name]
            self._problem = problem
            self._finished_turn = turn
            self.redraw()

    def redraw(self) -> None:
        """Send the parts again."""
        if self.in_sight:
            self.state.drawing.add(self._draw, name=self)

    def _draw(self) -> None:
        heard = self._heard
        turn = self._turn
        is_working = self._finished_turn != turn or bool(self.state.busy)
        rejected = dict(self._rejected)
        drawing = Drawing(bool(self.state.busy), {key: one.typed for key, one in rejected.items()})
        try:
            if self.needs_study and not self.state.name:
                parts = drawing.all([Text("Open or create a study under Data first.", "note")])
            else:
                parts = drawing.all(self.parts())
        except Exception as error:
            if turn != self._turn:  # the study was switched meanwhile, and the next drawing is on its way
                return
            parts = drawing.all([Text(sentence(error), "error")])
        reasons = [one.reason for key, one in rejected.items() if key in drawing.controls]
        parts += drawing.all(self._remarks(reasons))
        self.controls = drawing.controls
        with self.sheet.hold_sync():
            self.sheet.tables = drawing.tables
            self.sheet.images = drawing.images
            self.sheet.page = {"parts": parts, "heard": heard, "is_working": is_working}

    def _remarks(self, reasons: list[str]) -> MaybeParts:
        if self._problem:
            yield Group(Text(self._problem, "warning"), Button("Try again", self.invalidate))
        if reasons:
            yield Group(*(Text(reason, "error") for reason in reasons), style="column sticky")
        question = self._question
        if question and question.revision >= self.state.revision:
            answers = Group(question.answer, Button("No, leave it", lambda: None))
            yield Group(Text(question.text), answers, style="column question sticky")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"
