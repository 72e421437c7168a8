"""Read curves over temperature, such as vibrational free energies, from a table or from phonopy's output."""

import re
import warnings
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.errors import InputError
from mfnb.formats.landscapes import is_table
from mfnb.formats.phonopy import read_thermal_properties
from mfnb.formats.sources import Source, find_sources
from mfnb.formats.tables.claims import Claim, agreed_unit, unit_claim
from mfnb.formats.tables.ids import IdMatcher
from mfnb.formats.tables.stated import in_one_unit
from mfnb.formats.tables.table import naming, open_table
from mfnb.formats.tables.temperatures import Point, temperature_points
from mfnb.names import listed

_PHONOPY_NAME = re.compile(r"[-_.]?thermal[-_]properties[-_.]?", re.IGNORECASE)


class ModesLeftOutWarning(UserWarning):
    """A free energy was summed without some modes, which are imaginary or below phonopy's cutoff."""


class FileCurve(NamedTuple):
    """One crystal's values over temperature, as a file gives them.

    Attributes:
        temperatures: (points,) in K, rising.
        values: (points,) in `unit`.
        unit: With what it is counted per, or "" if none is stated. phonopy's values come per atom, since its cell
            need not be the landscape's.
        source: The file.
        atoms: How many atoms phonopy's cell has; None for a table.
        modes: How many modes phonopy's mesh has; None if that is not stated.
        modes_left_out: How many of them are not in the sum.
        imaginary_modes: How many of those cannot be put down to the three acoustic modes at the zone's centre.
    """

    temperatures: Floats
    values: Floats
    unit: str
    source: str
    atoms: int | None = None
    modes: int | None = None
    modes_left_out: int | None = None
    imaginary_modes: int = 0


def read_curves(
    path: str | PathLike[str],
    known: Collection[str],
    unit: str | None = None,
    sheet: str | None = None,
    *,
    column: str | None = None,
    id: str | None = None,
) -> dict[str, FileCurve]:
    """Read a curve for each crystal, by id. A warning names those whose imaginary modes were left out.

    Args:
        path: A table, long (id, temperature, value) or wide (id, "F at 300 K (kJ/mol)", ...). Or a folder or zip of
            phonopy's thermal_properties.yaml files, or one of them, with the crystal's id in its name or folder's.
        known: The ids of the crystals. Any other id raises `InputError`.
        unit: The values' unit. It may add to what the file states, but not contradict it.
        sheet: The sheet of a workbook, if several list crystals.
        column: The quantity, if a table has several: its header, without the temperature.
        id: A table's id column, if it cannot be told.
    """
    path = Path(path).expanduser()
    if is_table(path):
        return _table_curves(path, known, unit, sheet, column, id)
    if sheet or column or id:
        raise InputError(f"{path}: only a table has sheets and columns. Leave them out.")
    curves = _phonopy_curves(path, IdMatcher(known), unit)
    unstable = [
        f"{name}: {curve.imaginary_modes:,} of {curve.modes:,}"
        for name, curve in curves.items()
        if curve.imaginary_modes
    ]
    if unstable:
        warnings.warn(
            f"phonopy left modes out of {len(unstable):,} free energies ({listed(unstable)}). They are imaginary or "
            "below its cutoff, so these crystals may not be at a minimum. Relax them, or use a larger supercell.",
            ModesLeftOutWarning,
            stacklevel=2,
        )
    return curves


def _table_curves(
    path: Path, known: Collection[str], unit: str | None, sheet: str | None, column: str | None, id: str | None
) -> dict[str, FileCurve]:
    table = open_table(path, id, known, sheet)
    with naming(table.place):
        points = temperature_points(table, column, unit)
        if not points:
            raise InputError("it holds no values. Fill them in.")
        if len({bool(point.unit) for point in points}) > 1:
            raise InputError("only some of the columns state their unit. State it for all, or give it.")
        by_id: dict[str, dict[float, Point]] = {}
        for point in points:
            earlier = by_id.setdefault(point.id, {}).setdefault(point.temperature, point)
            if (earlier.value, earlier.unit) != (point.value, point.unit):
                raise InputError(
                    f"lines {earlier.line} and {point.line} give '{point.id}' different values at "
                    f"{point.temperature:g} K. Keep one of them."
                )
        if unknown := sorted(by_id.keys() - set(known)):
            raise InputError(f"the landscape has no crystal {listed(unknown)}. Correct the id, or remove its rows.")
        return {name: _curve(list(own.values()), table.place) for name, own in by_id.items()}


def _curve(points: list[Point], source: str) -> FileCurve:
    points = sorted(points, key=lambda point: point.temperature)
    values = pd.Series([point.value for point in points])
    values, unit = in_one_unit(values, [point.unit for point in points], f"the curve of '{points[0].id}'")
    return FileCurve(np.array([point.temperature for point in points]), values.to_numpy(), unit, source)


def _phonopy_curves(path: Path, match: IdMatcher, unit: str | None) -> dict[str, FileCurve]:
    curves: dict[str, FileCurve] = {}
    for source in find_sources(path):
        if source.place != str(path) and not _is_phonopy_output(source):
            continue
        with naming(source.place):
            name = _crystal_of(source, path, match)
            if name in curves:
                raise InputError(f"{curves[name].source} is about '{name}' too. Keep one of them.")
            curves[name] = _phonopy_curve(source, unit)
    if not curves:
        raise InputError(f"{path}: there is no thermal_properties.yaml here. Run phonopy -t, or give a table.")
    return curves


def _is_phonopy_output(source: Source) -> bool:
    if source.suffix not in (".yaml", ".yml"):
        return False
    return bool(_PHONOPY_NAME.search(source.name.stem)) or b"\nthermal_properties:" in source.content()


def _crystal_of(source: Source, path: Path, match: IdMatcher) -> str:
    """The crystal that the file's name stands for, or else its nearest folder's."""
    given = path.absolute()
    outer = given.parent.name if source.place == str(path) else given.name.removesuffix(".zip")
    parts = [outer, *source.name.parent.parts, _PHONOPY_NAME.sub("", source.name.stem)]
    for end in range(len(parts), 0, -1):
        nested = ("/".join(parts[start:end]) for start in range(end))  # an id may have folders in it
        if name := next((name for name in nested if name in match.exact), None) or match(parts[end - 1]):
            return name
    raise InputError("neither its name nor its folder's is a crystal's id. Rename one of them.")


def _phonopy_curve(source: Source, unit: str | None) -> FileCurve:
    found = read_thermal_properties(source.text())
    claims = [Claim("the file", found.unit._replace(per="cell"))]
    agreed_unit([*claims, unit_claim(unit, "the unit that you gave")] if unit else claims, "kJ/mol")
    order = np.argsort(found.temperatures)
    return FileCurve(
        temperatures=found.temperatures[order],
        values=found.free_energies[order] / found.atoms,
        unit=str(found.unit._replace(per="atom")),
        source=source.place,
        atoms=found.atoms,
        modes=found.modes,
        modes_left_out=found.modes_left_out,
        imaginary_modes=found.may_be_imaginary,
    )
