"""Lattice energies from any method that gives total energies."""

import time
from typing import Protocol

from ase import Atoms, units

from scripts.examples import Example
from scripts.shelx import Block
from scripts.table import Row, fill_column


class Method(Protocol):
    def energy_per_atom(self, atoms: Atoms) -> float: ...


def energy_per_molecule(method: Method, atoms: Atoms, molecule: Atoms) -> float:
    """Total energy in kJ/mol."""
    return method.energy_per_atom(atoms) * len(molecule) * units.mol / units.kJ


def fill_level(example: Example, level: str, method: Method) -> None:
    molecule = example.molecule()
    gas_phase = energy_per_molecule(method, molecule, molecule)

    def calculate(block: Block) -> Row:
        began = time.process_time()
        energy = energy_per_molecule(method, block.atoms(), molecule) - gas_phase
        return {level: f"{energy:.3f}", f"{level}_seconds": f"{time.process_time() - began:.2f}"}

    fill_column(example, level, calculate)
