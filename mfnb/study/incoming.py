"""Results on their way in: checked, in the property's unit, and with their zero known."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mfnb import units
from mfnb.core.arrays import Floats, Ints
from mfnb.crystals.landscape import Landscape, as_numbers
from mfnb.errors import InputError
from mfnb.names import listed
from mfnb.properties import Kind, Property
from mfnb.result import Curve, Result, attached
from mfnb.study import crystals, curves, references, values
from mfnb.study.contents import Contents
from mfnb.study.definitions import Place
from mfnb.study.store.rows import Zero

ById: TypeAlias = Mapping[Any, Any] | pd.Series
# kJ/mol per atom. Lattice energies stay under 200 even for salts, and the totals of any code lie over 400.
_LARGEST_LATTICE_ENERGY = 300.0


class Incoming(NamedTuple):
    """One result. The numbers are in the property's unit."""

    id: str
    row: int
    value: float
    error: float
    zero: Zero
    curve: Curve | None
    result: Result


def is_total(zero: str) -> bool:
    """Whether the gas-phase reference is to be taken from a value with this zero."""
    return zero != Zero.AS_GIVEN


def from_columns(
    contents: Contents,
    numbers: ById,
    errors: ById | None,
    costs: ById | None,
    source: str | Mapping[str, str],
    structures: Any,
    template: Result,
) -> dict[str, Result]:
    """Results by id from the arguments of `Study.record`. Each is `template` with its own numbers."""
    by_id = _by_id(contents, numbers, "The list of values")
    error_of = _by_id(contents, errors, "The list of errors")
    cost_of = _by_id(contents, costs, "The list of costs")
    structure_of = _structures(contents, structures, by_id)
    results = {}
    for id, value in by_id.items():
        result = Result(
            value,
            error_of.get(id, 0.0),
            unit=template.unit,
            total=template.total,
            cost=cost_of.get(id),
            source=source if isinstance(source, str) else source.get(id, ""),
        )
        results[id] = replace(result, **attached(structure_of[id])) if id in structure_of else result
    return results


def _by_id(contents: Contents, given: ById | None, what: str) -> dict[str, float]:
    """The numbers that are not empty."""
    if given is None:
        return {}
    if not isinstance(given, pd.Series | Mapping):
        raise InputError(f"{what} must be a Series or a mapping from id to number, not a {type(given).__name__}.")
    series = given if isinstance(given, pd.Series) else pd.Series(list(given.values()), list(given), object)
    numbers = as_numbers(series.set_axis(series.index.astype(str)), what).dropna()
    numbers = numbers.set_axis(crystals.ids(contents, numbers.index))
    if numbers.index.has_duplicates:
        clashing = numbers.groupby(level=0, sort=False).nunique() > 1
        if clashing.any():
            raise InputError(f"{what} has different numbers for {listed(clashing.index[clashing])}. Keep one of them.")
    return dict(zip(numbers.index.tolist(), numbers.tolist(), strict=True))


def _structures(contents: Contents, given: Any, wanted: Mapping[str, float]) -> dict[str, Any]:
    """The structures of the crystals that have a value. The others may belong to another batch."""
    if given is None:
        return {}
    if not isinstance(given, Landscape | Mapping):
        raise InputError("`structures` must map ids to Atoms, or be a Landscape such as read_landscape gives.")
    label_of = crystals.known_forms(contents)
    names = {str(name): name for name in given}
    found = {id: given[names[name]] for id in wanted for name in (label_of.get(id), id) if name in names}
    if names and wanted and not found:
        raise InputError(f"No structure, such as {listed(list(names)[:1])}, has the id of a value. Correct the ids.")
    return found


def in_own_unit(contents: Contents, place: Place, results: Mapping[str, Result]) -> list[Incoming]:
    """Convert results, in their order, or raise `InputError`."""
    landscape = crystals.landscape(contents)
    rows = crystals.rows(contents, results)
    ids = landscape.ids[rows].tolist()
    if len(set(ids)) < len(ids):
        raise InputError("A crystal has two results, under its id and under its label. Keep one of them.")
    given = list(results.values())
    for id, result in zip(ids, given, strict=True):
        _check_numbers(id, result)
    if place.item.temperature is not None:
        given = [_at_temperature(id, one, place.item.temperature) for id, one in zip(ids, given, strict=True)]

    z, atoms = values.cell_counts(landscape, rows)
    cells = np.array([1.0 if one.geometry is None else len(one.geometry) / atoms[at] for at, one in enumerate(given)])
    factors = np.ones(len(given))
    zeros = np.full(len(given), Zero.AS_GIVEN, object)
    numbers = np.array([result.value for result in given], float)
    for (unit, total), members in _grouped(given).items():
        if unit and unit != place.item.unit:
            factors[members] = _factors(unit, place.item, (z * cells)[members], (atoms * cells)[members])
            if np.isnan(factors).any():
                raise InputError(
                    f"{listed(landscape.ids[rows[np.isnan(factors)]])} has no Z or atom count, so {unit} cannot become "
                    f"{place.item.unit}. Give the values in {place.item.unit}, or give the property a unit per atom."
                )
        converted = (numbers * factors)[members]
        zeros[members] = zero_of(place.item, unit, total, converted, z[members], atoms[members])
    if (own_unit := units.stated_unit(place.item.unit)) and own_unit.per == "cell":
        factors /= cells  # the landscape's cell, where a supercell of it was computed
    return [
        Incoming(id, row, one.value * factor, one.error * factor, zero, _converted(one.curve, factor), one)
        for id, row, factor, zero, one in zip(ids, rows.tolist(), factors.tolist(), zeros, given, strict=True)
    ]


