"""The form that defines a property: its levels and costs, and the columns that already hold values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from mfnb.crystals.landscape import Landscape, Origin
from mfnb.descriptors.registry import descriptors
from mfnb.errors import InputError
from mfnb.models.registry import models
from mfnb.names import listed
from mfnb.properties import Kind, Level, Property
from mfnb.units import CHOICES, stated_unit
from mfnb.widgets.fields import Choice, Entry, Number, Slot, Tick, slot
from mfnb.widgets.parts import Button, Grid, Group, MaybeParts, Part, note

_FROM_COLUMNS = "table columns"
_GEOMETRIES = {"not known": None, "relaxed": True, "kept": False}
_HEADERS = ["Level", "CPU h each", "Geometry", "Method error", "Values in", ""]


def value_columns(landscape: Landscape) -> list[str]:
    """The columns of a `landscape`'s files that hold any number."""
    table = landscape.own_columns
    return [name for name, values in table.items() if pd.to_numeric(values.head(1000), errors="coerce").notna().any()]


def _tick(purpose: str, name: str, ticked: list[str]) -> Tick:
    """Whether a name is in a list."""

    def store(is_ticked: bool) -> None:
        ticked[:] = [other for other in ticked if other != name] + ([name] if is_ticked else [])

    return Tick(f"{purpose} {name}", Slot(name in ticked, store), caption=name)


@dataclass
class GivenColumns:
    """The unit of the columns that are to be recorded. It is forgotten whenever another column is chosen."""

    unit: str | None = None

    def column_choice(self, key: str, column: Slot, landscape: Landscape, caption: str = "") -> Choice:
        """The field, with a `key` and a `caption`, that chooses a `column` of a `landscape`."""

        def store(name: str | None) -> None:
            column.store(name)
            self.unit = None

        options = {"no column": None} | {name: name for name in value_columns(landscape)}
        return Choice(key, column._replace(store=store), options, caption=caption)

    def unit_choice(self, landscape: Landscape, columns: list[str], target: str) -> Part | None:
        """The field for the unit of some `columns` of a `landscape`, if the property's unit `target` is an energy's."""
        if not columns or not stated_unit(target):
            return None
        stated = {name: landscape.origins.get(name, Origin("")).unit for name in columns}
        if all(stated.values()):
            first = f"as stated: {', '.join(dict.fromkeys(stated.values()))}"
            remark = ""
        else:
            first = "choose…"
            remark = f"No unit is stated for {listed(name for name, unit in stated.items() if not unit)}."
        options = {first: None} | {unit: unit for unit in CHOICES}
        return Group(Choice("Unit of the columns", slot(self, "unit"), options), note(remark))


@dataclass(eq=False)
class LevelRow:
    """One level. `was` is its name in the study, if it is there."""

    name: str = ""
    cost: float | None = None
    relaxes: bool | None = None
    method_error: float | None = None
    column: str | None = None
    was: str | None = None


