"""Write tables, crystals and chemiscope files. Nothing is overwritten unless asked, and text stays text."""

from __future__ import annotations

import gzip
import json
import re
import tempfile
from collections.abc import Iterable
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import SYMBOLS
from mfnb.crystals.landscape import Landscape, as_numbers
from mfnb.errors import InputError
from mfnb.formats.structures.writing import ENERGY_NAMES, ENERGY_UNIT, Entry, Values, cif_file, cif_text, extxyz_file
from mfnb.formats.tables.writing import csv_text, workbook_bytes
from mfnb.names import listed, safe_name
from mfnb.units import convert

__all__ = ["cif_text", "csv_text", "export_chemiscope", "export_crystals", "export_table", "require_new", "write_file"]

Target = str | PathLike[str]


def require_new(path: Target, overwrite: bool = False) -> Path:
    """The path, or `InputError` if writing there would lose a file."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or ask to overwrite it.")
    return path


def write_file(path: Target, content: str | bytes, overwrite: bool = False) -> Path:
    """Write all of the content or none of it."""
    path = require_new(path, overwrite)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".mfnb-") as scratch:
            draft = Path(scratch, "draft")
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another place.") from None
    return path


def export_table(table: pd.DataFrame, path: Target, overwrite: bool = False) -> Path:
    """Save a ranking, a batch or any table, and return the path.

    Args:
        table: Its index is saved too, if it has a name.
        path: A .csv, .tsv or .xlsx file.
        overwrite: Whether to replace a file that exists.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: a table is saved as .csv, .tsv or .xlsx. Change the ending.")
    content = workbook_bytes(table) if suffix == ".xlsx" else csv_text(table, "\t" if suffix == ".tsv" else ",")
    return write_file(path, content, overwrite)


def export_crystals(
    landscape: Landscape,
    ids: Iterable[str],
    path: Target,
    overwrite: bool = False,
    *,
    values: pd.DataFrame | None = None,
    unit: str = "",
    level: str = "",
) -> Path:
    """Save crystals in one file, and return the path.

    Args:
        landscape: Where the crystals are.
        ids: Which of them to save, in this order.
        path: A .cif file, which keeps their symmetry, or an .extxyz (.xyz) file, which keeps their cells.
        overwrite: Whether to replace a file that exists.
        values: Values to save with them, by id. The columns `energy` (a lattice energy), `relative_energy`,
            `total_energy`, `free_energy`, `relative_free_energy`, `error`, `rank`, `temperature` (K) and `level`
            get the names of the structure-prediction dictionary. Others keep their own. Gaps are left out.
        unit: The unit of those energies and errors. They are saved in kJ/mol per formula unit.
        level: The level of all the values.
    """
    names = landscape.ids[landscape.rows(ids)].unique()
    suffix = Path(path).suffix.lower()
    if suffix not in (".cif", ".xyz", ".extxyz"):
        raise InputError(f"{path}: crystals are saved as .cif or .extxyz. Change the ending.")
    require_new(path, overwrite)
    crystals = [landscape.crystal(name) for name in names]
    table = pd.DataFrame(index=names) if values is None else _in_dictionary_terms(values, names, crystals, unit)
    if level:
        table["level"] = level
    rows = table.astype(object).to_dict("index")
    entries = [Entry(name, crystal, _filled(rows[name])) for name, crystal in zip(names, crystals, strict=True)]
    return write_file(path, cif_file(entries) if suffix == ".cif" else extxyz_file(entries), overwrite)


def _in_dictionary_terms(values: pd.DataFrame, names: pd.Index, crystals: list[Crystal], unit: str) -> pd.DataFrame:
    table = values.set_axis(values.index.astype(str)).rename(columns=str)
    if table.index.has_duplicates or not names.isin(table.index).any():
        raise InputError("The values need one row for each crystal, with its id as the index. Use set_index('id').")
    table = table.reindex(names)
    energies = [name for name in table if name in ENERGY_NAMES]
    if energies and not unit:
        raise InputError(f"Nothing states the unit of {listed(energies)}. Give it, such as unit='kJ/mol'.")
    for name in energies:
        z = np.array([crystal.z or np.nan for crystal in crystals], float)
        atoms = np.array([len(crystal) for crystal in crystals], float)
        factors = convert(np.ones(len(names)), unit, ENERGY_UNIT, z, atoms)
        if np.isnan(factors).any():
            raise InputError(
                f"{listed(names[np.isnan(factors)])} has no Z, so {unit} cannot become {ENERGY_UNIT}. "
                f"Put the unit in the column's name instead, as in '{name} ({unit})'."
            )
        table[name] = as_numbers(table[name], f"Column '{name}'") * factors
    return table.rename(columns=ENERGY_NAMES)


def _filled(row: dict[str, object]) -> Values:
    values: dict[str, str | float] = {}
    for name, value in row.items():
        if isinstance(value, Real) and not isinstance(value, bool):
            if np.isfinite(float(value)):
                values[name] = float(value)
        elif value is not None and value is not pd.NA and value != "":
            values[name] = str(value)
    return values


def export_chemiscope(landscape: Landscape, table: pd.DataFrame, path: Target, overwrite: bool = False) -> Path:
    """Save crystals with values for chemiscope, and return the path.

    Args:
        landscape: Where the crystals are.
        table: Indexed by the ids to save. Each numeric column that has a value is saved, with NaN in its gaps.
        path: A .json or .json.gz file.
        overwrite: Whether to replace a file that exists.
    """
    properties: dict[str, list[str] | list[float]] = {"id": [safe_name(name, 200) for name in table.index]}
    for header, column in table.select_dtypes(["number", "bool"]).items():
        numbers = column.to_numpy(float, na_value=np.nan)
        name = re.sub("[<>&\"']", "_", str(header))
        while name in properties:
            name += "_"
        if np.isfinite(numbers).any():
            properties[name] = np.where(np.isfinite(numbers), numbers, np.nan).tolist()
    dataset = {
        "meta": {"name": safe_name(Path(path).name.partition(".")[0])},
        "properties": {name: {"target": "structure", "values": values} for name, values in properties.items()},
        "structures": [_chemiscope_structure(landscape.crystal(name)) for name in table.index],
    }
    content = json.dumps(dataset, separators=(",", ":")).encode()  # chemiscope reads a bare NaN, and not null
    return write_file(path, gzip.compress(content, 3) if Path(path).suffix == ".gz" else content, overwrite)


def _chemiscope_structure(crystal: Crystal) -> dict[str, object]:
    x, y, z = crystal.positions.round(5).T.tolist()
    names = [SYMBOLS[number] for number in crystal.numbers]
    return {"size": len(crystal), "names": names, "x": x, "y": y, "z": z, "cell": crystal.cell.ravel().tolist()}
