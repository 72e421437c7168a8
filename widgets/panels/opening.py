"""The Data panel's first page: examples, existing studies and the user's own files."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path

import ipywidgets as w

from mfnb.crystals.landscape import Landscape
from mfnb.examples import example_study
from mfnb.formats.landscapes import JoinWarning, read_landscape
from mfnb.names import safe_name
from mfnb.study.starting import start_study
from mfnb.study.study import Study
from mfnb.study.tables import record_columns
from mfnb.widgets.controls import Action, PathField, Text, field, heading, number, row, show, unused
from mfnb.widgets.panels.property_form import PropertyForm
from mfnb.widgets.state import State


class OpeningPage(w.VBox):
    """Ends with a study in the state."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.landscape: Landscape | None = None
        self.examples = [
            Action(state, text, partial(self._example, name))
            for name, text in (("oxalic-acid", "Oxalic acid example"), ("porous", "Porous example"))
        ]
        self.existing = PathField("Study", "a .mfnb file")
        self.reopen = Action(
            state, "Open study", self._open, lambda: "" if self.existing.path else "Choose a .mfnb file."
        ).watch(self.existing.text)
        self.structures = PathField("Structures", "a file, folder or zip: .res, .cif, .xyz, .db")
        self.table, self.id = (
            PathField("Table", "optional: .csv, .tsv or .xlsx"),
            field(w.Text, "Id column", 230, placeholder="found by itself"),
        )
        self.read = Action(state, "Read files", self._read, self._lacks_files, primary=True).watch(
            self.structures.text, self.table.text
        )
        self.summary, self.sources, self.form = Text("", "mfnb-lines"), Text("", "mfnb-scroll"), PropertyForm()
        self.window, self.path = (
            field(w.Text, "Energy window", 220, placeholder="keep all"),
            field(w.Text, "Save as", 260),
        )
        self.create = Action(
            state, "Create study", self._create, lambda: "" if self.path.value.strip() else "Name the study.", True
        ).watch(self.path)
        self.add = Action(state, "Add to the open study", self._add)
        self.confirm = w.VBox(
            [
                heading("Confirm columns, units and costs"),
                self.summary,
                self.form,
                row(self.window, self.path),
                row(self.create, self.add),
                heading("Columns read"),
                self.sources,
            ]
        )
        show(self.confirm, False)
        own = [heading("Start from your own files"), self.structures, self.table, row(self.id, self.read), self.confirm]
        super().__init__(
            [
                *own,
                heading("Try an example"),
                row(*self.examples),
                heading("Carry on with a study"),
                self.existing,
                self.reopen,
            ]
        )

    def _lacks_files(self) -> str:
        return "" if self.structures.path or self.table.path else "Choose structures, a table, or both."

    def _example(self, name: str) -> str:
        path = unused(Path(f"{name}.mfnb").absolute())
        self.state.use(self.state.script.call("study", example_study, name, path))
        return f"Created {path.name}. Choose what to compute under {'Navigate' if name == 'porous' else 'Design'}."

    def _open(self) -> None:
        self.state.use(self.state.script.call("study", Study.open, self.existing.path))

    def _read(self) -> str:
        first, table = self.structures.path or self.table.path, self.table.path if self.structures.path else ""
        with warnings.catch_warnings(action="ignore", category=JoinWarning):  # the summary says it
            landscape = self.state.script.call(
                "landscape", read_landscape, first, table=table or None, id=self.id.value.strip() or None
            )
        self.landscape = landscape
        self.summary.say(landscape.summary())
        self.sources.table(landscape.column_sources())
        self.form.propose(landscape)
        self.path.value = unused(Path(safe_name(Path(first).resolve().stem) + ".mfnb")).name
        show(self.add, self.state.study)
        show(self.confirm, True)
        return f"Read {len(landscape):,} crystals. Check the form, then create the study."

    def _create(self) -> str:
        form, path = self.form, self.path.value.strip().removesuffix(".mfnb") + ".mfnb"
        arguments = path, self.landscape, form.property(), form.given()
        self.state.use(
            self.state.script.call(
                "study", start_study, *arguments, unit=form.given_in(), window=number(self.window, "The window")
            )
        )
        show(self.confirm, False)
        return f"Created {path}. Everything is saved there as it happens."

    def _add(self) -> str:
        study, call = self.state.study, self.state.script.call
        with study.transaction("Added a search"):
            added = call("added", study.add_crystals, self.landscape)
            call(
                "",
                record_columns,
                study,
                self.form.name.value.strip(),
                self.form.given(),
                unit=self.form.given_in(),
                ids=added,
            )
        show(self.confirm, False)
        return f"Added {len(added):,} crystals."
