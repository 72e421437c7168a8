"""The form that defines a property: its levels and costs, and the columns that already hold values."""

from __future__ import annotations

from typing import Any

import ipywidgets as w

from mfnb.crystals.landscape import Landscape
from mfnb.descriptors.registry import descriptors
from mfnb.errors import InputError
from mfnb.models.registry import models
from mfnb.properties import STORED, Level, Property
from mfnb.units import CHOICES, stated_unit
from mfnb.widgets.controls import Text, field, number, on_change, row, set_options, show

_LEVELS = 4
_AUTOMATIC, _COLUMNS, _NONE = "automatic", "table columns", "no column"


class PropertyForm(w.VBox):
    """Fill it with `offer` and `load`; read it with `property` and `given`."""

    def __init__(self) -> None:
        self.name, self.unit = (
            field(w.Text, "Property", 170, value="energy"),
            field(w.Text, "Unit", 130, value="kJ/mol"),
        )
        self.goal = field(w.Dropdown, "Best is", 150, options=[("lowest", "min"), ("highest", "max")])
        self.levels = [
            (field(w.Text, "Level", 110), field(w.Text, "CPU h each", 160), field(w.Dropdown, "Values in", 235))
            for _ in range(_LEVELS)
        ]
        self.given_unit = field(
            w.Dropdown, "Those columns are in", 300, options=[("their stated unit", ""), *((c, c) for c in CHOICES)]
        )
        self.stated = Text("", "mfnb-note")
        self.descriptor, self.model = (
            field(w.Dropdown, "Learn from", 230),
            field(w.Dropdown, "Model", 150, options=list(models())),
        )
        self.columns = w.SelectMultiple(rows=5, layout=w.Layout(width="400px"))
        self.rows = [row(*controls) for controls in self.levels]
        self.unit_row = row(self.given_unit, self.stated)
        hint = Text("Levels go from the cheapest up. One that the search gave for free costs 0.", "mfnb-note")
        super().__init__(
            [
                row(self.name, self.unit, self.goal),
                hint,
                *self.rows,
                self.unit_row,
                row(self.descriptor, self.model),
                self.columns,
            ]
        )
        self.landscape: Landscape | None = None
        self.inputs = [
            self.name,
            self.unit,
            self.given_unit,
            self.descriptor,
            *(c for level in self.levels for c in level),
        ]
        on_change(self._adapt, *self.inputs)

    def offer(self, landscape: Landscape) -> None:
        """Offer a landscape's columns."""
        self.landscape = landscape
        table = landscape.table
        numeric = [name for name in table.select_dtypes("number") if table[name].notna().any()]
        for _, _, column in self.levels:
            set_options(
                column, [_NONE, *(name for name in landscape.columns if name in numeric or table[name].dtype == object)]
            )
        if tuple(numeric) != tuple(self.columns.options):
            self.columns.options = numeric
        set_options(self.descriptor, [_AUTOMATIC, _COLUMNS, *(descriptors() if landscape.crystals else ())])
        self._adapt()

    def load(self, item: Property | None) -> None:
        """Show a property or, for None, a fresh form."""
        item = item or Property("new property", levels={"computed": 1}, goal="max")
        self.name.value, self.unit.value, self.goal.value, self.model.value = (
            item.name,
            item.unit,
            item.goal,
            item.model,
        )
        levels = [(name, f"{cost:.12g}") for name, cost in item.levels.items()]
        self._loaded = item
        self._beyond = dict(list(item.levels.items())[_LEVELS:])
        for (name, cost, column), level in zip(self.levels, levels + [("", "")] * _LEVELS, strict=False):
            name.value, cost.value, column.value = *level, _NONE
        if item.descriptor == STORED and STORED not in self.descriptor.options:
            self.descriptor.options = (*self.descriptor.options, STORED)
        is_list = isinstance(item.descriptor, tuple)
        self.descriptor.value = _COLUMNS if is_list else item.descriptor or _AUTOMATIC
        self.columns.value = item.descriptor if is_list else ()

    def propose(self, landscape: Landscape) -> None:
        """Offer a landscape that was just read, with its likeliest energy column as the free level."""
        self.offer(landscape)
        self.load(Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 1}))
        column = self.levels[0][2]
        likely = [name for name in column.options if "energy" in name.lower() and not name.endswith("(file)")]
        column.value = likely[0] if len(likely) == 1 else "ff" if "ff" in column.options else _NONE

    def _adapt(self) -> None:
        filled = [place for place, (name, _, _) in enumerate(self.levels) if name.value.strip()]
        for place, line in enumerate(self.rows):
            show(line, place <= max(filled, default=-1) + 1)
        origins = self.landscape.origins if self.landscape else {}
        stated = {origins[name].unit or "none" if name in origins else "none" for name in self.given().values()}
        show(self.unit_row, stated and stated_unit(self.unit.value))
        self.stated.say(f"Stated: {', '.join(sorted(stated))}")
        show(self.columns, self.descriptor.value == _COLUMNS)

    def given(self) -> dict[str, str]:
        """The column of each level that has one."""
        return {
            name.value.strip(): column.value
            for name, _, column in self.levels
            if name.value.strip() and column.value not in (None, _NONE)
        }

    def given_in(self) -> str | None:
        """The unit that the user says those columns have."""
        return (self.given_unit.value or None) if stated_unit(self.unit.value) else None

    def property(self) -> Property:
        """The property as filled in, or `InputError`."""
        named = [(name.value.strip(), cost) for name, cost, _ in self.levels if name.value.strip()]
        levels: dict[str, Any] = {name: number(cost, f"The cost of '{name}'") for name, cost in named}
        if len(levels) < len(named) or None in levels.values():
            raise InputError("Give each level its own name and a cost in CPU hours per crystal.")
        for name, before in self._loaded.levels.items():
            if name in levels:
                levels[name] = Level(levels[name], before.relaxes, before.method_error)
        choice = self.descriptor.value
        descriptor = None if choice == _AUTOMATIC else list(self.columns.value) if choice == _COLUMNS else choice
        options = {
            "unit": self.unit.value.strip(),
            "goal": self.goal.value,
            "descriptor": descriptor,
            "model": self.model.value,
            "kind": self._loaded.kind if self._loaded.name == self.name.value.strip() else None,
        }
        return Property(self.name.value.strip(), levels=levels | self._beyond, **options)