def _check_numbers(id: str, result: Result) -> None:
    if not isinstance(result, Result):
        raise InputError(f"The result of '{id}' is a {type(result).__name__}. Give an mfnb.Result.")
    if not (isinstance(result.value, float | Real) and math.isfinite(result.value)):
        raise InputError(f"The value of '{id}' is {result.value!r}, which is not a finite number. Correct it.")
    if not (0 <= result.error < math.inf and 0 <= (result.cost or 0) < math.inf):
        raise InputError(f"'{id}' has a negative error or cost. Correct it.")
    if result.curve is not None:
        curves.check(id, result.curve)


def _at_temperature(id: str, result: Result, temperature: float) -> Result:
    return replace(result, value=curves.value_at(id, result.curve, temperature)) if result.curve else result


def _grouped(results: list[Result]) -> dict[tuple[str | None, bool | None], Ints]:
    """The places of the results that share a unit and a word on whether they are totals."""
    groups: dict[tuple[str | None, bool | None], list[int]] = {}
    for at, result in enumerate(results):
        groups.setdefault((result.unit, result.total), []).append(at)
    return {key: np.array(members) for key, members in groups.items()}


def _factors(unit: str, item: Property, z: Floats, atoms: Floats) -> Floats:
    """(n,) what turns a value in `unit` into one in the property's, for cells of `z` formula units."""
    stated = units.stated_unit(unit)
    if not item.is_energy and stated and not stated.per:  # a band gap in eV is per nothing
        return np.full(len(z), units.molar_factor(unit, item.unit))
    return units.convert(np.ones(len(z)), unit, item.unit, z, atoms)


def _converted(curve: Curve | None, factor: float) -> Curve | None:
    if curve is None:
        return None
    return Curve(tuple(map(float, curve.temperatures)), tuple(float(value) * factor for value in curve.values))


def zero_of(item: Property, unit: str | None, total: bool | None, converted: Floats, z: Floats, atoms: Floats) -> Zero:
    """What some energies are counted from: as the user says, else as their unit says, else by their size."""
    if item.kind is not Kind.LATTICE_ENERGY:
        return Zero.AS_GIVEN
    if total is not None:
        return Zero.TOTAL if total else Zero.AS_GIVEN
    stated = units.stated_unit(unit or "")
    is_per_cell_or_atom = stated is not None and stated.per in ("cell", "atom") and unit != item.unit
    if is_per_cell_or_atom and stated and not stated.name.endswith("/mol"):  # as electronic-structure codes print
        return Zero.TOTAL
    if not item.converts:
        return Zero.AS_GIVEN
    own_unit = units.stated_unit(item.unit)
    own = item.unit if own_unit and own_unit.per else f"{item.unit}/molecule"
    per_atom = np.abs(units.convert(converted, own, "kJ/mol/atom", z, atoms))
    per_atom = per_atom[np.isfinite(per_atom)]
    if not len(per_atom) or np.median(per_atom) <= _LARGEST_LATTICE_ENERGY:
        return Zero.AS_GIVEN
    return Zero.TOTAL if is_per_cell_or_atom else Zero.APPARENT_TOTAL


def mixed_zeros(contents: Contents, place: Place, entering: list[Incoming]) -> str:
    """Why the level would mix totals that have no reference with other energies, or "" if it would not."""
    replaced = {one.id for one in entering}
    level = values.level_values(contents, place)
    staying = [
        (row, result.zero)
        for at, (row, result) in enumerate(zip(level.rows.tolist(), level.results, strict=True))
        if result.id not in replaced and at not in level.held
    ]
    everything = [*staying, *((one.row, one.zero) for one in entering)]
    total_rows = [row for row, zero in everything if is_total(zero)]
    if len(total_rows) in (0, len(everything)):
        return ""
    groups = crystals.landscape(contents).energy_groups[total_rows]
    if np.isfinite(references.by_composition(contents, place)[groups]).all():
        return ""
    return (
        f"Level '{place.level}' would mix total energies with lattice or relative ones. "
        "Set its gas-phase reference first, or give all of its values in one form."
    )
