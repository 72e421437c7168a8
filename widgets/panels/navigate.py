"""The Navigate panel: search for the crystals that meet a goal."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

import pandas as pd

from mfnb.errors import InputError
from mfnb.evaluators.searching import search
from mfnb.names import listed
from mfnb.planning.goal import Goal
from mfnb.plots.figures import search_figures
from mfnb.views import overview
from mfnb.widgets.fields import Number, Segments, slot
from mfnb.widgets.gallery import gallery
from mfnb.widgets.panels import evaluators
from mfnb.widgets.panels.batches import batch_parts, pin_row, run_preview
from mfnb.widgets.panels.goal_form import goal_parts
from mfnb.widgets.panels.replay import replay_parts
from mfnb.widgets.panels.stability import hull_energies
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, Text, note
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_FIRST_BUDGET = 50  # crystals at every top level


class Section(Enum):
    """What is shown under the goal."""

    LEADERS = "Leaders"
    GAINS = "What more should find"
    SEARCH = "Compute"
    REPLAY = "Replay"


@dataclass
class SearchForm:
    """How the search is run. The goal itself is in the study."""

    section: Section = Section.LEADERS
    size: int = 10
    budget: float | None = None
    patience: float | None = None


class NavigatePanel(View):
    """A goal and how near it is; the next batch, one step or a whole run; a replay against baselines."""

    follows = "goal"
    shows = "preview pins"

    @property
    def form(self) -> SearchForm:
        """The batch size and the budget."""
        return self.state.form_from(self._first_form, SearchForm)

    def _first_form(self) -> SearchForm:
        cost = sum(item.levels[item.top] for item in self.study.properties.values())
        return SearchForm(budget=float(f"{_FIRST_BUDGET * cost:.3g}") or None)

    @property
    def goal(self) -> Goal:
        """The saved goal, with the forms that are known now and the hull's given energies."""
        goal: Goal = self.state.goal
        if goal.beat:
            if not self.study.known_forms:
                raise InputError("No form is marked as known. Mark one under Data, Crystals, or seek something else.")
            goal = replace(goal, beat=list(self.study.known_forms))
        if goal.hull:
            goal = replace(goal, energies=hull_energies(self.state) or goal.energies)
        if goal.temperature is not None:
            timeless = replace(goal, temperature=None)
            if not any(map(self.study.temperature_range, self.study.target(timeless).quantities)):
                return timeless
        return goal

    def reveal(self, in_sight: bool = True) -> None:
        super().reveal(in_sight)
        self.state.leaders = (self.finding("leaders") or ()) if in_sight else ()  # only beside the goal that they meet

    def findings(self) -> Findings:
        study = self.study
        try:
            goal = self.goal
            chains = study.target(goal).chains
            yield "levels", [(name, level) for name, chain in chains.items() for level in chain.open_levels]
            if empty := [name for name, chain in chains.items() if not chain.observed]:
                raise InputError(f"There are no values of {listed(empty)} yet. Suggest a first batch, and compute it.")
            outlook = study.outlook(goal)
        except InputError as error:
            self.state.leaders = ()
            yield "sentence", Text(str(error), "lead")
            return
        leaders = tuple(outlook.ids[outlook.leaders])
        yield "leaders", leaders
        self.state.leaders = leaders if self.in_sight else ()
        yield "sentence", Text(str(outlook), "lead")
        yield "table", Table.of("Leaders", overview.outlook_table(study, outlook))
        if drawings := {} if outlook.settled() else search_figures(outlook):
            gains = Table.of("Gains", overview.gains_table(outlook), rows=9)
            yield "gains", Group(gallery(self.state, "figure", drawings), gains, style="column")

    def parts(self) -> MaybeParts:
        form = self.form
        yield from goal_parts(self.state)
        yield self.found("sentence")
        yield Group(
            Number("Batch", slot(form, "size"), width=3, required=True, whole=True, least=1, unit="crystals"),
            Action("Suggest batch", self._suggest, primary=self.state.batch is None),
        )
        yield Segments("Section", slot(form, "section"), {one.value: one for one in Section}, style="links")
        if form.section is Section.LEADERS:
            yield self.found("table")
        elif form.section is Section.GAINS:
            yield self.found("gains") or note("There is nothing to add now.")
        elif form.section is Section.SEARCH:
            yield from self._search_parts()
        elif levels := self.finding("levels"):
            yield from replay_parts(self, levels, lambda: (self.goal, form.size))

    def _search_parts(self) -> MaybeParts:
        form = self.form
        yield pin_row(self.state)
        if self.state.batch is not None:
            yield from batch_parts(self.state)
            return
        levels = self.finding("levels") or []
        yield from evaluators.evaluator_fields(self.state, levels)
        if len(levels) > len(dict(levels)):
            yield note("A level under the top that is left empty is not used.")
        hint = "Stop once one more find is expected to take more calculations than this"
        yield Group(
            Action("Step", self._step, hint="Suggest one batch, and compute it here"),
            Number("Budget", slot(form, "budget"), unit="CPU h", positive=True),
            Number("Patience", slot(form, "patience"), placeholder="no end", positive=True, hint=hint),
            Action("Run to budget", self._run, hint="Suggest, compute and refit until you can stop"),
        )
        yield note(overview.cost_sentence(self.study))
        yield self.found("table")

    def _evaluators(self) -> dict[tuple[str, str], str]:
        """Those that are chosen. Every top level that has work left needs one."""
        chains = self.study.target(self.goal).chains
        levels = [(name, level) for name, chain in chains.items() for level in chain.open_levels]
        evaluators.required(self.state, [(name, level) for name, level in levels if level == chains[name].property.top])
        return evaluators.chosen(self.state, levels)

    def _suggest(self, levels: list[str] | None = None) -> None:
        state = self.state
        form = self.form

        def suggest() -> pd.DataFrame:
            pins = list(state.pins) or None
            return state.script.call(
                self.study.suggest, form.size, self.goal, include=pins, levels=levels, into="batch"
            )

        state.show_batch(suggest, lambda: (form.size, state.goal, state.pins))
        form.section = Section.SEARCH

    def _step(self) -> str:
        self._suggest([level for _, level in self._evaluators()])
        preview = self.state.preview
        return preview.summary if preview and preview.batch.empty else run_preview(self.state)

    def _run(self) -> str:
        form = self.form
        if form.budget is None:
            raise InputError("Type how many CPU hours the search may spend.")
        result = self.state.script.call(
            search,
            self.study,
            self._evaluators(),
            form.budget,
            goal=self.goal,
            batch=form.size,
            patience=form.patience,
            include=list(self.state.pins) or None,
        )
        return str(result)
