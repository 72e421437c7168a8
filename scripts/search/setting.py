"""From a packing in any primitive cell to a SHELX block in a conventional one."""

import numpy as np
import spglib
from ase import Atoms
from ase.geometry import cell_to_cellpar

from scripts.forcefield.packing import Packing, atom_positions, without_symmetry
from scripts.shelx import Block, symmetry_cards

HALL_NUMBERS = range(1, 531)
# Unique axis b in its three cell choices, hexagonal axes, and the origin on a centre of inversion.
SETTING_CHOICES = ("", "b", "b1", "b2", "b3", "H", "2")


def conventional_block(crystal_id: str, molecule: Atoms, packing: Packing) -> Block:
    """The crystal in the space group of its search, in that group's least oblique setting."""
    skeleton = _skeleton(packing)
    number = spglib.get_symmetry_dataset(skeleton, symprec=1e-4).number
    types = [spglib.get_spacegroup_type(hall) for hall in HALL_NUMBERS]
    halls = [each.hall_number for each in types if each.number == number and each.choice in SETTING_CHOICES]
    settings = [spglib.get_symmetry_dataset(skeleton, symprec=1e-4, hall_number=hall) for hall in halls]
    setting = min(settings, key=lambda each: round(np.linalg.norm(each.std_lattice, axis=1).prod(), 3))

    cell = np.linalg.inv(setting.transformation_matrix).T @ packing.cell
    positions = atom_positions(packing, molecule.positions - molecule.positions.mean(axis=0))[0]
    fractional = positions @ np.linalg.inv(cell) + setting.origin_shift
    fractional -= np.floor(fractional.mean(axis=0))
    operations = spglib.get_symmetry_from_database(setting.hall_number)
    lattice, cards = symmetry_cards(operations["rotations"], operations["translations"])
    return Block(crystal_id, cell_to_cellpar(cell), lattice, cards, molecule.get_chemical_symbols(), fractional)


def packing_of(block: Block, molecule: Atoms) -> Packing:
    """The conventional cell of a block in P1, the rigid molecule laid on each of its copies."""
    atoms = block.atoms()
    copies = atoms.positions.reshape(-1, len(molecule), 3)
    centres = copies.mean(axis=1)
    left, _, right = np.linalg.svd((molecule.positions - molecule.positions.mean(axis=0)).T @ copies)
    return Packing(atoms.cell.array, centres, left @ right, np.eye(3)[None], np.zeros((1, 3)))


def _skeleton(packing: Packing) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An spglib cell with exactly the packing's operations: a shape without symmetry replaces the molecule."""
    shape = np.array([[0.31, 0.17, 0.43], [0.93, -0.21, 0.11], [-0.37, 1.09, 0.29], [0.13, -0.53, 1.27]])
    positions = atom_positions(without_symmetry(packing), shape).reshape(-1, 3)
    return packing.cell, positions @ np.linalg.inv(packing.cell), np.arange(len(positions)) % len(shape)
