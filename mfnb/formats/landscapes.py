"""Read structures and tables, and join them into a landscape."""

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from mfnb.crystals.landscape import Landscape, Origin
from mfnb.errors import InputError
from mfnb.formats.structures.collection import Collection, read_structures
from mfnb.formats.tables import TABLE_SUFFIXES, read_table
from mfnb.names import listed
from mfnb.units import stated_unit

Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


class JoinWarning(UserWarning):
    """Some table rows have no structure, or some structures have no row."""


def read_landscape(paths: Paths, table: Paths | None = None, id: str | None = None) -> Landscape:
    """Read structure files, folders or zips, and join them by id to one or more tables.

    A table alone gives a landscape without structures. `id` names the tables' id column; by default that is the
    one that matches the structures' names, else one called "id". Bad structures are listed in `rejected`.
    """
    given = _as_paths(paths)
    tables = [path for path in given if is_table(path)] + _as_paths(table or [])
    structure_paths = [path for path in given if not is_table(path)]
    collection = read_structures(structure_paths)
    if not collection.found and (structure_paths or not tables):
        raise InputError(_nothing_read(structure_paths, collection))

    found, rejected, origins = collection.found, collection.rejected, {}
    ids, frames, extra_rows, listed_ids = list(found), [], list[str](), set[str]()
    for path in tables:
        frame = read_table(path, id, known=ids)
        for name in _earlier_steps(frame):
            rejected[found.pop(name).place if name in found else f"{path}, row {name}"] = (
                "It is an earlier minimisation step. Only the last step counts."
            )
            frame = frame.drop(name)
        ids = list(found) if structure_paths else ids or list(frame.index)
        if not frame.index.isin(ids).any():
            raise InputError(
                f"{path}: no id such as '{frame.index[0]}' matches a crystal such as {listed(ids[:1])}. "
                "Name the id column, or correct the ids."
            )
        extra_rows += list(frame.index[~frame.index.isin(ids)])
        listed_ids.update(frame.index)
        units = {name: str(stated_unit(name) or "") for name in frame}
        frames.append((frame, {name: Origin(f"column of {path.name}", units[name]) for name in frame}, path.stem))
    own_values = pd.DataFrame([item.values for item in found.values()], index=list(found))
    frames.append((own_values, collection.origins, "file"))

    columns = {}
    for frame, frame_origins, label in frames:
        for name in frame:
            unique = name if name not in columns and name != "id" else f"{name} ({label})"
            columns[unique], origins[unique] = frame[name].reindex(ids), frame_origins[name]
    unlisted = [name for name in found if name not in listed_ids] if tables else []
    crystals = [item.crystal for item in found.values()]
    landscape = Landscape(
        pd.DataFrame(columns, index=ids), crystals, origins, rejected, list(dict.fromkeys(extra_rows)), unlisted
    )
    if extra_rows or unlisted:
        warnings.warn(landscape.summary(), JoinWarning, stacklevel=2)
    return landscape


def is_table(path: Path) -> bool:
    """Whether the path's name is that of a table."""
    return Path(path.name.lower().removesuffix(".gz")).suffix in TABLE_SUFFIXES and not path.is_dir()


def _as_paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | PathLike) else paths)]


def _earlier_steps(frame: pd.DataFrame) -> list[str]:
    """The rows of a mol-CSPy dump that are not the last minimisation step."""
    if not {"minimization_step", "trial_number"} <= set(frame.columns):
        return []
    steps = pd.to_numeric(frame["minimization_step"], errors="coerce")
    return list(frame.index[steps < steps.max()])


def _nothing_read(paths: list[Path], collection: Collection) -> str:
    if collection.rejected:
        return "\n".join(f"{place}: {reason}" for place, reason in list(collection.rejected.items())[:5])
    return f"{listed(paths)}: there is no structure file here. Give .res, .cif, .xyz or .db files, or name a table."
