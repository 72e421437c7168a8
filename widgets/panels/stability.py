"""The Stability panel: the risk of an unseen form, the convex hull, and what changes with temperature."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

from mfnb.errors import InputError
from mfnb.names import listed, with_unit
from mfnb.planning.goal import Goal
from mfnb.plots.stability import crossover_curves, hull_diagram, risk_carriers
from mfnb.plots.style import Drawing
from mfnb.report import usual_margin
from mfnb.views import stability
from mfnb.widgets.fields import Number, Segments, Slot
from mfnb.widgets.gallery import gallery
from mfnb.widgets.panels.screen import NO_VALUES, level_field, temperature_field
from mfnb.widgets.parts import Action, Group, MaybeParts, Part, Table, Text, note
from mfnb.widgets.state import State
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_RISK = "risk"  # the titles under which the margin and the pure phases' energies are saved, as goals
_HULL = "hull"


class Question(Enum):
    """What is asked."""

    RISK = "Risk of a better form"
    HULL = "Convex hull"
    CROSSOVERS = "Temperature"


@dataclass
class _Asked:
    question: Question | None = None


def hull_energies(state: State) -> dict[str, float]:
    """The energies that the user has given for pure phases, in the study of a `state`."""
    saved = state.saved_goal(_HULL)
    return dict(saved.energies or {}) if saved else {}


def risk_margin(state: State) -> float:
    """By how much a form must be better to matter, in the study of a `state`."""
    saved = state.saved_goal(_RISK)
    return saved.margin if saved else usual_margin(state.study.get_property(state.name))


class StabilityPanel(View):
    """Could an unseen form be more stable? Does the hydrate or the cocrystal form? Which form wins when it is warm?"""

    follows = "level temperature"

    @property
    def question(self) -> Question:
        """The chosen question, or else the first that this study can answer."""
        is_for_hull = len(self.study.landscape.compositions.names) > 1 and not self.study.known_forms
        return self.state.form(_Asked).question or (Question.HULL if is_for_hull else Question.RISK)

    def findings(self) -> Findings:
        levels = self.study.chain(self.state.name).observed
        yield "levels", levels
        if not levels:
            yield "sentence", NO_VALUES
            return
        answers = {Question.RISK: self._risk, Question.HULL: self._hull, Question.CROSSOVERS: self._crossovers}
        try:
            yield from answers[self.question]()
        except InputError as error:
            yield "sentence", Text(str(error), "warning")

    def _conditions(self) -> dict[str, Any]:
        return {"level": self.state.screen.level, "temperature": self.state.temperature}

    def _risk(self) -> Findings:
        state = self.state
        if not self.study.known_forms:
            raise InputError("No form is marked as known yet. Mark or match one under Data, Crystals, Known forms.")
        risk = self.study.risk(state.name, risk_margin(state), **self._conditions())
        yield "sentence", Text(str(risk), "lead")
        if len(risk.table):
            yield "table", Table.of("Risk", stability.risk_table(risk))
            yield "figures", self._figure("What carries the risk", partial(risk_carriers, risk=risk))

    def _hull(self) -> Findings:
        state = self.state
        compositions = self.study.landscape.compositions
        if len(compositions.names) < 2 and len(compositions.species) < 2:
            raise InputError(
                "A hull needs several compositions, such as a molecule and its hydrate. Add their crystals."
            )
        energies = hull_energies(state)
        try:
            hull = self.study.hull(state.name, energies or None, **self._conditions())
        except InputError as error:
            lacking = [name for name in self._species_without_crystals() if name not in energies]
            if not lacking:
                raise
            raise InputError(
                f"The hull needs the energy of pure {listed(lacking)}, which has no crystals in the study. Add them "
                "under Data, or type its lattice energy per molecule above, at the same level."
            ) from error
        unit = self.item.unit  # a note says that all are per molecule
        names = {name: with_unit(name.replace("_", " "), unit) for name in ("above_hull", "formation", "sd")}
        packings = hull.table[hull.table["packing"] == hull.table.index]
        table = packings[["p_stable", "above_hull", "formation", "composition", "sd", "computed"]]
        yield "sentence", Text(str(hull), "lead")
        yield "table", Table.of("Hull", table.rename(columns=names | {"p_stable": "P(stable)"}))
        yield "figures", self._figure("Convex hull", partial(hull_diagram, hull=hull))

    def _crossovers(self) -> Findings:
        if self.study.temperature_range(self.state.name) is None:
            raise InputError(
                f"'{self.state.name}' does not depend on temperature. Import a vibrational term's curves under Data, "
                "Results, and add a property that is its sum with the energy under Data, Levels."
            )
        crossovers = self.study.crossovers(self.state.name)
        yield "sentence", Text(str(crossovers), "lead")
        if len(crossovers.table):
            yield "table", Table.of("Crossovers", stability.crossover_table(crossovers), rows=6)
        curves = partial(crossover_curves, crossovers=crossovers, known=self.study.known_forms)
        yield "figures", self._figure("Crossovers", curves)

    def _figure(self, caption: str, drawing: Drawing) -> Part | None:
        return gallery(self.state, "figure", {caption: drawing})

    def parts(self) -> MaybeParts:
        state = self.state
        question = self.question
        unit = self.item.unit
        level = level_field(state, self.finding("levels")) if self.finding("levels") else None
        yield Segments("Question", Slot(question, self._ask), {one.value: one for one in Question})
        if question is Question.RISK and self.study.known_forms:
            margin = Slot(risk_margin(state), self._set_margin)
            yield Group(
                Number("Margin", margin, unit=unit, least=0, hint="By how much a form must be better to matter"),
                level,
                temperature_field(state),
                Action("Suggest calculations", self._suggest, hint="Those that would settle most of the risk"),
            )
        elif question is Question.HULL:
            energies = hull_energies(state)
            fields = [
                Number(f"Pure {name}", Slot(energies.get(name), partial(self._set_energy, name)), unit=unit)
                for name in self._species_without_crystals()
            ]
            yield Group(*fields, level, temperature_field(state))
            yield note("All energies are per molecule.")
        yield self.found("sentence")
        yield self.found("figures")
        yield self.found("table")

    def _species_without_crystals(self) -> list[str]:
        compositions = self.study.landscape.compositions
        pure = compositions.units[(compositions.units > 0).sum(axis=1) == 1].any(axis=0)
        return [species.name for species, is_there in zip(compositions.species, pure, strict=True) if not is_there]

    def _ask(self, question: Question) -> None:
        self.state.form(_Asked).question = question
        self.start_afresh()

    def _set_margin(self, margin: float | None) -> None:
        self.state.save_goal(Goal(beat=list(self.study.known_forms), margin=margin or 0.0), _RISK)
        self.invalidate()

    def _set_energy(self, species: str, energy: float | None) -> None:
        energies = {
            name: one for name, one in (hull_energies(self.state) | {species: energy}).items() if one is not None
        }
        self.state.save_goal(Goal(hull=True, energies=energies), _HULL)
        self.invalidate()

    def _suggest(self) -> str:
        state = self.state
        call = state.script.call
        risk = call(self.study.risk, state.name, risk_margin(state), **self._conditions(), into="risk")
        state.show_batch(partial(call, risk.suggest, into="batch"), lambda: state.screen)
        state.panel = "Design"
        return "The calculations that would settle most of the risk are now the next batch, under Design."
