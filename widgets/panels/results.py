"""The Data panel's page for following jobs and taking results back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mfnb.errors import InputError, SlipError
from mfnb.evaluators.collecting import collect, tally
from mfnb.names import listed
from mfnb.study.results import Recorded
from mfnb.study.tables import levels_in_table, record_curves, record_table
from mfnb.units import CHOICES
from mfnb.views.overview import status_table
from mfnb.widgets.fields import Choice, Entry, Slot, Tick, slot
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, heading, note
from mfnb.widgets.paths import path_field, typed_path
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_LATEST = 200  # values that are listed here; the Values page has all


@dataclass
class ImportForm:
    """A table of results, and what the user says about it. The rest is cleared whenever the path changes."""

    path: str = ""
    level: str | None = None  # None for the one that the table names
    column: str = ""
    unit: str | None = None
    errors: str = ""
    id: str = ""
    sheet: str = ""
    structures: str = ""
    has_curves: bool = False


@dataclass
class _Collecting:
    folder: str = ""


class ResultsPage(View):
    """Counts by level, open jobs, job folders and tables of results."""

    @property
    def form(self) -> ImportForm:
        """The import that is being prepared for the property in view."""
        return self.state.form(ImportForm, self.state.name)

    def findings(self) -> Findings:
        yield "status", Table.of("Status", status_table(self.study), rows=8)
        latest = self.study.history().query("not undone").dropna(subset="value").tail(_LATEST).iloc[::-1]
        yield "latest", Table.of("Latest values", latest.set_index("id")[["property", "level", "value", "source"]])
        jobs = self.study.jobs()
        yield "counts", jobs["state"].value_counts().to_dict()
        if len(jobs):
            yield "jobs", Table.of("Jobs", jobs.set_index("id")[["level", "state", "reason", "property"]], rows=6)

    def parts(self) -> MaybeParts:
        yield self.found("status")
        yield from self._import_parts()
        yield from self._job_parts()
        yield heading("Latest values")
        yield self.found("latest")

    def _import_parts(self) -> MaybeParts:
        form = self.form
        item = self.item
        if item.sum_of:
            yield note(f"'{item.name}' is a sum. To import values, choose one of its terms as the Property.")
            return
        yield heading(f"Import a table of {item.name} values")
        yield path_field(self.state, "Table", Slot(form.path, self._choose_table), ".csv, .tsv or .xlsx")
        if not typed_path(form.path):
            return
        levels = {"as the table says": None} | {level: level for level in item.levels}
        units = {"as the table says": None} | {unit: unit for unit in CHOICES}
        yield Group(
            Choice("Level", slot(form, "level"), levels),
            Choice("Unit", slot(form, "unit"), units) if item.converts else None,
            Entry("Column", slot(form, "column"), placeholder="if unclear"),
            None if form.has_curves else Entry("Errors column", slot(form, "errors"), placeholder="optional"),
            Entry("Id column", slot(form, "id"), placeholder="if unclear"),
            Entry("Sheet", slot(form, "sheet"), placeholder="if several"),
        )
        hint = "A table with temperatures, or a folder or zip of phonopy's thermal_properties.yaml files"
        yield Tick("These are curves over temperature", slot(form, "has_curves"), hint=hint)
        if self.study.landscape.crystals and not form.has_curves:
            yield path_field(
                self.state, "Relaxed structures", slot(form, "structures"), "optional: file, folder or zip"
            )
        yield Action("Import table", self._import, primary=True)

    def _job_parts(self) -> MaybeParts:
        counts = self.finding("counts") or {}
        folder = self.state.form(_Collecting)
        has_folders = typed_path(folder.folder) or self.study.batch_folders()
        yield heading("Collect job folders")
        yield path_field(self.state, "Batch folder", slot(folder, "folder"), "empty: every batch of this study")
        lacks = "" if has_folders else "Write job folders under Design first."
        yield Action("Collect results", self._collect, lacks=lacks, primary=True)
        yield self.kept("collected", self.state.revision)
        yield heading("Open jobs")
        yield self.found("jobs") or note("None.")
        yield Group(
            Action("Retry failed", self._retry) if "failed" in counts else None,
            Action("Drop failed", partial(self._ask_first, "failed")) if "failed" in counts else None,
            Action("Forget pending", partial(self._ask_first, "pending")) if "pending" in counts else None,
        )

    def _choose_table(self, path: str) -> None:
        self.state.forget(self.form)
        self.form.path = path

    def _level(self, path: str) -> str:
        """The level that the user chose or else the only one that the table names. They must not differ."""
        form = self.form
        places = {"id": form.id.strip() or None, "sheet": form.sheet.strip() or None}
        named = [] if form.has_curves else levels_in_table(self.study, self.state.name, path, **places)
        if form.level:
            if named and form.level not in named and not form.column.strip():
                raise InputError(
                    f"The table names the level {listed(named)}, and you chose '{form.level}'. "
                    "Choose the table's level, or type the column to say that you mean it."
                )
            return form.level
        if len(named) == 1:
            return named[0]
        if len(self.item.levels) == 1:
            return self.item.top
        said = f"names the levels {listed(named)}" if named else "does not name its level"
        raise InputError(f"The table {said}. Choose one under Level.")

    def _import(self, insist: bool = False) -> str:
        form = self.form
        path = typed_path(form.path) or ""
        level = self._level(path)
        function: Callable[..., Recorded] = record_curves if form.has_curves else record_table
        more: dict[str, Any] = (
            {}
            if form.has_curves
            else {"errors": form.errors.strip() or None, "structures": typed_path(form.structures)}
        )
        try:
            recorded = self.state.script.call(
                function,
                self.study,
                self.state.name,
                level,
                path,
                column=form.column.strip() or None,
                id=form.id.strip() or None,
                unit=form.unit,
                sheet=form.sheet.strip() or None,
                insist=insist or None,
                **more,
            )
        except SlipError as slip:
            self.ask(str(slip), "Record anyway", partial(self._import, insist=True))
            return ""
        self.state.forget(form)
        return f"{level} {self.state.name}: {recorded.summary()}"

    def _collect(self) -> str:
        folder = typed_path(self.state.form(_Collecting).folder)
        found = self.state.script.call(collect, self.study, folder=folder, into="found")
        remarkable = found[(found["status"] != "converged") | (found["reason"] != "")]
        table = Table.of("Collected", remarkable.set_index("id")[["level", "status", "reason"]], rows=6)
        self.keep("collected", self.study.revision, table if len(table) else None)
        return tally(found)

    def _retry(self) -> str:
        self.state.show_batch(partial(self.state.script.call, self.study.jobs, "failed", into="batch"))
        self.state.panel = "Design"
        return "The failed jobs are now the next batch, under Design."

    def _ask_first(self, kind: str) -> None:
        call = self.state.script.call
        jobs = call(self.study.jobs, kind, into="jobs")
        if kind == "pending":
            question = f"Forget {len(jobs):,} pending jobs? They are not stopped, and plans may choose them again."
            self.ask(question, "Yes, forget them", partial(call, self.study.release, jobs))
        else:
            question = f"Give up on {len(jobs):,} failed jobs? Plans will leave their crystals out."
            self.ask(question, "Yes, drop them", partial(call, self.study.drop, jobs))
