"""Write crystals, with values for each, as CIF and as extended XYZ."""

import io
import json
import re
from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from mfnb.crystals.cells import cell_parameters
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import SYMBOLS, formula
from mfnb.formats.structures.asymmetric import symmetric_cell
from mfnb.formats.structures.cif import CELL_TAGS, DICTIONARY_PREFIX, ID_TAG

Values = Mapping[str, str | float]  # under the structure-prediction dictionary's names, where it has them
ENERGY_NAMES = {
    "energy": "absolute_lattice_energy",
    "relative_energy": "relative_lattice_energy",
    "total_energy": "total_energy",
    "free_energy": "absolute_free_energy",
    "relative_free_energy": "relative_free_energy",
    "error": "energy_uncertainty",
}
ENERGY_UNIT = "kJ/mol"  # the dictionary's
_DICTIONARY_TAGS = {name: name for name in (*ENERGY_NAMES.values(), "rank", "temperature")}
_DICTIONARY_TAGS["level"] = "csp_ranking_stage_description"
_LONGEST_BLOCK_NAME = 70  # CIF allows 75 characters, which leaves room for a number
_HEAVY_HYDROGEN = 1.5  # u
_RESERVED_KEYS = ("id", "lattice", "properties", "pbc", "stress", "virial", "dipole", "magmom")


class Entry(NamedTuple):
    """A crystal to write."""

    name: str
    crystal: Crystal
    values: Values


def cif_file(entries: list[Entry]) -> str:
    """One block for each entry. Their names differ in more than letter case, as CIF requires."""
    taken = set()
    blocks = []
    for entry in entries:
        heading = stem = _heading(entry.name)
        count = 1
        while heading.lower() in taken:
            count += 1
            heading = f"{stem}_{count}"
        taken.add(heading.lower())
        blocks.append(cif_text(entry.name, entry.crystal, entry.values, heading))
    return "\n".join(blocks)


def cif_text(name: str, crystal: Crystal, values: Values | None = None, heading: str = "") -> str:
    """One CIF block with the crystal's space group, its operators and an asymmetric unit of whole molecules."""
    heading = heading or _heading(name)
    group, cell, atoms, fractions, cells = symmetric_cell(crystal)
    lines = [f"data_{heading}"]
    if heading != name:
        lines.append(f"{ID_TAG} '{_json_text(name)}'")
    for key, value in (values or {}).items():
        tag = f"{DICTIONARY_PREFIX}.{_DICTIONARY_TAGS[key]}" if key in _DICTIONARY_TAGS else f"_mfnb_{_key(key)}"
        lines.append(f"{tag} {_cif_value(value)}")

    z = round((crystal.z or 0) * cells)
    if z:
        sum_formula = re.sub(r"(?<=.)(?=[A-Z])", " ", formula(crystal.numbers, crystal.z or 1))
        lines += [f"_chemical_formula_sum '{sum_formula}'", f"_cell_formula_units_Z {z}"]
    lines += [f"_cell_{tag} {value:.10f}" for tag, value in zip(CELL_TAGS, cell_parameters(cell), strict=True)]
    lines += [
        f"_space_group_name_H-M_alt '{group.xhm()}'",
        f"_space_group_name_Hall '{group.hall}'",
        f"_space_group_IT_number {group.number}",
        "loop_",
        "_space_group_symop_operation_xyz",
        *(operator.triplet() for operator in group.operations()),
        "loop_",
        *(f"_atom_site_{tag}" for tag in ("label", "type_symbol", "fract_x", "fract_y", "fract_z")),
    ]
    for count, (atom, place) in enumerate(zip(atoms, fractions, strict=True), 1):
        is_heavy = crystal.numbers[atom] == 1 and crystal.masses is not None and crystal.masses[atom] > _HEAVY_HYDROGEN
        symbol = "D" if is_heavy else SYMBOLS[crystal.numbers[atom]]
        lines.append(f"{symbol}{count} {symbol} {place[0]:.8f} {place[1]:.8f} {place[2]:.8f}")
    return "\n".join(lines) + "\n"


def _heading(name: str) -> str:
    return re.sub(r"[^!-~]", "_", name)[:_LONGEST_BLOCK_NAME] or "_"


def _key(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or "value"


def _json_text(text: str) -> str:
    """The text as a JSON string on one line, with nothing in it that CIF or extended XYZ could take for syntax."""
    escaped = re.sub(r"""[^ -~]|["'\\\[\]{}]""", lambda character: _escape(character[0]), text)
    return f'"{escaped}"'


def _escape(character: str) -> str:
    return f"\\u{ord(character):04x}" if character.isascii() else json.dumps(character).strip('"')


def _cif_value(value: str | float) -> str:
    if isinstance(value, Real):
        return f"{value:.12g}"
    text = re.sub(r"[^ -~]", "_", str(value)).replace("'", "_").replace('"', "_")
    return f"'{text}'"


def extxyz_file(entries: list[Entry]) -> str:
    """One frame for each entry, in the crystal's own cell."""
    from ase.io import write

    frames = []
    for name, crystal, values in entries:
        write(text := io.StringIO(), crystal.to_atoms(), format="extxyz")
        count, comment, atoms = text.getvalue().split("\n", 2)
        keys = {f"{_key(key)}_" if _key(key).lower() in _RESERVED_KEYS else _key(key): values[key] for key in values}
        if not set(ENERGY_NAMES.values()).isdisjoint(values):
            keys["energy_unit"] = ENERGY_UNIT
        pairs = [f"{key}={_extxyz_value(value)}" for key, value in {"id": name, **keys}.items()]
        frames.append(f"{count}\n{comment} {' '.join(pairs)}\n{atoms}")
    return "".join(frames)


def _extxyz_value(value: str | float) -> str:
    """ASE's own writer lets a line break through, and its reader takes 007 for 7."""
    from ase.io.extxyz import key_val_str_to_dict

    if isinstance(value, Real):
        return f"{value:.12g}"
    text = str(value)
    if re.fullmatch(r"[A-Za-z0-9_./+:()-][A-Za-z0-9_./+:() -]*", text) and not text.startswith("_JSON"):
        read_back = key_val_str_to_dict(f'key="{text}"')["key"]
        if isinstance(read_back, str | np.integer) and str(read_back) == text:
            return f'"{text}"' if " " in text else text
    escaped = _json_text(text).replace("\\", "\\\\").replace('"', '\\"')
    return f'"_JSON {escaped}"'
