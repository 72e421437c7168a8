"""The Data panel's first page: the user's own files, examples and existing studies."""

from __future__ import annotations

import warnings
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError, SlipError
from mfnb.examples import example_study
from mfnb.formats.landscapes import JoinWarning, read_landscape
from mfnb.names import safe_name
from mfnb.study.starting import add_search, start_study
from mfnb.study.study import Study
from mfnb.widgets.fields import Entry, Number, Segments, item_slot, slot
from mfnb.widgets.panels.crystals import left_out_table, reading_summary
from mfnb.widgets.panels.property_form import GivenColumns, PropertyForm
from mfnb.widgets.parts import Action, Group, MaybeParts, Part, Table, heading, note
from mfnb.widgets.paths import path_field, typed_path, typed_paths, unused
from mfnb.widgets.status import View

_EXAMPLES = {"Oxalic acid example": "oxalic-acid", "Porous example": "porous"}


@dataclass
class Files:
    """What is to be read, with one path a line."""

    structures: str = ""
    tables: str = ""
    id: str = ""
    sheet: str = ""


@dataclass
class Reading:
    """A landscape that was just read, and all that the user says about it. None of it outlives a change of files."""

    landscape: Landscape
    form: PropertyForm
    path: str
    left_out: Part | None
    sources: Part
    adds: bool = False  # to the open study
    window: float | None = None
    prefix: str = ""
    columns: dict[tuple[str, str], str | None] = field(default_factory=dict)  # by the open study's property and level
    given: GivenColumns = field(default_factory=GivenColumns)


@dataclass
class _Existing:
    path: str = ""


