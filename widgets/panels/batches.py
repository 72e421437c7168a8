"""What Design and Navigate share: pins, the previewed batch, and the ways to get it computed."""

from __future__ import annotations

from typing import Any

import ipywidgets as w
import pandas as pd

from mfnb.errors import InputError
from mfnb.evaluators.job_folders import write_jobs
from mfnb.evaluators.named import named_evaluators
from mfnb.evaluators.runner import SearchResult
from mfnb.evaluators.running import run
from mfnb.formats.codes import CODES, copy_starter
from mfnb.formats.exports import export_table
from mfnb.names import listed
from mfnb.widgets.controls import Action, Text, button, field, free_path, heading, on_change, row, show
from mfnb.widgets.state import State
from mfnb.widgets.tables import CrystalTable


class Pins(w.HBox):
    """Crystals that the next batch must hold."""

    def __init__(self, state: State) -> None:
        self.state, self.names = state, Text("", "mfnb-note")
        self.pin = button(
            "Pin selected", lambda: self._add([state.selected]), tooltip="The next batch will hold this crystal"
        )
        self.known = button("Pin known forms", lambda: self._add(state.study.known_forms if state.study else []))
        self.clear = button("Clear pins", lambda: setattr(state, "pins", ()))
        super().__init__([self.pin, self.known, self.clear, self.names], _dom_classes=["mfnb-row"])
        state.on("pins study revision", self._update)
        self._update()

    def _add(self, ids: Any) -> None:
        self.state.pins = tuple(filter(None, dict.fromkeys([*self.state.pins, *ids])))

    def _update(self) -> None:
        self.names.say((self.state.pins and f"Pinned: {listed(self.state.pins, 3)}") or "")
        show(self.clear, self.state.pins)
        show(self.known, self.state.study and self.state.study.known_forms)


class Evaluators(w.VBox):
    """For each level that has work left, what computes it in this kernel."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.fields, self._study = state, dict[str, w.Combobox](), None

    def update(self) -> None:
        """Offer a field for each open level. A table column of its name stands in for a calculation."""
        study, shown = self.state.study, []
        if study is not self._study:
            self.fields, self._study = {}, study
        columns = list(study.landscape.columns.select_dtypes("number"))
        for item in study.properties.values():
            for level in study.chain(item.name).open_levels:
                key = f"{item.name}/{level}"
                if key not in self.fields:
                    own = [name for name in (level, item.name if level == item.top else None) if name in columns]
                    options = [*named_evaluators(), *(f"column:{name}" for name in columns)]
                    label = f"{level} {item.name} by"
                    self.fields[key] = field(
                        w.Combobox,
                        label,
                        360,
                        options=options,
                        value=f"column:{own[0]}" if own else "",
                        placeholder="choose, or type file.py:function",
                    )
                shown.append(self.fields[key])
        self.children = shown

    def chosen(self) -> dict[str, str]:
        """The evaluators' names by "property/level"."""
        return {key: control.value.strip() for key, control in self.fields.items() if control.value.strip()}


