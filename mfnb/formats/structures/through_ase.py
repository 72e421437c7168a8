"""Extended XYZ, ASE databases and the other formats that ASE reads correctly."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Block, Structure

if TYPE_CHECKING:
    from ase import Atoms

_NAME_KEYS = ("id", "name", "struct_id", "structure_id", "label")


def read_xyz_blocks(text: str) -> Iterator[Block]:
    """One block per frame, so that a broken frame leaves the others readable."""
    from ase.io import read

    lines, start = text.splitlines(), 0
    while start < len(lines):
        if not lines[start].strip():
            start += 1
            continue
        if not lines[start].strip().isdecimal():
            raise InputError(f"Line {start + 1} should hold a frame's number of atoms. Correct the frame before it.")
        end = start + 2 + int(lines[start])
        frame = io.StringIO("\n".join(lines[start:end]) + "\n")
        yield from _blocks(partial(read, frame, ":", format="extxyz"))
        start = end


def read_blocks(path: Path) -> Iterator[Block]:
    """Every structure in a file whose format ASE recognises."""
    from ase.io import read

    return _blocks(partial(read, path, ":", do_not_split_by_at_sign=True))


def read_database_blocks(path: Path) -> Iterator[Block]:
    """Every row of an ASE database, with its key-value pairs."""
    from ase.db import connect

    def rows() -> list[Atoms]:
        found = []
        for row in connect(path, type="json" if path.suffix == ".json" else "db").select():
            found.append(row.toatoms())
            found[-1].info = {"label": row.id} | row.key_value_pairs
        return found

    return _blocks(rows)


def _blocks(read: Callable[[], Atoms | list[Atoms]]) -> Iterator[Block]:
    try:
        frames = list(read())
    except Exception as error:  # ASE's readers fail in every way
        yield Block("", partial(_refuse, f"{type(error).__name__}: {error}"))
        return
    for atoms in frames:
        keys = {key.lower(): key for key in atoms.info}
        name = next((str(atoms.info.pop(keys[key])) for key in _NAME_KEYS if key in keys), "")
        yield Block(name, partial(_structure, atoms), named_by_file=not name)


def _refuse(cause: str) -> Structure:
    raise InputError(f"ASE cannot read it ({cause[:200]}). Save it as CIF, .res or extended XYZ.")


def _structure(atoms: Atoms) -> Structure:
    structure = Structure(atoms.cell.array, atoms.positions, atoms.numbers, atoms.arrays.get("masses"))
    structure.occupancies = atoms.arrays.get("occupancy")
    for key, value in atoms.info.items():
        if isinstance(value, str | Real):
            structure.note(key, value, f"key {key}")
    if "energy" in getattr(atoms.calc, "results", ()):
        structure.note("energy", atoms.calc.results["energy"], "key energy")
    return structure
