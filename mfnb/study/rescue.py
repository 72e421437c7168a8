"""Save what is left of a damaged study."""

from __future__ import annotations

from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd

from mfnb.errors import DamageError, InputError
from mfnb.study.contents import undone_changes
from mfnb.study.history import results_table
from mfnb.study.store import files, format1
from mfnb.study.store.database import Store
from mfnb.study.store.rows import TABLES, ChangeRow, FactRow, ResultRow

_SMALLEST_ROW = 30  # bytes; bounds the number of rows where the file no longer says it
_COLUMNS = ["id", "property", "level", "value", "error", "total", "cost", "source", "time"]


def rescue(path: str | PathLike[str]) -> pd.DataFrame:
    """The latest intact value of each crystal and level in a damaged study file, which is left as it is.

    Args:
        path: The study.

    Returns:
        A table of id, property, level, value, error, total, cost, source and time, for `export_table`. Values are in
        the property's unit, and total energies have no reference taken from them.
    """
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"{path}: there is no such study. Check the path.")
    try:
        store = files.open_damaged(path)
        is_old = files.format_version(store) == 1
        history = pd.DataFrame(format1.read_values(store)) if is_old else _intact_history(store, path.stat().st_size)
    except DamageError:
        history = pd.DataFrame()
    if history.empty:
        raise InputError(f"No value of {path} can be saved. Record them again from the job folders or tables.")
    latest = history.drop_duplicates(["property", "level", "id"], keep="last")
    return latest.dropna(subset="value")[_COLUMNS].reset_index(drop=True)


def _intact_history(store: Store, size: int) -> pd.DataFrame:
    most = dict.fromkeys(TABLES.values(), size // _SMALLEST_ROW)
    with suppress(DamageError):
        most = store.counts()
    undone = undone_changes(store.salvage(ChangeRow, most[TABLES[ChangeRow]]))
    facts = [fact for fact in store.salvage(FactRow, most[TABLES[FactRow]]) if fact.change not in undone]
    history = results_table(facts, store.salvage(ResultRow, most[TABLES[ResultRow]]), undone)
    return history[~history["undone"]]
