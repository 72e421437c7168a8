"""Gather the unit of each value of a column from wherever the table states it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.dimensions import could_measure_energy
from mfnb.errors import InputError
from mfnb.formats.tables.claims import Claim, NoteClaim, agreed_unit, header_claims, note_claims, unit_claim
from mfnb.formats.tables.layout import Note
from mfnb.formats.tables.numbers import cell_text, is_empty, is_number, split_quantity
from mfnb.formats.tables.table import Table
from mfnb.formats.tables.words import (
    ENERGY_WORDS,
    OTHER_QUANTITY_WORDS,
    RESULT_WORDS,
    SETTING_WORDS,
    SMALL_WORDS,
    header_words,
    names_other_quantity,
    without_name,
    words,
)
from mfnb.names import listed
from mfnb.units import EnergyUnit, molar_factor, parse_unit, stated_unit

_UNIT_WORDS = frozenset(("unit", "units"))
_REMARK_WORDS = frozenset(("comment", "comments", "note", "notes", "remark", "remarks"))
_OTHER_SENSES_OF_UNIT = frozenset(("cell", "formula", "asymmetric", "building"))
_GENERAL_WORDS = ENERGY_WORDS | RESULT_WORDS | _UNIT_WORDS | {"all"}
_SAMPLE_CELLS = 200  # enough to tell a column of units


class Quantities(NamedTuple):
    """Values by id, all in one `unit`, which is "" if none is stated."""

    values: pd.Series
    unit: str


class StatedUnits:
    """What a table says about units: in its headers, cells, columns of units, titles and comments."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.unit_columns = [name for name in table.columns if self._is_unit_column(name)]
        self._numeric = [name for name in table.columns if name not in self.unit_columns and table.holds_numbers(name)]
        self._notes = [claim for note in table.notes for claim in note_claims(note)]

    def of_rows(
        self, name: str, given: str | None = None, target: str | None = None, not_units: Collection[str] = ()
    ) -> list[str]:
        """The unit of each row of a column; "" for an empty cell, and throughout if no unit is stated or given.

        Args:
            name: The column.
            given: The unit that the user gives. It may add to what the table states, but not contradict it.
            target: The unit of the property that the values are for, if any.
            not_units: Words that may stand in a header's brackets without being a unit, such as the level's name.
        """
        is_energy = bool(stated_unit(target)) and not _is_setting(name) if target else _may_be_energy(name)
        shared = [
            claim
            for claim in header_claims(name)
            if not (claim.unsure and set(words(claim.other)) <= _GENERAL_WORDS | set(not_units))
        ]
        if given:
            shared.append(unit_claim(given, "the unit that you gave"))
        notes = self._notes_about(name, is_energy)
        beside = [self.table.columns[column] for column in self._unit_columns_of(name, is_energy)]
        beside += self._remarked_units() if is_energy else []
        in_cells = self.table.has_units_in_cells(name)

        agreed: dict[tuple[tuple[str, ...], int], str] = {}
        units = []
        for row, (line, cell) in enumerate(zip(self.table.lines, self.table.columns[name], strict=True)):
            if is_empty(cell):
                units.append("")
                continue
            own = [split_quantity(cell)[1]] if in_cells else []
            own += [cell_text(cells[row]) for cells in beside]
            in_force = [note.claim for note in notes if note.first_line <= line]
            key = (tuple(own), len(in_force))
            if key not in agreed:
                of_row = [unit_claim(text, f"line {line}") for text in own if not is_empty(text)]
                agreed[key] = agreed_unit([*shared, *in_force, *of_row], target)
            units.append(agreed[key])
        if any(units) and "" in agreed.values():
            rows = zip(self.table.lines, self.table.columns[name], units, strict=True)
            line = next(line for line, cell, unit in rows if not unit and not is_empty(cell))
            raise InputError(f"line {line} states no unit for '{name}', although other lines do. Add its unit.")
        return units

    def quantities(self, name: str) -> Quantities:
        """A column in one unit. A column of text has none."""
        values = self.table.values(name)
        if name not in self._numeric:
            return Quantities(values, "")
        if values.dtype == object and (self.table.has_units_in_cells(name) or self.unit_columns):
            return Quantities(pd.Series(list(self.table.columns[name]), values.index, dtype=object, name=name), "")
        return in_one_unit(values, self.of_rows(name), f"column '{name}'")

    def _is_unit_column(self, name: str) -> bool:
        cells = [cell_text(cell) for cell in self.table.columns[name][:_SAMPLE_CELLS] if not is_empty(cell)]
        if not cells or any(is_number(split_quantity(cell)[0]) for cell in cells):
            return False
        said = words(name)
        if said in (["per"], ["basis"]):
            return any(parse_unit(f"per {cell}") for cell in cells)
        is_called_unit = not _UNIT_WORDS.isdisjoint(said) and _OTHER_SENSES_OF_UNIT.isdisjoint(said)
        return is_called_unit or all(map(parse_unit, cells))

    def _remarked_units(self) -> list[list[str]]:
        """For each column of remarks, the unit that each row's remark gives the energies, or ""."""
        columns = []
        for name, cells in self.table.columns.items():
            if name not in self.unit_columns and not _REMARK_WORDS.isdisjoint(words(name)):
                units = {cell: _remarked_unit(cell_text(cell)) for cell in set(cells)}
                columns.append([units[cell] for cell in cells])
        return columns

    def _unit_columns_of(self, name: str, is_energy: bool) -> list[str]:
        return [column for column in self.unit_columns if self._gives_unit(column, name, is_energy)]

    def _gives_unit(self, unit_column: str, name: str, is_energy: bool) -> bool:
        """Whether a column of units is about column `name`: by its header, by its place, or as the only one."""
        named = [other for other in self._numeric if _is_named(other, words(unit_column))]
        if named:
            return name in named
        order = list(self.table.columns)
        before = [other for other in order[: order.index(unit_column)] if other in self._numeric]
        left = before[-1] if before else None
        cells = map(cell_text, self.table.columns[unit_column][:_SAMPLE_CELLS])
        holds_energies = any(unit_claim(cell, "").energy.name for cell in cells)
        if name == left:
            return is_energy or not holds_energies or len(self._numeric) == 1
        if not is_energy:
            return len(self._numeric) == 1
        if left and names_other_quantity(left) and not holds_energies:
            return False
        is_one_of_several = holds_energies and len(self.unit_columns) > 1
        return not is_one_of_several and not self._header_prevails(name, "")

    def _header_prevails(self, name: str, said: str) -> bool:
        """Whether the column's header states its unit, and a general remark that `said` another fits another column."""
        others = [other for other in self._numeric if other != name and _may_be_energy(other)]
        return _energy_name(name) not in ("", said) and any(_energy_name(other) in ("", said) for other in others)

    def _notes_about(self, name: str, is_energy: bool) -> list[NoteClaim]:
        """The claims that name the column, those about the values in general, and doubts that the rest raise."""
        own = []
        general = []
        doubts = []
        for note in self._notes:
            named = [column for column in self._numeric if _is_named(column, note.subject)]
            if not note.claim.other:
                named = [column for column in named if _is_setting(column) or not names_other_quantity(column)]
            if name in named:
                own.append(note)
            elif not is_energy:
                if set(note.subject) <= RESULT_WORDS | _UNIT_WORDS and len(self._numeric) == 1:
                    general.append(note)
            elif not named and _is_about_energies(note):
                general.append(note)
            elif _could_be_about_energies(note):
                doubts.append(note._replace(claim=Claim(note.claim.place, other=note.claim.text, unsure=True)))
        said = next((note.claim.energy.name for note in general if note.claim.energy.name), "")
        if said and self._header_prevails(name, said):
            general = []
        if any(note.claim.energy.name for note in own):
            general = [note for note in general if not note.claim.energy.name]
        return own + general + doubts


