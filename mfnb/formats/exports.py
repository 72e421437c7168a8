"""Write tables, crystals and chemiscope files. Nothing is overwritten unless asked, and text stays text."""

from __future__ import annotations

import gzip
import io
import json
import re
import tempfile
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from mfnb.core.neighbours import inverse
from mfnb.crystals.cells import cell_parameters
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import SYMBOLS
from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError
from mfnb.names import safe_name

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


def csv_text(table: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell

    flat = _flat(table)
    for name in flat.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in flat.dtypes]]:
        flat[name] = flat[name].map(inert)
    return str(flat.rename(columns=inert).to_csv(index=False, sep=separator, lineterminator="\n"))


def export_table(table: pd.DataFrame, path: Target, overwrite: bool = False) -> Path:
    """Save a ranking, a batch or any table as .csv, .tsv or .xlsx."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: a table is saved as .csv, .tsv or .xlsx. Change the ending.")
    content = _workbook(_flat(table)) if suffix == ".xlsx" else csv_text(table, "\t" if suffix == ".tsv" else ",")
    return write_file(path, content, overwrite)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(drop=table.index.name is None)


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("mfnb")
    sheet.freeze_panes = "B2"

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"
        return text

    for row in [list(table.columns), *table.astype(object).to_numpy().tolist()]:
        sheet.append([cell(value) for value in row])
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def cif_text(name: str, crystal: Crystal) -> str:
    """One CIF block in P1, with whole molecules."""
    cell = crystal.cell * (1 if np.linalg.det(crystal.cell) > 0 else -1)  # a left-handed cell would mirror the crystal
    tags = ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma")
    lines = [f"data_{re.sub(r'[^!-~]', '_', name)}"]
    lines += [f"_cell_{tag} {value:.10f}" for tag, value in zip(tags, cell_parameters(cell), strict=True)]
    lines += ["_space_group_name_H-M_alt 'P 1'", "_space_group_IT_number 1"]
    lines += ["loop_", "_space_group_symop_operation_xyz", "x,y,z", "loop_"]
    lines += [f"_atom_site_{tag}" for tag in ("label", "type_symbol", "fract_x", "fract_y", "fract_z")]
    for place, (x, y, z) in enumerate(crystal.positions @ inverse(cell)):
        is_heavy = crystal.numbers[place] == 1 and crystal.masses is not None and crystal.masses[place] > 1.5
        symbol = "D" if is_heavy else SYMBOLS[crystal.numbers[place]]
        lines.append(f"{symbol}{place + 1} {symbol} {x:.8f} {y:.8f} {z:.8f}")
    return "\n".join(lines) + "\n"


def export_crystals(landscape: Landscape, ids: Iterable[str], path: Target, overwrite: bool = False) -> Path:
    """Save crystals in one .cif or .extxyz (.xyz) file."""
    names, suffix = landscape.ids[landscape.rows(ids)].unique(), Path(path).suffix.lower()
    if suffix == ".cif":
        return write_file(path, "\n".join(cif_text(name, landscape.crystal(name)) for name in names), overwrite)
    if suffix not in (".xyz", ".extxyz"):
        raise InputError(f"{path}: crystals are saved as .cif or .extxyz. Change the ending.")
    from ase.io import write

    write(text := io.StringIO(), [landscape[name] for name in names], format="extxyz")
    return write_file(path, text.getvalue(), overwrite)


def export_chemiscope(landscape: Landscape, table: pd.DataFrame, path: Target, overwrite: bool = False) -> Path:
    """Save the crystals in a table's index, with its numeric columns, as chemiscope's .json or .json.gz."""
    numbers = table.select_dtypes(["number", "bool"]).astype(float)
    numbers = numbers.loc[:, np.isfinite(numbers).all()]  # chemiscope has no way to say that a value is missing
    properties = {"id": [safe_name(name, 200) for name in table.index]}
    properties |= {re.sub("[<>&\"']", "_", str(name)): numbers[name].tolist() for name in numbers}
    structures = []
    for crystal in map(landscape.crystal, table.index):
        names, (x, y, z) = [SYMBOLS[number] for number in crystal.numbers], crystal.positions.round(5).T.tolist()
        structures.append(
            {"size": len(crystal), "names": names, "x": x, "y": y, "z": z, "cell": crystal.cell.ravel().tolist()}
        )
    dataset = {
        "meta": {"name": safe_name(Path(path).name.partition(".")[0])},
        "properties": {name: {"target": "structure", "values": values} for name, values in properties.items()},
        "structures": structures,
    }
    content = json.dumps(dataset, separators=(",", ":")).encode()
    return write_file(path, gzip.compress(content, 3) if Path(path).suffix == ".gz" else content, overwrite)
