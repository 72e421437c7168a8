"""Forces and stress in ASE's units and signs, kept only where they are whole and belong to the final geometry."""

import numpy as np
from ase import Atoms, units
from ase.stress import full_3x3_to_voigt_6_stress

HARTREE_PER_BOHR = units.Hartree / units.Bohr  # in eV/Å
HARTREE_PER_CUBIC_BOHR = units.Hartree / units.Bohr**3  # in eV/Å³
KILOBAR = units.GPa / 10  # in eV/Å³
# The antisymmetric part that rounding and grids may leave in a stress: 0.016 GPa, plus 1 % of the largest entry.
ASYMMETRY = 1e-4  # eV/Å³
RELATIVE_ASYMMETRY = 0.01


def whole_forces(forces: np.ndarray | None, atoms: Atoms | None) -> np.ndarray | None:
    """`forces` (atoms, 3) if there is a number for every coordinate of `atoms`, else None."""
    if forces is None or atoms is None:
        return None
    if forces.shape != (len(atoms), 3) or not np.isfinite(forces).all():
        return None
    return forces


def voigt_stress(tensor: np.ndarray | None, atoms: Atoms | None) -> np.ndarray | None:
    """A (3, 3) `tensor` as xx, yy, zz, yz, xz, xy. None unless it is whole and symmetric, and `atoms` are periodic."""
    if tensor is None or atoms is None or not atoms.pbc.all():
        return None
    if tensor.shape != (3, 3) or not np.isfinite(tensor).all():
        return None
    allowed = ASYMMETRY + RELATIVE_ASYMMETRY * np.abs(tensor).max()
    if np.abs(tensor - tensor.T).max() > allowed:
        return None
    return full_3x3_to_voigt_6_stress(tensor)
