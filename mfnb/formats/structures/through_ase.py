"""Extended XYZ, ASE databases and the other formats that ASE reads correctly."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Block, Structure
from mfnb.units import stated_unit

if TYPE_CHECKING:
    from ase import Atoms

_NAME_KEYS = ("id", "name", "struct_id", "structure_id", "label")
_UNIT_KEYS = ("energy_unit", "energy_units")
_RESULTS = ("energy", "forces", "stress")


def read_xyz_blocks(text: str) -> Iterator[Block]:
    """One block per frame, so that a broken frame leaves the others readable."""
    lines = text.splitlines()
    start = 0
    while start < len(lines):
        if not lines[start].strip():
            start += 1
            continue
        if not lines[start].strip().isdecimal():
            raise InputError(f"Line {start + 1} should hold a frame's number of atoms. Correct the frame before it.")
        end = start + 2 + int(lines[start])
        yield from _blocks(partial(_read_frame, lines[start:end]))
        start = end


def _read_frame(lines: list[str]) -> list[Atoms]:
    from ase.io import read

    atoms: Any = read(io.StringIO("\n".join(lines) + "\n"), format="extxyz")
    for key, value in atoms.info.items():
        if key.lower() in _NAME_KEYS and not isinstance(value, str):  # ASE takes 007 and 1e5 for numbers
            typed = re.search(rf"""(?<!\S){key}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", lines[1])
            atoms.info[key] = typed[typed.lastindex or 0] if typed else value
    return [atoms]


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
    computed = getattr(atoms.calc, "results", {})
    structure.results = _quip_results(atoms) | {key: computed[key] for key in _RESULTS if key in computed}
    values = {key: value for key, value in atoms.info.items() if isinstance(value, str | Real)}
    if "energy" in computed:
        values["energy"] = computed["energy"]
    shared_unit = next((str(value) for key, value in values.items() if key.lower() in _UNIT_KEYS), "")
    for key, value in values.items():
        is_energy = isinstance(value, Real) and re.search("energy|enthalpy|^e(?![a-z])", key, re.IGNORECASE)
        unit = str(stated_unit(key) or shared_unit) if is_energy else ""
        structure.note(key, value, f"key {key}", unit)
    return structure


def _quip_results(atoms: Atoms) -> dict[str, Any]:
    """Forces and stress under the names that QUIP gives them, which ASE leaves among the other keys."""
    from ase.stress import full_3x3_to_voigt_6_stress

    results = {}
    if "force" in atoms.arrays:
        results["forces"] = atoms.arrays["force"]
    if getattr(atoms.info.get("virial"), "shape", ()) == (3, 3) and atoms.cell.volume:
        results["stress"] = full_3x3_to_voigt_6_stress(-atoms.info["virial"] / atoms.cell.volume)
    return results