class BatchBox(w.VBox):
    """The previewed batch, to run here, write as job folders, or save as a table."""

    def __init__(self, state: State, evaluators: Evaluators | None = None) -> None:
        self.state, self.summary, self.table = state, Text(), CrystalTable(state, 5)
        self.evaluators = evaluators or Evaluators(state)
        self.way = w.ToggleButtons(options=["Run here", "Job folders", "Table"])
        self.run = Action(state, "Run batch", self.run_batch, primary=True)
        self.codes: dict[str, tuple[w.Dropdown, w.Combobox, w.HBox]] = {}
        self.templates, self.folder = w.VBox(), field(w.Text, "New folder", 400)
        self.slurm = field(w.Text, "SLURM options", 400, placeholder="time=4:00:00 ntasks=16")
        self.setup = field(w.Text, "Run first", 400, placeholder="module load vasp")
        self.write = Action(state, "Write job folders", self._write, primary=True)
        self.copy = Action(state, "Copy starter to edit", self._copy)
        self.save = Action(state, "Save CSV and mark pending", self._save, primary=True)
        self.ways = {
            "Run here": w.VBox([self.run] if evaluators else [self.evaluators, self.run]),
            "Job folders": w.VBox([self.templates, self.folder, self.slurm, self.setup, row(self.write, self.copy)]),
            "Table": w.VBox(
                [
                    Text("Compute them your own way, add a column of results, and import it under Data.", "mfnb-note"),
                    self.save,
                ]
            ),
        }
        self.doing = w.VBox([self.way, *self.ways.values(), self.table])
        super().__init__([heading("Next batch"), self.summary, self.doing])
        on_change(self._turn, self.way)
        state.on("batch", self._show)
        self._turn()
        self._show()

    @property
    def batch(self) -> pd.DataFrame:
        """The batch in view."""
        return self.state.batch

    def _turn(self) -> None:
        for name, part in self.ways.items():
            show(part, name == self.way.value)

    def _show(self) -> None:
        show(self, self.batch is not None)
        if self.batch is not None:
            self.summary.say(self.batch.attrs.get("summary", f"{len(self.batch):,} jobs to retry."))
            self.table.set(self.batch.set_index("id")[["property", "level", "cost"]].rename(columns={"cost": "CPU h"}))
            self.templates.children = [self._template_row(level) for level in self.batch["level"].unique()]
            self.folder.value = str(free_path(self.state, "-batch"))
            show(self.doing, len(self.batch))

    def _template_row(self, level: str) -> w.HBox:
        if level not in self.codes:
            code = field(w.Dropdown, f"{level} with", 230, options=[(code.title, name) for name, code in CODES.items()])
            template = field(w.Combobox, "Template", 280, placeholder="a starter, or your file or folder")

            def offer() -> None:
                template.options = starters = CODES[code.value].starters
                template.value = next((name for name in starters if name.partition("-")[0] == level.lower()), "")

            on_change(offer, code)
            offer()
            self.codes[level] = code, template, row(code, template)
        return self.codes[level][2]

    def _per_level(self) -> tuple[dict[str, str], dict[str, str]]:
        levels = self.batch["level"].unique()
        templates = {level: self.codes[level][1].value.strip() for level in levels}
        if lacking := [level for level in levels if not templates[level]]:
            raise InputError(f"Choose a template for {listed(lacking)}: a starter, or your own input file or folder.")
        return {level: self.codes[level][0].value for level in levels}, templates

    def run_batch(self) -> str:
        """Compute the batch in this kernel's processes."""
        done = self.state.script.call("done", run, self.state.study, self.batch, self.evaluators.chosen())
        self.state.batch = None
        return str(SearchResult(done, float(done["cost"].sum()), ""))

    def _write(self) -> str:
        slurm = self.slurm.value.strip()
        arguments = self.state.study, self.batch, self.folder.value.strip(), *self._per_level()
        folder = self.state.script.call("", write_jobs, *arguments, slurm=slurm or None, setup=self.setup.value or None)
        self.state.batch = None
        return f"Wrote {folder}. In there, run sbatch submit.sh, then collect the results under Data."

    def _copy(self) -> str:
        codes, templates = self._per_level()
        for level, code in codes.items():
            if templates[level] in CODES[code].starters:
                folder = free_path(self.state, f"-{code}-{templates[level]}-template")
                self.codes[level][1].value = str(
                    self.state.script.call("", copy_starter, code, templates[level], folder)
                )
        return "Edit the files in the template's folder, then write the job folders."

    def _save(self) -> str:
        path = self.state.script.call("", export_table, self.batch, free_path(self.state, "-batch.csv"))
        self.state.script.call("", self.state.study.submit, self.batch)
        self.state.batch = None
        return f"Saved {path}."
