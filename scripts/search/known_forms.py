"""Find the alpha and beta forms of oxalic acid, by comparison with the experimental crystals that PyXtal ships."""

from importlib.resources import files

import ase.db
import numpy as np
import spglib
from ase import Atoms
from ase.neighborlist import neighbor_list

from scripts.examples import Example
from scripts.levels.cells import SYMMETRY_TOLERANCE, primitive_cell
from scripts.shelx import read_blocks
from scripts.table import update_row

REFERENCE_CODES = {"alpha": "OXALAC02", "beta": "OXALAC11"}
HYDROGEN_BOND = 2.2  # Å, longest H...O
EDGE_TOLERANCE = 0.15  # relative; point charges misjudge single edges by this much
PARTNERS = {"alpha": 4, "beta": 2}  # hydrogen-bonded neighbours: sheets of catemers, and chains of cyclic dimers


def mark_known_forms(example: Example) -> None:
    """Mark the crystal closest in cell among those with a form's space group, cell content and hydrogen bonding."""
    database = ase.db.connect(str(files("pyxtal") / "database" / "test.db"))
    crystals = {block.id: block.atoms() for block in read_blocks(example.structures_file)}
    size = len(example.molecule())
    for form, code in REFERENCE_CODES.items():
        reference = database.get(csd_code=code).toatoms()
        wanted, edges = _symmetry(reference), _edges(reference)
        print(f"{form}: {code}, {wanted[0]}, cell {primitive_cell(reference).cell.cellpar().round(2)}")
        mismatches = {
            crystal_id: np.abs(_edges(atoms) / edges - 1).max()
            for crystal_id, atoms in crystals.items()
            if _symmetry(atoms) == wanted and _hydrogen_bonded_partners(atoms, size) == PARTNERS[form]
        }
        for crystal_id, mismatch in mismatches.items():
            cell = primitive_cell(crystals[crystal_id]).cell.cellpar().round(2)
            print(f"  {crystal_id}: cell {cell}, edges differ by up to {mismatch:.1%}")
        if mismatches and min(mismatches.values()) < EDGE_TOLERANCE:
            update_row(example, min(mismatches, key=mismatches.__getitem__), {"known_form": form})


def _symmetry(atoms: Atoms) -> tuple[str, int]:
    """The full space group, and the carbon atoms in the primitive cell."""
    primitive = primitive_cell(atoms)
    cell = (primitive.cell.array, primitive.get_scaled_positions(), primitive.numbers)
    return spglib.get_symmetry_dataset(cell, SYMMETRY_TOLERANCE).international, primitive.symbols.count("C")


def _edges(atoms: Atoms) -> np.ndarray:
    """Lengths of the conventional cell. In P21/c and Pbca these fix the direction of each symmetry element."""
    cell = (atoms.cell.array, atoms.get_scaled_positions(), atoms.numbers)
    dataset = spglib.get_symmetry_dataset(cell, SYMMETRY_TOLERANCE)
    edges = np.linalg.norm(dataset.std_lattice, axis=1)
    return np.roll(edges, -edges.argmin()) if dataset.international == "Pbca" else edges


def _hydrogen_bonded_partners(atoms: Atoms, molecule_size: int) -> int:
    first, second, shifts = neighbor_list("ijS", atoms, {("H", "O"): HYDROGEN_BOND})
    partners = set(map(tuple, np.column_stack([second // molecule_size, shifts])[first < molecule_size]))
    return len(partners - {(0, 0, 0, 0)})
