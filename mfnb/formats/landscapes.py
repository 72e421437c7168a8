"""Read structures and tables, and join them into a landscape."""

import warnings
from pathlib import Path

import pandas as pd

from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError
from mfnb.formats.joining import JoinedColumns
from mfnb.formats.sources import Paths, as_paths
from mfnb.formats.structures.collection import Collection, read_structures
from mfnb.formats.tables.frames import columns_with_units
from mfnb.formats.tables.table import TABLE_SUFFIXES, open_table
from mfnb.formats.tables.workbooks import WORKBOOK_SUFFIXES
from mfnb.names import listed, plain


class JoinWarning(UserWarning):
    """Some table rows have no structure, or some structures have no row."""


def read_landscape(
    paths: Paths, table: Paths | None = None, id: str | None = None, sheet: str | None = None
) -> Landscape:
    """Read structures, and join them by id to one or more tables. Bad structures are listed in `rejected`.

    Args:
        paths: Structure files, folders, zips and tables. Tables alone give a landscape without structures.
        table: More tables. Those with the same headers and different ids are stacked.
        id: The tables' id column. By default it is the one that matches the structures' names, else one called "id".
        sheet: The sheet of each workbook. It is needed if several list crystals.
    """
    given = as_paths(paths)
    tables = [path for path in given if is_table(path)] + as_paths(table or [])
    structure_paths = [path for path in given if not is_table(path)]
    collection = read_structures(structure_paths)
    if not collection.found and (structure_paths or not tables):
        raise InputError(collection.why_empty(structure_paths))
    if sheet is not None and not any(map(_is_workbook, tables)):
        raise InputError(f"Only a workbook has sheets. Leave out the sheet '{sheet}'.")

    ids = list(collection.found)
    joined = JoinedColumns()
    frames: list[pd.DataFrame] = []
    for path in tables:
        frame, units = columns_with_units(open_table(path, id, ids, sheet if _is_workbook(path) else None))
        frame = _last_steps(frame, path, collection)
        if structure_paths:
            ids = list(collection.found)
        elif not frames or _adds_crystals(frame, frames[0], ids):
            ids = list(dict.fromkeys([*ids, *frame.index]))
        if not frame.index.isin(ids).any():
            raise InputError(
                f"{path}: no id such as '{frame.index[0]}' matches a crystal such as {listed(ids[:1])}. "
                "Name the id column, or correct the ids."
            )
        joined.add(frame, units, file=path.name, label=path.stem)
        frames.append(frame)

    found = collection.found
    columns = joined.values()
    origins = joined.origins()
    for header, values in pd.DataFrame([item.values for item in found.values()], index=list(found)).items():
        name = joined.free_name(header, "file")
        columns[name] = values
        origins[name] = collection.origins[header]
    listed_ids = pd.Index(dict.fromkeys(name for frame in frames for name in frame.index), dtype=str)
    landscape = Landscape(
        pd.DataFrame({name: values.reindex(ids) for name, values in columns.items()}, index=ids),
        crystals=[item.crystal for item in found.values()],
        origins=origins,
        rejected=collection.rejected,
        rows_without_structure=list(listed_ids[~listed_ids.isin(ids)]),
        structures_without_row=[name for name in found if name not in listed_ids] if tables else [],
    )
    if landscape.rows_without_structure or landscape.structures_without_row:
        warnings.warn(landscape.summary(), JoinWarning, stacklevel=2)
    return landscape


def is_table(path: Path) -> bool:
    """Whether the path's name is that of a table."""
    return Path(path.name.lower().removesuffix(".gz")).suffix in TABLE_SUFFIXES and not path.is_dir()


def _is_workbook(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(WORKBOOK_SUFFIXES)


def _adds_crystals(frame: pd.DataFrame, first: pd.DataFrame, ids: list[str]) -> bool:
    """Whether a later table without structures continues the first one, and does not only add columns to it."""
    headers = set(map(plain, frame.columns))
    first_headers = set(map(plain, first.columns))
    return headers == first_headers or (bool(headers & first_headers) and not frame.index.isin(ids).any())


def _last_steps(frame: pd.DataFrame, path: Path, collection: Collection) -> pd.DataFrame:
    """Of a mol-CSPy dump, the rows of the last minimisation step. The crystals of the others are rejected."""
    if not {"minimization_step", "trial_number"} <= set(frame.columns):
        return frame
    steps = pd.to_numeric(frame["minimization_step"], errors="coerce")
    earlier = frame.index[steps < steps.max()]
    for name in earlier:
        place = collection.found.pop(name).place if name in collection.found else f"{path}, row {name}"
        collection.rejected[place] = "It is an earlier minimisation step. Only the last step counts."
    return frame.drop(earlier)