class OpeningPage(View):
    """Ends with a study, or with more crystals in the open one."""

    needs_study = False

    @property
    def files(self) -> Files:
        """The paths that are typed."""
        return self.state.form(Files)

    @property
    def reading(self) -> Reading | None:
        """What was read from exactly those files, if they have been."""
        reading: Reading | None = self.kept("reading", astuple(self.files))
        return reading

    def parts(self) -> MaybeParts:
        state = self.state
        files = self.files
        lacks = "" if typed_paths(files.structures + files.tables) else "Choose structures, a table, or both."
        yield heading("Start from your own files")
        kinds = "files, folders or zips: .res, .cif, .xyz, .db"
        yield path_field(state, "Structures", slot(files, "structures"), kinds, several=True)
        yield path_field(state, "Tables", slot(files, "tables"), "optional: .csv, .tsv or .xlsx", several=True)
        yield Group(
            Entry("Id column", slot(files, "id"), placeholder="if unclear"),
            Entry("Sheet", slot(files, "sheet"), placeholder="if several"),
            Action("Read files", self._read, lacks=lacks, primary=not self.reading),
        )
        if reading := self.reading:
            yield from self._confirmation(reading)
            return
        yield heading("Try an example")
        yield Group(*(Action(title, partial(self._example, name)) for title, name in _EXAMPLES.items()))
        existing = state.form(_Existing)
        yield heading("Carry on with a study")
        yield path_field(state, "Study", slot(existing, "path"), "a .mfnb file")
        yield Action("Open study", self._open, lacks="" if typed_path(existing.path) else "Choose a .mfnb file.")

    def _confirmation(self, reading: Reading) -> MaybeParts:
        yield reading_summary(reading.landscape)
        yield reading.left_out
        if self.state.name:
            yield Segments("Use them for", slot(reading, "adds"), {"A new study": False, "Add to this study": True})
        hint = "Keep only the crystals this close to the best value in the first column"
        unit = self.item.unit if reading.adds else reading.form.unit
        window = Number("Window", slot(reading, "window"), unit=unit, placeholder="keep all", positive=True, hint=hint)
        if reading.adds:
            given = reading.given
            choices = [
                given.column_choice(
                    f"Column of {level}", item_slot(reading.columns, (self.state.name, level)), reading.landscape, level
                )
                for level in self.item.levels
            ]
            yield Group(note("Values in"), *choices)
            yield given.unit_choice(reading.landscape, list(self._added_columns(reading).values()), unit)
            prefix = Entry("Prefix", slot(reading, "prefix"), placeholder="if ids clash")
            yield Group(window, prefix, Action("Add crystals", self._add, primary=True))
        else:
            yield from reading.form.parts(reading.landscape)
            lacks = "" if reading.path.strip() else "Name the study."
            create = Action("Create study", self._create, lacks=lacks, primary=True)
            yield Group(window, Entry("Save as", slot(reading, "path"), width=14), create)
        yield heading("Columns read")
        yield reading.sources

    def _clear(self) -> None:
        self.state.forget(self.files)
        self.state.forget(self.state.form(_Existing))
        self.keep("reading", None, None)

    def _enter_study(self, study: Study) -> None:
        self._clear()
        self.state.enter(study)

    def _example(self, name: str) -> str:
        path = unused(Path(f"{name}.mfnb").absolute())
        self._enter_study(self.state.script.call(example_study, name, path))
        return f"Created {path.name}."

    def _open(self) -> None:
        self._enter_study(Study.open(typed_path(self.state.form(_Existing).path) or ""))

    def _read(self) -> str:
        files = self.files
        basis = astuple(files)
        structures = typed_paths(files.structures)
        tables = typed_paths(files.tables)
        self.keep("reading", basis, None)
        with warnings.catch_warnings(action="ignore", category=JoinWarning):  # the page lists them all
            landscape = self.state.script.call(
                read_landscape,
                structures or tables,
                table=tables if structures and tables else None,
                id=files.id.strip() or None,
                sheet=files.sheet.strip() or None,
                into="landscape",
            )
        stem = safe_name(Path((structures or tables)[0]).resolve().stem)
        reading = Reading(
            landscape,
            PropertyForm.proposed(landscape),
            path=unused(Path(f"{stem}.mfnb")).name,
            left_out=left_out_table(landscape),
            sources=Table.of("Columns read", landscape.column_sources(), rows=12),
        )
        self.keep("reading", basis, reading)
        return f"Read {len(landscape):,} crystals. Check the columns, units and costs."

    def _present_reading(self) -> Reading:
        if not (reading := self.reading):
            raise InputError("The paths have changed since the files were read. Read them again.")
        return reading

    def _create(self, without_values: bool = False, insist: bool = False) -> str:
        reading = self._present_reading()
        form = reading.form
        item = form.property()
        if not form.columns() and not without_values:
            question = (
                "No level has a column of values, so the study would start without any. "
                "With the search's own energies, far fewer calculations are needed. Choose them under Values in."
            )
            self.ask(question, "Create it without values", partial(self._create, without_values=True))
            return ""
        path = reading.path.strip().removesuffix(".mfnb") + ".mfnb"
        options: dict[str, Any] = {"unit": form.columns_unit(), "window": reading.window, "insist": insist or None}
        try:
            study = self.state.script.call(start_study, path, reading.landscape, item, form.columns(), **options)
        except SlipError as slip:
            self.ask(str(slip), "Create it anyway", partial(self._create, insist=True))
            return ""
        self._enter_study(study)
        return f"Created {path}. Everything is saved there as it happens."

    def _added_columns(self, reading: Reading) -> dict[str, str]:
        chosen = {level: reading.columns.get((self.state.name, level)) for level in self.item.levels}
        return {level: column for level, column in chosen.items() if column}

    def _add(self, without_values: bool = False) -> str:
        reading = self._present_reading()
        columns = self._added_columns(reading)
        if not columns and not without_values:
            question = "No column of values is chosen, so the new crystals would have none."
            self.ask(question, "Add them without values", partial(self._add, without_values=True))
            return ""
        added = self.state.script.call(
            add_search,
            self.study,
            reading.landscape,
            self.state.name,
            columns,
            unit=reading.given.unit if self.item.converts else None,
            window=reading.window,
            prefix=reading.prefix.strip() or None,
        )
        self._clear()
        self.state.page = "Crystals"
        return f"Added {len(added):,} of the {len(reading.landscape):,} crystals."
