"""The Navigate panel: search for the crystals that best combine several properties."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import ipywidgets as w

from mfnb import backtests
from mfnb.errors import InputError
from mfnb.evaluators.searching import search
from mfnb.names import amount
from mfnb.planning.goal import Limit
from mfnb.plots import search_progress
from mfnb.plots.figures import search_figures
from mfnb.properties import Property
from mfnb.study.study import Study
from mfnb.views import overview
from mfnb.widgets.controls import Action, Text, field, heading, number, on_change, row, show
from mfnb.widgets.gallery import Gallery
from mfnb.widgets.panels.batches import BatchBox, Evaluators, Pins
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable
from mfnb.widgets.view import View

_LIMITS = [("no limit", ""), ("within", "within"), ("at least", "at_least"), ("at most", "at_most")]
_REPLAYS = {"mfnb": "chance", "Thompson": "thompson", "greedy": "greedy", "random": "random"}


class _Objective(w.HBox):
    """One property's weight and limit."""

    def __init__(self, item: Property) -> None:
        self.item = item
        self.weight = field(w.BoundedFloatText, "weight", 115, value=1, min=0, max=1000, step=0.5)
        self.kind, self.bound = (
            field(w.Dropdown, "", 90, options=_LIMITS),
            field(w.Text, "", 70, continuous_update=False),
        )
        self.unit, name = Text("", "mfnb-note"), Text(f"{'Low' if item.goal == 'min' else 'High'} {item.name}")
        name.layout.flex = "0 1 130px"
        super().__init__([name, self.weight, self.kind, self.bound, self.unit], _dom_classes=["mfnb-row"])
        on_change(self._adapt, self.kind)
        self._adapt()

    def _adapt(self) -> None:
        show(self.bound, self.kind.value)
        self.unit.say(self.kind.value and self.item.unit + " of the best" * (self.kind.value == "within"))

    def limit(self) -> Limit | None:
        bound = number(self.bound, f"The limit on {self.item.name}") if self.kind.value else None
        return None if bound is None else Limit(**{self.kind.value: bound})


