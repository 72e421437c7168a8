"""The Data panel: files in, checks, levels and costs, jobs and results."""

from __future__ import annotations

import ipywidgets as w

from mfnb.crystals.checks import find_problems
from mfnb.names import with_unit
from mfnb.study.starting import match_known_form
from mfnb.study.study import Study
from mfnb.study.tables import record_columns
from mfnb.widgets.controls import Action, PathField, Text, button, field, heading, on_change, row, show
from mfnb.widgets.panels.opening import OpeningPage
from mfnb.widgets.panels.property_form import PropertyForm
from mfnb.widgets.panels.results import ResultsPage
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable
from mfnb.widgets.view import View


class DataPanel(View):
    """Four pages: Open, Crystals, Levels and Results."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        state = self.state
        self.opening, self.results = OpeningPage(state), ResultsPage(state)

        self.summary, self.sources, self.findings = (
            Text("", "mfnb-lines"),
            Text("", "mfnb-scroll"),
            CrystalTable(state, 6),
        )
        self.check = Action(state, "Check structures", self._check, self._lacks_structures)
        self.observed, self.label = (
            PathField("Experimental structure", "a .cif or .res file"),
            field(w.Text, "Label", 170, placeholder="form I"),
        )
        self.match = Action(
            state,
            "Match file",
            self._match,
            lambda: self._lacks_structures() or ("" if self.observed.path else "Choose a file."),
        ).watch(self.observed.text)
        self.mark = Action(state, "Label selected", self._mark, lambda: "" if state.selected else "Select a crystal.")
        self.mark.button.tooltip = "An empty label removes it"
        self.forms, self.closest = Text(), CrystalTable(state, 4)
        crystals = w.VBox(
            [
                self.summary,
                self.check,
                self.findings,
                heading("Known forms"),
                self.forms,
                self.observed,
                row(self.label, self.match, self.mark),
                self.closest,
                heading("Columns read"),
                self.sources,
            ]
        )

        self.form, self.comparison = PropertyForm(), Text("", "mfnb-scroll")
        self._loaded: object = None
        self.save = Action(state, "Save property", self._save, self.needs_study, primary=True)
        levels = w.VBox(
            [
                self.form,
                row(self.save, button("New property", lambda: self.form.load(None))),
                heading("How the levels compare"),
                self.comparison,
            ]
        )

        self.pages = {"Open": self.opening, "Crystals": crystals, "Levels": levels, "Results": self.results}
        self.page = w.ToggleButtons(options=list(self.pages), value="Crystals" if state.study else "Open")
        on_change(self._turn, self.page)
        state.on("study", self._arrive)
        self._turn()
        self.start(self.page, *self.pages.values())

    def _turn(self) -> None:
        show(self.page, self.state.study)
        for name, page in self.pages.items():
            show(page, name == self.page.value)

    def _arrive(self) -> None:
        self.findings.set(None)
        self.closest.set(None)
        self.page.value = "Crystals"
        self._turn()

    def update(self) -> None:
        if not self.state.study:
            return
        landscape, item = self.study.landscape, self.study.get_property(self.state.name)
        self.summary.say(landscape.summary())
        self.sources.table(landscape.column_sources())
        self.forms.say(
            ", ".join(f"{id} is {label}" for id, label in self.study.known_forms.items()) or "None is marked."
        )
        if self._loaded != (landscape, item):
            self.form.offer(landscape)
            self.form.load(item)
            self._loaded = landscape, item
        names = {
            "mae": with_unit("MAE", item.unit),
            "largest": with_unit("largest error", item.unit),
            "r2": "R²",
            "kendall": "Kendall τ",
        }
        if len(compared := self.study.compare_levels(item.name)):
            self.comparison.table(compared.rename(columns=names))
        else:
            self.comparison.say(
                "Two levels need three crystals in common. Errors are taken after removing the mean offset."
            )
        self.results.update()

    def _lacks_structures(self) -> str:
        return self.needs_study() or ("" if self.study.landscape.crystals else "This study has no structures.")

    def _check(self) -> str:
        self.state.script.assign("landscape", self.study.landscape, "study.landscape")
        problems = self.state.script.call("problems", find_problems, self.study.landscape)
        self.findings.set(problems.set_index("id"))
        counts = ", ".join(f"{count:,} × {problem}" for problem, count in problems["problem"].value_counts().items())
        return (
            f"Found {counts}. Nothing was removed."
            if counts
            else "No missing hydrogens, clashes, odd molecules or duplicates."
        )

    def _match(self) -> str:
        closest = self.state.script.call(
            "closest", match_known_form, self.study, self.observed.path, label=self.label.value.strip() or None
        )
        self.closest.set(closest.head(4).rename(columns={"molecules": "molecules of 15", "rmsd": "rmsd (Å)"}))
        self.state.selected = closest.index[0]
        return (
            f"{closest.index[0]} matches, and is labelled."
            if closest["match"].iloc[0]
            else "No crystal matches. The closest is selected."
        )

    def _mark(self) -> str:
        self.state.script.call("", self.study.mark_known, self.state.selected, self.label.value.strip() or None)
        return (
            "" if self.label.value.strip() else f"{self.state.selected} has no label now. Type one to mark it as known."
        )

    def _save(self) -> str:
        item, call = self.form.property(), self.state.script.call
        with self.study.transaction(f"Set the property '{item.name}'"):
            call("", self.study.set_property, item)
            if self.form.given():
                call("", record_columns, self.study, item.name, self.form.given(), unit=self.form.given_in())
        self.state.name = item.name
        return f"Saved '{item.name}'."