def _remarked_unit(remark: str) -> str:
    notes = [note for note in note_claims(Note("", remark)) if not note.claim.unsure and _is_about_energies(note)]
    return " ".join(note.claim.text for note in notes)


def _energy_name(header: str) -> str:
    return next((claim.energy.name for claim in header_claims(header) if claim.energy.name), "")


def _may_be_energy(header: str) -> bool:
    has_other_unit = any(claim.other and not claim.unsure for claim in header_claims(header))
    return not has_other_unit and not names_other_quantity(header)


def _is_setting(header: str) -> bool:
    return not SETTING_WORDS.isdisjoint(header_words(header))


def _is_named(header: str, subject: list[str]) -> bool:
    """Whether the words name this column by more than a general word such as "energy"."""
    own = [word for word in header_words(header) if word not in _GENERAL_WORDS]
    return bool(own) and without_name(subject, " ".join(own)) is not None


def _is_about_energies(note: NoteClaim) -> bool:
    """An energy unit is, unless it is a setting's. Another unit is only where the note says so, or says no more."""
    if not note.claim.other:
        return SETTING_WORDS.isdisjoint(note.subject)
    said = [word for word in note.subject if word not in SMALL_WORDS]
    return not said or said[-1] in _GENERAL_WORDS


def _could_be_about_energies(note: NoteClaim) -> bool:
    if not OTHER_QUANTITY_WORDS.isdisjoint(note.subject):
        return False
    return bool(note.claim.energy.name) or could_measure_energy(note.claim.other)


def in_one_unit(values: pd.Series, units: Sequence[str], what: str) -> Quantities:
    """Values with a unit each, all in the first of those units.

    Energies that are counted per different things raise `InputError`, which starts with `what`.
    """
    distinct = [unit for unit in dict.fromkeys(units) if unit]
    if len(distinct) < 2:
        return Quantities(values, distinct[0] if distinct else "")
    energies = {unit: (parse_unit(unit) or EnergyUnit(name="", per="")).completed() for unit in distinct}
    first = energies[distinct[0]]
    if not all(energy.name and energy.per == first.per for energy in energies.values()):
        raise InputError(
            f"{what} mixes the units {listed(distinct)}, which are not energies per one and the same thing. "
            "Give all of its values per molecule, or all per cell."
        )
    factors = {unit: molar_factor(energy.name, first.name) for unit, energy in energies.items()}
    return Quantities(values * np.array([factors.get(unit, 1.0) for unit in units]), distinct[0])
