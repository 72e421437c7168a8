"""The FIT exp-6 parameters, A exp(-r / rho) - C / r^6, with the values of `fit.pots` in mol-CSPy."""

import numpy as np
from ase import Atoms, units

from scripts.molecules.topology import polar_hydrogens

KJ_PER_MOL_PER_EV = units.mol / units.kJ
COULOMB = units.Hartree * units.Bohr * KJ_PER_MOL_PER_EV  # kJ/mol Å / e^2

# A (eV), rho (Å), C (eV Å^6). Unlike pairs take the geometric means of A and C, and the mean of 1 / rho.
FIT = {
    "C": (3832.147, 0.277778, 25.286950),
    "N": (2638.0285, 0.264550, 14.286225),
    "O": (2384.4659, 0.252525, 11.645288),
    "H": (124.071675, 0.267380, 1.413698),
    "polar H": (52.128552, 0.214592, 0.222834),
}


def exp6_parameters(molecule: Atoms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A (kJ/mol), 1 / rho (1/Å) and C (kJ/mol Å^6) of each atom."""
    types = np.where(polar_hydrogens(molecule), "polar H", molecule.get_chemical_symbols())
    prefactor, rho, dispersion = np.array([FIT[name] for name in types]).T
    return prefactor * KJ_PER_MOL_PER_EV, 1 / rho, dispersion * KJ_PER_MOL_PER_EV
