"""Energy units: those that a column's name states, and conversion between them."""

import re
from typing import NamedTuple

from mfnb.core.arrays import Floats
from mfnb.errors import InputError

_EV = 96.48533212331  # kJ/mol, CODATA 2018
_KJ_PER_MOL = {
    "kJ/mol": 1.0,
    "kcal/mol": 4.184,
    "eV": _EV,
    "meV": _EV / 1000,
    "hartree": 2625.4996394799,
    "rydberg": 1312.74981973995,
}
_SPELLINGS = {
    "kJ/mol": r"kj[ ._/]*(?:per[ _])?mol(?:\^?-1|⁻¹)?",
    "kcal/mol": r"kcal[ ._/]*(?:per[ _])?mol(?:\^?-1|⁻¹)?",
    "eV": "ev",
    "meV": "mev",
    "hartree": "hartrees?|ha",
    "rydberg": "rydbergs?|ry",
}
_BASES = {"cell": "(?:unit )?cell", "atom": "atom", "molecule": r"molecule|formula unit|f\.?u\.?"}
_UNIT = "(?:" + "|".join(f"({spelling})" for spelling in _SPELLINGS.values()) + ")"
_BASIS = r"(?:(?: ?/ ?|[ _]per[ _])(?:" + "|".join(f"({spelling})" for spelling in _BASES.values()) + "))?"
_PATTERN = re.compile(rf"(?<![a-z]){_UNIT}{_BASIS}(?![a-z])", re.IGNORECASE)

CHOICES = ("kJ/mol", "kcal/mol", *(f"{unit}/{per}" for unit in ("eV", "hartree", "rydberg") for per in _BASES))


class EnergyUnit(NamedTuple):
    """An energy unit and what it is counted per: "cell", "atom", "molecule" (formula unit), or "" if unsaid."""

    name: str
    per: str

    def __str__(self) -> str:
        implied = not self.per or (self.per == "molecule" and self.name.endswith("/mol"))
        return self.name if implied else f"{self.name}/{self.per}"


def stated_unit(text: str) -> EnergyUnit | None:
    """The energy unit that a text such as "Lattice Energy /kJmol-1" or "PBE (eV/cell)" states, if any."""
    match = _PATTERN.search(text)
    if not match:
        return None
    names = [name for name, part in zip((*_SPELLINGS, *_BASES), match.groups(), strict=True) if part]
    return EnergyUnit(names[0], names[1] if len(names) > 1 else "molecule" if names[0].endswith("/mol") else "")


def _parsed(unit: str, target: str) -> tuple[EnergyUnit, EnergyUnit]:
    given, wanted = stated_unit(unit), stated_unit(target)
    if given is None or not _PATTERN.fullmatch(unit.strip()):
        raise InputError(f"'{unit}' is not an energy unit. Choose from {', '.join(CHOICES)}.")
    if wanted is None:
        raise InputError(
            f"{unit} cannot become the property's unit '{target}'. Give the property a unit such as kJ/mol."
        )
    return given, wanted


def molar_factor(unit: str, target: str) -> float:
    """What turns the energy of one formula unit from `unit` into `target`."""
    given, wanted = _parsed(unit, target)
    if {given.per, wanted.per} - {"", "molecule"}:
        raise InputError(f"A gas-phase reference is per formula unit, so it cannot go from {unit} to {target}.")
    return _KJ_PER_MOL[given.name] / _KJ_PER_MOL[wanted.name]


def convert(values: Floats, unit: str, target: str, z: Floats, atoms: Floats) -> Floats:
    """Energies in `unit` as `target`, for cells of `z` formula units and `atoms` atoms (NaN where unknown)."""
    given, wanted = _parsed(unit, target)
    if not given.per:
        raise InputError(f"'{unit}' does not say per what. Write {unit}/cell, {unit}/atom or {unit}/molecule.")
    converted = values * molar_factor(given.name, wanted.name)
    in_cell: dict[str, Floats | float] = {"cell": 1.0, "atom": atoms, "molecule": z}
    per = wanted.per or "molecule"
    return converted if given.per == per else converted * in_cell[given.per] / in_cell[per]
