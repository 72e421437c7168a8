"""Loose crystals of a few ions and molecules."""

from ase import Atoms
from ase.build import molecule


def _like(template, symbols, scale):
    return Atoms(symbols, molecule(template).positions * scale)


def part(name):
    """An ion by its formula, or a molecule by its name in ASE."""
    ions = {
        "N2H6": _like("C2H6", "N2H6", scale=0.95),
        "NH4": _like("CH4", "NH4", scale=0.95),
        "SO4": _like("CH4", "SO4", scale=1.35),
        "BF4": _like("CH4", "BF4", scale=1.28),
        "Cl": Atoms("Cl"),
    }
    return ions[name] if name in ions else molecule(name)


def salt(*names, spacing=6.0):
    """The parts in a row, `spacing` Å apart."""
    atoms = Atoms(cell=[spacing * len(names), spacing, spacing], pbc=True)
    for place, name in enumerate(names):
        own = part(name)
        own.translate([spacing * place, 0, 0])
        atoms += own
    return atoms