class NavigatePanel(View):
    """Weights and limits or a Pareto front; the next batch, one step or a whole run; a replay against baselines."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        state = self.state
        self._watched: Sequence[w.Widget] = ()
        self.objectives: list[_Objective] = []
        self.weights, self.sentence, self.table = w.VBox(), Text(), CrystalTable(state, 6)
        self.aim = w.ToggleButtons(options=["Best score", "Pareto front", "Beat known forms"])
        self.top = field(w.BoundedIntText, "Top", 100, value=1, min=1, max=1000)
        self.size, self.budget = (
            field(w.BoundedIntText, "Batch", 115, value=10, min=1, max=1000),
            field(w.Text, "Budget (CPU h)", 180),
        )
        self.evaluators, self.saved = Evaluators(state), Text("", "mfnb-note")
        self.suggest = Action(state, "Suggest batch", self._suggest, primary=True)
        self.step, self.run = Action(state, "Step", self._step), Action(state, "Run to budget", self._run)
        self.batch, self.gallery = BatchBox(state, self.evaluators), Gallery(state)
        self.replay = Action(state, "Replay against baselines", self._replay, self._lacks_truth)
        self.gains = Gallery(state)
        goal = [self.weights, row(self.aim, self.top), self.sentence, self.table, self.gains]
        doing = [
            heading("Search"),
            self.evaluators,
            Pins(state),
            row(self.size, self.suggest, self.step, self.budget, self.run),
            self.saved,
            self.batch,
        ]
        self.body, self.empty = (
            w.VBox([*goal, *doing, heading("Replay"), self.replay, self.gallery]),
            Text("", "mfnb-note"),
        )
        on_change(self.invalidate, self.aim, self.top)
        state.on("study", lambda: self.gallery.set({}))
        self.start(self.empty, self.body)

    def reveal(self, in_sight: bool = True) -> None:
        if in_sight != self.in_sight:  # the map marks leaders only beside the goal that they meet
            self.state.leaders = ()
            self.invalidate()
        super().reveal(in_sight)

    def goal(self) -> dict[str, Any]:
        """The arguments of `Study.outlook`, as the form has them."""
        weights = {objective.item.name: objective.weight.value for objective in self.objectives}
        limits = {objective.item.name: limit for objective in self.objectives if (limit := objective.limit())}
        goal = {"top": self.top.value, "weights": weights if len(weights) > 1 else None, "limits": limits or None}
        if self.aim.value == "Beat known forms" and not self.study.known_forms:
            raise InputError("No form is marked as known. Mark one under Data, on the Crystals page.")
        aims: dict[str, dict[str, Any]] = {
            "Pareto front": {"pareto": True},
            "Beat known forms": {"beat": list(self.study.known_forms)},
        }
        return {name: value for name, value in (goal | aims.get(self.aim.value, {})).items() if value is not None}

    def update(self) -> None:
        self.empty.say(self.needs_study())
        show(self.body, self.state.study)
        if not self.state.study:
            return
        items = list(self.study.properties.values())
        if items != [objective.item for objective in self.objectives]:
            self.objectives = [_Objective(item) for item in items]
            self.weights.children = tuple(self.objectives)
            on_change(self.invalidate, *(part for own in self.objectives for part in (own.weight, own.kind, own.bound)))
            self.budget.value = amount(50 * sum(item.levels[item.top] for item in items)).replace(",", "")
        show(self.top, self.aim.value == "Best score")
        self.evaluators.update()
        on_change(self.replay.check, *(control for control in self.evaluators.children if control not in self._watched))
        self._watched = self.evaluators.children
        self.replay.check()
        self.saved.say(overview.cost_sentence(self.study))
        try:
            outlook = self.study.outlook(**self.goal())
        except InputError as error:
            self.sentence.say(error)
            self.table.set(None)
            self.gains.set({})
            self.state.leaders = ()
            return
        self.sentence.say(outlook)
        self.table.set(overview.outlook_table(self.study, outlook))
        self.gains.set({} if outlook.settled() else search_figures(outlook))
        self.state.leaders = tuple(outlook.ids[outlook.leaders]) if self.in_sight else ()

    def _suggest(self) -> None:
        self.state.batch = self.state.script.call(
            "batch", self.study.suggest, self.size.value, **self.goal(), include=list(self.state.pins) or None
        )

    def _step(self) -> str:
        self._suggest()
        return self.batch.run_batch()

    def _run(self) -> str:
        self.state.batch, budget = None, number(self.budget, "The budget")
        options = self.goal() | {"batch": self.size.value, "include": list(self.state.pins) or None}
        return str(self.state.script.call("result", search, self.study, self.evaluators.chosen(), budget, **options))

    def _truth(self) -> dict[tuple[str, str], Any]:
        """The columns in which a replay finds true values."""
        chosen, truth = self.evaluators.chosen(), dict[tuple[str, str], Any]()
        for item in self.study.properties.values():
            for level in item.levels:
                if chosen.get(f"{item.name}/{level}", "").startswith("column:"):
                    truth[item.name, level] = chosen[f"{item.name}/{level}"].removeprefix("column:")
        return truth

    def _lacks_truth(self) -> str:
        return self.needs_study() or (
            ""
            if all(control.value.startswith("column:") for control in self.evaluators.children)
            else "Needs a column of known values for each level."
        )

    def _replay(self) -> str:
        call, weights = self.state.script.call, self.goal().get("weights")
        replay = call("replay", backtests.replay_of, self.study, self._truth())
        options = {"batch": self.size.value, "most": 10 * self.size.value, "top": self.top.value, "weights": weights}
        runs = {
            label: call(method, backtests.replay_search, replay, range(5), **options, method=method)
            for label, method in _REPLAYS.items()
        }
        self.gallery.set({"Replay": partial(search_progress, searches=runs)})
        facts = {label: backtests.encounters(own) for label, own in runs.items()}
        counts = ", ".join(
            f"{label} {'over ' * (own['finished'] < 1)}{own['evaluations']:.0f}" for label, own in facts.items()
        )
        saved = f"mfnb saves {amount(facts['mfnb']['saved'])} CPU hours."
        return f"Evaluations to the true best, without limits, mean of 5 runs: {counts}. {saved}"
