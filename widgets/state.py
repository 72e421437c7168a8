"""The one observable state that all widgets watch. They never watch each other."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import traitlets as tl

from mfnb.errors import Cancelled, InputError, StorageError
from mfnb.planning.goal import Goal
from mfnb.study.study import Study
from mfnb.views.screen import Ranked, Screen
from mfnb.views.tally import Tally
from mfnb.widgets.background import Lane, Task, sentence
from mfnb.widgets.script import Script

Form = TypeVar("Form")
FIRST_GOAL = Goal(top=5)  # of a study that has saved none
_GOAL_TITLE = "search"
_WATCH_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Preview:
    """A batch that is shown but not yet under way. It holds only while the study and `request()` stay as they were."""

    batch: pd.DataFrame
    summary: str
    revision: int
    request: Callable[[], object]
    asked: object


@dataclass
class _Unsaved:
    """The goals, by title, of a study that is read-only."""

    goals: dict[str, Goal] = field(default_factory=dict)


class State(tl.HasTraits):
    """A `study`, what is selected in it, and what is going on. Views that are given one state share all that."""

    study: Any = tl.Instance(Study, allow_none=True)
    revision = tl.Int(-1)  # rises whenever the file changes, by whatever program
    goal: Any = tl.Instance(Goal)
    name = tl.Unicode()  # the property in view
    level = tl.Unicode()  # its level, or "" for the highest that has values
    temperature: Any = tl.Float(None, allow_none=True)  # the goal's, in K, if that property depends on it
    temperatures: Any = tl.Any(None)  # the lowest and highest that its curves reach
    panel = tl.Unicode("Data")  # the workbench's open tab
    page = tl.Unicode("Open")  # the Data panel's open page
    enlarged = tl.Unicode()  # "map" or "viewer", while that takes the other's room too
    selected = tl.Unicode()  # a crystal's id
    marked: Any = tl.List()  # the ids in the lasso
    pins: Any = tl.Tuple()
    leaders: Any = tl.Tuple()
    preview: Any = tl.Instance(Preview, allow_none=True)
    busy = tl.Unicode()  # the name of the running action
    progress: Any = tl.Any(None)  # its `Step`
    tally = tl.Unicode()  # the calculations that it has finished
    updating: Any = tl.Any(None)  # the `Step` of the views
    message = tl.Unicode()
    error = tl.Unicode()

    def __init__(self, study: Study | None = None) -> None:
        super().__init__(goal=FIRST_GOAL)
        self.script = Script()
        self.give_away: Callable[[Path], object] | None = None  # in JupyterLab: opens a study in its own tab
        self._forms: dict[object, Any] = {}
        self._tally_at_start: Tally | None = None
        self._file: os.stat_result | None = None
        self._switching = threading.RLock()
        self._starting = threading.Lock()
        self._ranked = lru_cache(maxsize=2)(lambda study, _revision, screen: Ranked.of(study, screen))
        self._actions = Lane(self._fail, partial(setattr, self, "progress"))
        self.updates = Lane(self._fail, partial(setattr, self, "updating"))  # for fits, which may take long
        self.entries = Lane(self._fail)  # the rest are quick, so that typing and clicking never wait for a fit
        self.drawing = Lane(self._fail)
        self.scenes = Lane(self._fail)
        self.telling = Lane(self._fail)  # for the status bar, which must not wait for the study's lock either
        self.on("name", lambda: setattr(self, "level", ""))
        self.on("name", self._follow_name)
        self.on("pins name", self.check_preview)
        if study:
            self.use(study)
        threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True, name="mfnb-watch").start()

    def on(self, names: str, callback: Callable[[], object]) -> None:
        """Call back whenever one of the traits with these space-separated `names` changes."""
        self.observe(lambda _: callback(), names.split())

    # The study

    def use(self, study: Study | None) -> None:
        """Switch to a `study`. Nothing that was typed, chosen or previewed for the last one is kept."""
        names = list(study.properties) if study else [""]
        if not names:
            raise InputError("This study has no property. Add one with `mfnb define` or Study.set_property.")
        unfinished = [name for name in names if study and study.chain(name).open_levels]
        sums = [name for name in names if study and study.get_property(name).sum_of]
        with self._switching, self.hold_trait_notifications():
            self._forms = {}
            self._file = study.path.stat() if study and study.path else None
            self.script.variables["study"] = study
            self.name = (sums or unfinished or names)[0]
            self.study = study
            for name in ("level", "temperature", "selected", "marked", "pins", "leaders", "preview"):
                setattr(self, name, self.trait_defaults(name))
            self.page = "Crystals" if study else "Open"
            self.revision = study.revision if study else -1
            self._load_goal()

    def enter(self, study: Study) -> None:
        """Go on with a `study` that was just made or opened: in a JupyterLab tab of its own, or else here."""
        if self.give_away and study.path:
            study.close()
            self.give_away(study.path)
        else:
            self.use(study)

    def sync(self) -> None:
        """Notice changes to the study, and to which file bears its name."""
        with self._switching:
            if self.study and not self._is_same_file():
                self._leave_file()
            study = self.study
            if study and (revision := study.revision) != self.revision:
                with self.hold_trait_notifications():
                    if self.name not in study.properties:
                        self.name = next(iter(study.properties), "")
                    if self.level and not self._has_values(self.level):
                        self.level = ""
                    if self.selected not in study.landscape:
                        self.selected = ""
                    self.marked = [id for id in self.marked if id in study.landscape]
                    self.pins = tuple(id for id in self.pins if id in study.landscape)
                    self.revision = revision
                    self._load_goal()
                    if start := self._tally_at_start:
                        self.tally = Tally.of(study).since(start)
        self.check_preview()

    def _has_values(self, level: str) -> bool:
        item = self.study.get_property(self.name)
        return level in item.levels and not item.sum_of and len(self.study.values(self.name, level)) > 0

    def _is_same_file(self) -> bool:
        try:
            return self._file is None or os.path.samestat(self._file, self.study.path.stat())
        except FileNotFoundError:
            return False

    def _leave_file(self) -> None:
        path = self.study.path
        self._actions.cancel()
        self.use(None)
        self.script = Script()
        self.message = ""
        self.error = f"{path.name} was deleted or moved, so it is closed."
        if path.exists():
            self.use(Study.open(path))
            self.error = ""
            self.message = f"{path.name} was replaced. This is the new file."

    def form(self, kind: Callable[[], Form], *key: object) -> Form:
        """This study's form of a `kind`, made on first use. There is one for each `key`, such as a property's name."""
        return self.form_from(kind, kind, *key)

    def form_from(self, make: Callable[[], Form], *key: object) -> Form:
        """This study's form under a `key`, which `make` fills on first use."""
        forms = self._forms
        form: Form = forms[key] if key in forms else forms.setdefault(key, make())
        return form

    def forget(self, form: object) -> None:
        """Start a `form` afresh."""
        for key, held in list(self._forms.items()):
            if held is form:
                self._forms.pop(key, None)

    def saved_goal(self, title: str) -> Goal | None:
        """The study's goal of this `title`."""
        unsaved = self.form(_Unsaved).goals
        return unsaved.get(title) or (self.study.goals.get(title) if self.study else None)

    def save_goal(self, goal: Goal, title: str = _GOAL_TITLE) -> None:
        """Keep a `goal` in the study under a `title`. If the file cannot be written, it holds until the tab closes."""
        if goal == (self.saved_goal(title) or FIRST_GOAL):
            return
        try:
            self.script.call(self.study.save_goal, goal, title=None if title == _GOAL_TITLE else title)
            self.form(_Unsaved).goals.pop(title, None)
        except StorageError as error:
            self.form(_Unsaved).goals[title] = goal
            self.message = f"The goal is not saved. {error}"
        self._load_goal()
        self.sync()

    def _load_goal(self) -> None:
        self.goal = self.saved_goal(_GOAL_TITLE) or FIRST_GOAL
        self._follow_name()

    def _follow_name(self) -> None:
        has_property = self.study and self.name in self.study.properties
        self.temperatures = self.study.temperature_range(self.name) if has_property else None
        self.temperature = self.goal.temperature if self.temperatures else None

    @property
    def screen(self) -> Screen:
        """The ranking that is in view."""
        return Screen(self.name, self.level or None, self.goal.top, self.temperature)

    def ranked(self) -> Ranked:
        """That ranking, worked out. It may take a fit."""
        return self._ranked(self.study, self.study.revision, self.screen)

    @property
    def code(self) -> str:
        """Python that gives the ranking in view, and changes nothing."""
        if not (self.study and self.name):
            return self.script.text(None, [])
        has_values = bool(self.study.chain(self.name).observed)
        return self.script.text(self.study.path, self.screen.python() if has_values else ["print(study.status())"])

    # The previewed batch

    def show_batch(self, make: Callable[[], pd.DataFrame], request: Callable[[], object] = tuple) -> None:
        """Preview the batch that `make` gives. It is dropped once the study or the value of `request()` changes."""
        self.preview = None
        revision = self.study.revision
        asked = request()
        batch = make()
        summary = batch.attrs.get("summary", f"{len(batch):,} calculations.")
        self.preview = Preview(batch, summary, revision, request, asked)
        self.check_preview()

    def check_preview(self) -> None:
        """Drop the preview if it is out of date."""
        preview = self.preview
        if preview and not (preview.revision == self.study.revision and preview.request() == preview.asked):
            self.preview = None

    @property
    def batch(self) -> pd.DataFrame | None:
        """The previewed batch, if it still holds."""
        self.check_preview()
        preview = self.preview
        return preview.batch if preview else None

    # Background work

    def act(self, label: str, task: Task) -> None:
        """Run a `task` in the background under a `label`, unless one is running. Text that it returns is shown."""
        with self._starting:
            if self.busy:
                return
            self.error = ""
            self.message = ""
            self.busy = label
        self._actions.add(partial(self._perform, task), label=label)

    def _perform(self, task: Task) -> None:
        try:
            self.entries.idle.wait()  # what was typed before the press counts
            study = self.study
            self.sync()
            if self.study is study:
                self._tally_at_start = study and Tally.of(study)
                outcome = task()
                self.message = outcome if isinstance(outcome, str) else ""
        except Cancelled:
            self.message = f"{self.busy} was cancelled. Whatever had finished is saved."
        except Exception as error:
            self.error = sentence(error)
        self._tally_at_start = None
        try:
            self.sync()
        finally:
            self.tally = ""
            self.busy = ""

    def cancel(self) -> None:
        """Stop the running action or, if there is none, the updates."""
        if self.busy:
            self._actions.cancel()
        else:
            self.updates.cancel()

    def wait(self, timeout: float = 600) -> None:
        """Block until all background work is done, for at most `timeout` seconds."""
        deadline = time.monotonic() + timeout
        lanes = (self.entries, self._actions, self.updates, self.scenes, self.drawing, self.telling)
        self.sync()
        while not all(lane.idle.is_set() for lane in (*lanes, *lanes)):  # one lane may hand work to an earlier one
            if time.monotonic() > deadline:
                raise TimeoutError(f"mfnb is still busy: {self.busy or self.updating}")
            time.sleep(0.01)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self.error = sentence(error)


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
