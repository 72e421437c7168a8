"""How much a level's energies move under stricter settings."""

import numpy as np

from scripts.examples import Example
from scripts.levels.lattice_energies import Method, energy_per_molecule
from scripts.shelx import read_blocks
from scripts.table import read_table


def report_convergence(example: Example, level: str, stricter: Method, indices: range) -> None:
    """Print the change for some rows of the table."""
    molecule, blocks, rows = example.molecule(), read_blocks(example.structures_file), read_table(example)
    gas_phase = energy_per_molecule(stricter, molecule, molecule)
    changes = []
    for index in indices:
        energy = energy_per_molecule(stricter, blocks[index].atoms(), molecule) - gas_phase
        changes.append(energy - float(rows[index][level]))
        print(f"{blocks[index].id}: {rows[index][level]} -> {energy:.3f} kJ/mol", flush=True)
    print(
        f"{stricter}: mean change {np.mean(changes):.2f}, standard deviation {np.std(changes, ddof=1):.2f}, "
        f"furthest from the mean {np.abs(changes - np.mean(changes)).max():.2f} kJ/mol"
    )