@dataclass
class PropertyForm:
    """A property as it is being typed. `original` is the one in the study, or None for a new one."""

    name: str = ""
    unit: str = ""
    goal: str = "min"
    kind: str | None = None
    levels: list[LevelRow] = field(default_factory=lambda: [LevelRow()])
    descriptor: Any = None
    descriptor_columns: list[str] = field(default_factory=list)
    model: str = "default"
    sum_of: list[str] = field(default_factory=list)
    given: GivenColumns = field(default_factory=GivenColumns)
    original: Property | None = None

    @classmethod
    def of(cls, item: Property) -> PropertyForm:
        """The form that shows the property `item` of a study."""
        has_columns = isinstance(item.descriptor, tuple)
        return cls(
            name=item.name,
            unit=item.unit,
            goal=item.goal,
            kind=str(item.kind),
            levels=[
                LevelRow(name, level.cost, level.relaxes, level.method_error or None, was=name)
                for name, level in item.levels.items()
            ],
            descriptor=_FROM_COLUMNS if has_columns else item.descriptor,
            descriptor_columns=list(item.descriptor) if isinstance(item.descriptor, tuple) else [],
            model=item.model,
            sum_of=list(item.sum_of),
            original=item,
        )

    @classmethod
    def proposed(cls, landscape: Landscape) -> PropertyForm:
        """An energy for a `landscape` that was just read. A column is proposed only if no other could be meant."""
        columns = value_columns(landscape)
        likely = [name for name in columns if "energy" in name.lower() and not name.endswith("(file)")]
        likely = likely or [name for name in columns if name.partition(" ")[0] == "ff"]
        free = LevelRow("ff", 0, column=likely[0] if len(likely) == 1 else None)
        return cls(name="energy", unit="kJ/mol", levels=[free, LevelRow("pbe", 1)])

    def parts(self, landscape: Landscape, terms: Sequence[str] = ()) -> MaybeParts:
        """The fields, which offer the columns of a `landscape`, and the `terms` that a sum could have."""
        kinds = {"automatic": None} | {str(kind): str(kind) for kind in Kind}
        yield Group(
            Entry("Name", slot(self, "name")),
            Entry("Unit", slot(self, "unit"), width=6),
            Choice("Best is", slot(self, "goal"), {"lowest": "min", "highest": "max"}),
            Choice("Kind", slot(self, "kind"), kinds),
        )
        is_bound_to_levels = self.original and not self.original.sum_of
        if len(terms) > 1 and not is_bound_to_levels:
            yield Group(note("It is the sum of"), *(_tick("Add up", name, self.sum_of) for name in terms))
        if self.sum_of:
            return
        yield Grid([self._level_cells(number, row, landscape) for number, row in enumerate(self.levels, 1)], _HEADERS)
        yield Group(
            Button("Add level", lambda: self.levels.append(LevelRow())),
            note("Cheapest first. A level that the search gave for free costs 0."),
        )
        yield self.given.unit_choice(landscape, list(self.columns().values()), self.unit)
        sources = {"automatic": None, _FROM_COLUMNS: _FROM_COLUMNS}
        if landscape.crystals:
            sources |= {name: name for name in descriptors()}
        yield Group(
            Choice("Learn from", slot(self, "descriptor"), sources),
            Choice("Model", slot(self, "model"), list(models())),
        )
        if self.descriptor == _FROM_COLUMNS:
            numeric = landscape.table.select_dtypes("number")
            yield Group(
                *(_tick("Learn from", name, self.descriptor_columns) for name in numeric if numeric[name].notna().any())
            )

    def _level_cells(self, number: int, row: LevelRow, landscape: Landscape) -> list[Part | str]:
        nature = "How far the method may be from nature: a standard deviation, in the property's unit"
        remove = Button(f"Remove level {number}", partial(self.levels.remove, row), caption="×", hint="Remove")
        return [
            Entry(f"Name of level {number}", slot(row, "name"), caption="", width=6),
            Number(f"Cost of level {number}", slot(row, "cost"), caption="", least=0),
            Choice(f"Geometry of level {number}", slot(row, "relaxes"), _GEOMETRIES, caption=""),
            Number(f"Method error of level {number}", slot(row, "method_error"), caption="", least=0, hint=nature),
            self.given.column_choice(f"Column of level {number}", slot(row, "column"), landscape),
            remove if len(self.levels) > 1 else "",
        ]

    def columns(self) -> dict[str, str]:
        """The column of each level that has one."""
        return {row.name.strip(): row.column for row in self.levels if row.column and not self.sum_of}

    def columns_unit(self) -> str | None:
        """The unit that the user says those columns have."""
        return self.given.unit if stated_unit(self.unit) else None

    def renamed(self) -> dict[str, str]:
        """The new name of each level that has got one."""
        return {row.was: row.name.strip() for row in self.levels if row.was and row.was != row.name.strip()}

    def property(self) -> Property:
        """The property as filled in, or `InputError`."""
        if not self.name.strip():
            raise InputError("The property has no name. Type one, such as energy.")
        levels = {}
        for number, row in enumerate([] if self.sum_of else self.levels, 1):
            name = row.name.strip()
            if not name or name in levels:
                raise InputError(f"Level {number} needs a name of its own. Type one, or remove the level.")
            if row.cost is None:
                raise InputError(f"Level '{name}' has no cost. Type its CPU hours per crystal; a guess will do.")
            levels[name] = Level(row.cost, row.relaxes, row.method_error)
        fields: dict[str, Any] = {
            "name": self.name.strip(),
            "levels": levels or None,
            "sum_of": self.sum_of,
            "unit": self.unit.strip(),
            "goal": self.goal,
            "descriptor": self.descriptor_columns if self.descriptor == _FROM_COLUMNS else self.descriptor,
            "model": self.model,
            "kind": self.kind,
        }
        return replace(self.original, **fields) if self.original else Property(**fields)
