"""The Design panel: which calculations teach most about the whole landscape."""

from __future__ import annotations

from typing import Any

import ipywidgets as w

from mfnb.errors import InputError
from mfnb.names import amount, with_unit
from mfnb.planning.design import METHODS
from mfnb.study.study import Study
from mfnb.widgets.controls import Action, Text, field, number, on_change, row, show
from mfnb.widgets.panels.batches import BatchBox, Pins
from mfnb.widgets.state import State
from mfnb.widgets.view import View

_HINTS = {
    "Counts": "Totals at each level, including what is computed or pending.",
    "Percentages": "The first is a share of all crystals, and each next one a share of the level before it.",
    "Budget": "The planner splits the cost between the levels.",
    "Target error": "The cheapest batch that should bring the mean error down to this.",
}
_FIRST_COUNT = 30


class DesignPanel(View):
    """Choose counts, percentages, a budget or a target error; preview the batch; get it computed."""

    def __init__(self, source: Study | State | None = None) -> None:
        super().__init__(source)
        self.mode, self.hint = w.ToggleButtons(options=list(_HINTS)), Text("", "mfnb-note")
        self.counts: dict[str, w.Text] = {}
        self.shares: dict[str, w.Text] = {}
        self.budget, self.error = field(w.Text, "Budget (CPU h)", 200), field(w.Text, "Mean error", 220, value="1")
        self.sizes = {"Counts": row(), "Percentages": row(), "Budget": self.budget, "Target error": self.error}
        self.window = field(
            w.Text,
            "Window",
            260,
            placeholder="whole landscape",
            tooltip="Concentrate on crystals this close to the best",
        )
        self.method = field(w.Dropdown, "Method", 170, options=["automatic", *METHODS])
        self.preview = Action(self.state, "Preview batch", self._preview, self._lacks, primary=True)
        self.batch = BatchBox(self.state)
        self._shown: object = None
        self.form = w.VBox(
            [self.mode, self.hint, *self.sizes.values(), row(self.window, self.method), Pins(self.state)]
        )
        on_change(self._turn, self.mode)
        self._turn()
        self.start(self.form, self.preview, self.batch)

    def _turn(self) -> None:
        self.hint.say(_HINTS[self.mode.value])
        for name, part in self.sizes.items():
            show(part, name == self.mode.value)
        show(self.method, self.mode.value in ("Counts", "Percentages"))

    def _lacks(self) -> str:
        if lack := self.needs_study():
            return lack
        item = self.study.get_property(self.state.name)
        done = len(self.study.values(item.name, item.top)) == len(self.study.landscape)
        return f"Every crystal has its {item.top} {item.name}. Choose another property, or add a level." if done else ""

    def update(self) -> None:
        show(self.form, self.state.study and not self._lacks())
        if not self.state.study:
            return
        model = self.study.chain(self.state.name)
        item, levels = model.property, model.open_levels
        done = int((model.computed[item.top] | model.pending[item.top]).sum())
        if self._shown != (self.study, item, levels):
            first = min(_FIRST_COUNT, len(self.study.landscape) // 2)
            self.counts = {
                level: field(w.Text, level, 130, value=str(done + first) if level == item.top else "")
                for level in levels
            }
            self.shares = {
                level: field(w.Text, f"{level} (%)", 140, value="40" if level != item.top else "10") for level in levels
            }
            self.sizes["Counts"].children, self.sizes["Percentages"].children = (
                list(self.counts.values()),
                list(self.shares.values()),
            )
            self.budget.value = amount(first * item.levels[item.top]).replace(",", "")
            self.error.description, self.window.description = (
                with_unit("Mean error", item.unit),
                with_unit("Window", item.unit),
            )
            self._shown = self.study, item, levels
        self.batch.evaluators.update()

    def _preview(self) -> None:
        mode, size = self.mode.value, dict[str, Any]()
        if mode in ("Counts", "Percentages"):
            typed = {
                level: number(control, f"The entry for {level}")
                for level, control in (self.counts if mode == "Counts" else self.shares).items()
            }
            counts = {
                level: f"{x:g}%" if mode == "Percentages" else int(x) if x.is_integer() else x
                for level, x in typed.items()
                if x is not None
            }
            size = {"counts": counts or None, "method": None if self.method.value == "automatic" else self.method.value}
        else:
            size = {"budget" if mode == "Budget" else "error": number(self.sizes[mode], f"The {mode.lower()}")}
        if next(iter(size.values())) is None:
            raise InputError("Type a number first.")
        options = {"window": number(self.window, "The window"), "include": list(self.state.pins) or None}
        self.state.batch = self.state.script.call("batch", self.study.design, self.state.name, **size, **options)
