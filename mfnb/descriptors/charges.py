"""Rough atomic charges from the bond graph. The model fits corrections to them, so they need only be sensible."""

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.electrostatics import bond_charges
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import COVALENT_RADII


def _table(default: float, values: dict[int, float]) -> Floats:
    table = np.full(len(COVALENT_RADII), default)
    table[list(values)] = list(values.values())
    return table


# Pauling's scale; the default suits metals.
ELECTRONEGATIVITY = _table(
    1.7,
    {1: 2.2, 5: 2.04, 6: 2.55, 7: 3.04, 8: 3.44, 9: 3.98, 14: 1.9, 15: 2.19, 16: 2.58, 17: 3.16, 34: 2.55}
    | {35: 2.96, 53: 2.66},
)
# Typical of atoms in molecules, in Å³. They only shape the prior.
POLARISABILITY = _table(2.5, {1: 0.4, 3: 0.1, 6: 1.3, 7: 1.07, 8: 0.84, 9: 0.45, 11: 0.2, 19: 0.8, 35: 3.5, 53: 5.5})

_HALOGENS = (9, 17, 35, 53)


def rough_charges(crystal: Crystal) -> Floats:
    """(atoms,) in electrons: charge moved along each bond, plus the net charge of ions."""
    moved = bond_charges(*crystal.bonding[:3], crystal.numbers, COVALENT_RADII, ELECTRONEGATIVITY)
    return moved + ionic_charges(crystal)


def ionic_charges(crystal: Crystal) -> Floats:
    """(atoms,) the charges of singly charged ions, spread over the atoms that are likely to carry them.

    A molecule with an odd electron count is an ion: an anion if it is a halide or has an atom with two terminal
    oxygens and no ammonium group, else a cation. If that leaves the cell charged, nothing is taken for an ion.
    """
    numbers, bonding = crystal.numbers, crystal.bonding
    molecule = bonding.molecule
    is_ion = np.bincount(molecule, numbers) % 2 == 1
    if not bonding.is_molecular or not is_ion.any():
        return np.zeros(len(crystal))
    degree = np.diff(bonding.starts)
    source = np.repeat(np.arange(len(crystal)), degree)
    oxo = ((numbers == 8) & (degree == 1))[bonding.atoms]
    acidic = np.bincount(source, oxo, len(crystal)) >= 2
    negative = np.isin(numbers, _HALOGENS) & (degree == 0)
    negative[bonding.atoms[oxo & acidic[source]]] = True
    ammonium = (numbers == 7) & (degree == 4)
    is_anion = is_ion & (np.bincount(molecule, negative) > 0) & (np.bincount(molecule, ammonium) == 0)
    sign = is_ion - 2.0 * is_anion
    if sign.sum():
        return np.zeros(len(crystal))
    share = np.where(is_anion[molecule], negative, ammonium + 1e-3 * (numbers == 7) + 1e-6)
    return np.asarray(sign[molecule] * share / np.bincount(molecule, share)[molecule])
