"""The Data panel's page for following jobs and taking results back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import ipywidgets as w

from mfnb.evaluators.collecting import collect, tally
from mfnb.study.tables import record_table
from mfnb.units import CHOICES
from mfnb.views.overview import status_table
from mfnb.widgets.controls import Action, PathField, Text, field, heading, row, set_options, show
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable


class ResultsPage(w.VBox):
    """Counts by level, open jobs, job folders and tables of results."""

    def __init__(self, state: State) -> None:
        self.state, self.status, self.jobs, self.found = state, Text("", "mfnb-scroll"), CrystalTable(state, 6), Text()
        self.folder = PathField("Batch folder", "empty: every batch that has open jobs")
        self.collect = Action(state, "Collect results", self._collect, self._lacks_folders, primary=True).watch(
            self.folder.text
        )
        self.retry = Action(state, "Retry failed", self._retry, self._lacks("failed"))
        self.drop = Action(state, "Drop failed", partial(self._change, "drop", "failed"), self._lacks("failed"))
        self.release = Action(
            state, "Forget pending", partial(self._change, "release", "pending"), self._lacks("pending")
        )
        self.table, self.level = (
            PathField("Results table", ".csv, .tsv or .xlsx with ids and values"),
            field(w.Dropdown, "Level", 140),
        )
        self.column = field(w.Text, "Column", 190, placeholder="found by itself")
        self.unit = field(w.Dropdown, "Unit", 210, options=[("as the header states", ""), *((c, c) for c in CHOICES)])
        self.record = Action(
            state, "Import table", self._record, lambda: "" if self.table.path else "Choose a table."
        ).watch(self.table.text)
        jobs = [
            heading("Jobs"),
            self.jobs,
            self.folder,
            self.collect,
            self.found,
            row(self.retry, self.drop, self.release),
        ]
        super().__init__(
            [
                self.status,
                *jobs,
                heading("Import a table of results"),
                self.table,
                row(self.level, self.column, self.unit),
                self.record,
            ]
        )

    def update(self) -> None:
        """Show the study as it is now."""
        study = self.state.study
        item = study.get_property(self.state.name)
        self.status.table(status_table(study))
        self.jobs.set(study.jobs().set_index("id")[["level", "state", "reason"]])
        set_options(self.level, item.levels, item.top)
        show(self.unit, item.converts)

    def _lacks(self, kind: str) -> Callable[[], str]:
        return lambda: "" if self.state.study and len(self.state.study.jobs(kind)) else f"None {kind}."

    def _lacks_folders(self) -> str:
        written = self.folder.path or (self.state.study and self.state.study.batch_folders())
        return "" if written else "Write job folders under Design first."

    def _collect(self) -> str:
        found = self.state.script.call("found", collect, self.state.study, folder=self.folder.path or None)
        self.found.table(
            found.loc[(found["status"] != "converged") | (found["reason"] != ""), ["id", "level", "status", "reason"]],
            10,
        )
        return tally(found)

    def _retry(self) -> str:
        self.state.batch = self.state.script.call("batch", self.state.study.jobs, "failed")
        return "The failed jobs are now the next batch. Write or run it under Design."

    def _change(self, method: str, kind: str) -> None:
        study, call = self.state.study, self.state.script.call
        call("", getattr(study, method), call("jobs", study.jobs, kind))

    def _record(self) -> str:
        study, name, level = self.state.study, self.state.name, self.level.value
        unit = (self.unit.value or None) if study.get_property(name).converts else None
        count = self.state.script.call(
            "", record_table, study, name, level, self.table.path, column=self.column.value.strip() or None, unit=unit
        )
        return f"Recorded {count:,} new or changed {level} values."
