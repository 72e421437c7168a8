"""The Design panel: which calculations teach most about the whole landscape."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from typing import Any

from mfnb.errors import InputError
from mfnb.names import with_unit
from mfnb.planning.design import METHODS
from mfnb.views.overview import status_table
from mfnb.views.tally import totals_after
from mfnb.widgets.fields import Choice, Number, Segments, item_slot, slot
from mfnb.widgets.panels.batches import batch_parts, pin_row
from mfnb.widgets.panels.potentials import potential_parts
from mfnb.widgets.parts import Action, Group, MaybeParts, Part, Table, Text, heading, note
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings

_FIRST_COUNT = 30  # calculations at the top level, with which most landscapes give a useful model
_FIRST_SHARES = (40.0, 10.0)  # per cent, under the top level and at it


class Size(Enum):
    """How the size of a batch is given."""

    COUNTS = "Counts"
    SHARES = "Percentages"
    BUDGET = "Budget"
    ERROR = "Target error"


_HINTS = {
    Size.COUNTS: "New calculations at each level, on top of those that are computed or pending.",
    Size.SHARES: "What each level should have in all: the first of all crystals, each next of the level before it.",
    Size.BUDGET: "The planner splits the cost between the levels.",
    Size.ERROR: "The cheapest batch that should bring the mean error of the predictions down to this.",
}


@dataclass
class DesignForm:
    """What the next design should be."""

    size: Size = Size.COUNTS
    counts: dict[str, int | None] = field(default_factory=dict)
    shares: dict[str, float | None] = field(default_factory=dict)
    budget: float | None = None
    error: float | None = 1.0
    window: float | None = None
    method: str | None = None


class DesignPanel(View):
    """Choose counts, percentages, a budget or a target error; preview the batch; get it computed."""

    shows = "preview pins"

    @property
    def form(self) -> DesignForm:
        """The form of the property in view, for its present levels."""
        return self.state.form_from(self._first_form, DesignForm, self.state.name, *self.item.levels)

    def _first_form(self) -> DesignForm:
        item = self.item
        count = max(min(_FIRST_COUNT, len(self.study.landscape) // 2), 1)
        under_top, at_top = _FIRST_SHARES
        return DesignForm(
            counts={item.top: count},
            shares={level: at_top if level == item.top else under_top for level in item.levels},
            budget=float(f"{count * item.levels[item.top]:.3g}") or None,
        )

    def findings(self) -> Findings:
        status = status_table(self.study)
        yield "levels", self.study.chain(self.state.name).open_levels
        yield "status", Table.of("Status", status, rows=8)
        if self.study.chain(self.state.name).observed:
            prediction = self.study.predict(self.state.name)
            table = prediction.table[prediction.chain.counted]
            table = table.sort_values("mean", ascending=prediction.sign > 0)[["mean", "sd", "computed"]]
            names = {"mean": prediction.label, "sd": with_unit("sd", prediction.unit)}
            yield "best", Table.of("Crystals to pin", table.rename(columns=names))

    def parts(self) -> MaybeParts:
        levels = self.finding("levels")
        item = self.item
        if levels:
            form = self.form
            has_method = form.size in (Size.COUNTS, Size.SHARES)
            methods = {"automatic": None} | {name: name for name in METHODS}
            hint = "Concentrate on the crystals that may lie this close to the best"
            yield Segments("Size", slot(form, "size"), {size.value: size for size in Size})
            yield note(_HINTS[form.size])
            yield Group(
                *self._size_fields(levels),
                Number("Window", slot(form, "window"), unit=item.unit, placeholder="all", positive=True, hint=hint),
                Choice("Method", slot(form, "method"), methods) if has_method else None,
            )
            yield pin_row(self.state)
            yield Action("Preview batch", self._preview, primary=self.state.batch is None)
        elif item.sum_of:
            yield Text(
                f"'{item.name}' is a sum. Design for one of its terms, or let Navigate choose among them.", "lead"
            )
        elif levels is not None:
            yield Text(
                f"Every crystal has its {item.top} {item.name}. Choose another property, or add a level.", "lead"
            )
        if self.state.batch is None:
            yield heading("So far")
            yield self.found("status")
            yield from potential_parts(self.state)
            yield self.found("best")
        yield from batch_parts(self.state)

    def _size_fields(self, levels: list[str]) -> list[Part]:
        form = self.form
        if form.size is Size.COUNTS:
            return [
                Number(f"New {level} calculations", item_slot(form.counts, level), caption=level, whole=True, least=0)
                for level in levels
            ]
        if form.size is Size.SHARES:
            return [
                Number(f"Share of {level}", item_slot(form.shares, level), caption=level, unit="%", least=0)
                for level in levels
            ]
        if form.size is Size.BUDGET:
            return [Number("Budget", slot(form, "budget"), unit="CPU h", positive=True)]
        return [Number("Mean error", slot(form, "error"), unit=self.item.unit, positive=True)]

    def _size_arguments(self) -> dict[str, Any]:
        form = self.form
        name = self.state.name
        if form.size is Size.BUDGET:
            if form.budget is None:
                raise InputError("Type how many CPU hours this batch may cost.")
            return {"budget": form.budget}
        if form.size is Size.ERROR:
            if form.error is None:
                raise InputError("Type the mean error that you want to reach.")
            return {"error": form.error}
        levels = self.study.chain(name).open_levels
        if form.size is Size.COUNTS:
            counts = totals_after(self.study, name, {level: n for level in levels if (n := form.counts.get(level))})
        else:
            counts = {level: f"{share:g}%" for level in levels if (share := form.shares.get(level))}
        if not counts:
            raise InputError("Type a number above 0 for at least one level.")
        return {"counts": counts, "method": form.method}

    def _preview(self) -> None:
        state = self.state
        form = self.form

        def design() -> Any:
            options = {"window": form.window, "include": list(state.pins) or None, **self._size_arguments()}
            return state.script.call(self.study.design, state.name, **options, into="batch")

        state.show_batch(design, partial(_request, self, form))


def _request(panel: DesignPanel, form: DesignForm) -> object:
    """All that a design depends on, apart from the study."""
    return panel.state.name, deepcopy(form), panel.state.pins
