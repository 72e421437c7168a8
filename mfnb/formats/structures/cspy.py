"""mol-CSPy's SQLite databases."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from mfnb.errors import InputError
from mfnb.formats.structures import shelx
from mfnb.formats.structures.blocks import Block, Structure

_LAST_STEP = """id IN (SELECT id FROM trial_structure
    WHERE minimization_step = (SELECT max(minimization_step) FROM trial_structure))"""
_UNIQUE = "id IN (SELECT unique_id FROM equivalent_to)"


def _connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path.resolve().as_uri() + "?mode=ro", uri=True))


def table_names(path: Path) -> set[str]:
    """The tables of an SQLite file."""
    try:
        with _connect(path) as database:
            return {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    except sqlite3.Error as error:
        raise InputError(f"This is not a readable SQLite database ({error}). Copy it again.") from None


def read_blocks(path: Path) -> Iterator[Block]:
    """The crystals of the last minimisation step and, once the database is clustered, only the unique ones."""
    tables, conditions = table_names(path), ["1"]
    try:
        with _connect(path) as database:
            for table, condition in (("trial_structure", _LAST_STEP), ("equivalent_to", _UNIQUE)):
                if table in tables and database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
                    conditions.append(condition)
            query = f"SELECT id, energy, CAST(file_content AS TEXT) FROM crystal WHERE {' AND '.join(conditions)}"
            for name, energy, text in database.execute(query):
                yield Block(str(name), partial(_parse, text or "", energy), named_by_file=False)
    except sqlite3.Error as error:
        raise InputError(f"This is not a readable mol-CSPy database ({error}). Copy it again.") from None


def _parse(text: str, energy: float | None) -> Structure:
    structure = shelx.parse(text)
    structure.values.clear()
    structure.note("energy", energy, "mol-CSPy database, crystal.energy", "kJ/mol")
    return structure
