"""Everything about one molecule that the lattice sums need, computed once.

Both 1/r and 1/r^6 are split in Ewald's way. The short-ranged parts and the repulsion are tabulated as cubic splines.
"""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import pdist
from scipy.special import erf, erfc, gammainc, gammaincc

from scripts.forcefield.parameters import COULOMB, exp6_parameters
from scripts.molecules.topology import atom_classes

EWALD_RANGE = 3.6  # both sums stop where their Gaussian has fallen to exp(-EWALD_RANGE^2)
SPLINE_STEP = 0.04  # Å


class Potential(NamedTuple):
    body: np.ndarray  # (atoms, 3) positions about the centroid, Å
    radius: float  # distance of the farthest atom, Å
    charges: np.ndarray  # (atoms,) scaled so that a product of two is in kJ/mol Å
    dispersions: np.ndarray  # (atoms,) square roots of C
    spline_of_pair: np.ndarray  # (atoms, atoms) index into `splines`
    splines: np.ndarray  # (pairs of classes, intervals, 4) coefficients, highest power first
    cutoff: float  # of the real-space sum, Å
    splitting: float  # Ewald's parameter, 1/Å
    self_energy: float  # what the reciprocal sum counts within one molecule, kJ/mol


def build_potential(molecule: Atoms, cutoff: float = 10.0) -> Potential:
    """The potential of a molecule whose initial charges are set. The cutoff (Å) changes the speed, not the energy."""
    splitting = EWALD_RANGE / cutoff
    prefactor, decay, dispersion = exp6_parameters(molecule)
    charges, dispersions = molecule.get_initial_charges() * np.sqrt(COULOMB), np.sqrt(dispersion)

    classes = atom_classes(molecule)
    members = np.unique(classes, return_index=True)[1]
    spline_of_classes = np.zeros((len(members), len(members)), dtype=np.int64)
    distances = SPLINE_STEP * np.arange(int(cutoff / SPLINE_STEP) + 2)
    r = np.maximum(distances, SPLINE_STEP)
    splines = []
    for first, second in zip(*np.triu_indices(len(members)), strict=True):
        i, j = members[first], members[second]
        energies = (
            np.sqrt(prefactor[i] * prefactor[j]) * np.exp(-(decay[i] + decay[j]) / 2 * r)
            - dispersions[i] * dispersions[j] * gammaincc(3, (splitting * r) ** 2) / r**6
            + charges[i] * charges[j] * erfc(splitting * r) / r
        )
        spline = CubicSpline(distances, _with_repulsive_core(energies))
        spline.c[-1] -= spline(cutoff)
        spline_of_classes[first, second] = spline_of_classes[second, first] = len(splines)
        splines.append(spline.c.T)

    body = molecule.positions - molecule.positions.mean(axis=0)
    return Potential(
        body=body,
        radius=float(np.linalg.norm(body, axis=1).max()),
        charges=charges,
        dispersions=dispersions,
        spline_of_pair=np.ascontiguousarray(spline_of_classes[np.ix_(classes, classes)]),
        splines=np.ascontiguousarray(splines),
        cutoff=float(cutoff),
        splitting=splitting,
        self_energy=_self_energy(body, charges, dispersions, splitting),
    )


def _with_repulsive_core(energies: np.ndarray) -> np.ndarray:
    """Continue the wall in a straight line from its steepest point, inside which exp-6 would turn over and collapse."""
    slopes = np.diff(energies)
    steepest = slopes.argmin()
    core = energies[steepest] + slopes[steepest] * np.arange(-steepest, 0)
    return np.concatenate([core, energies[steepest:]])


def _self_energy(body: np.ndarray, charges: np.ndarray, dispersions: np.ndarray, splitting: float) -> float:
    i, j = np.triu_indices(len(body), 1)
    r = pdist(body)
    coulomb = charges[i] * charges[j] @ (erf(splitting * r) / r) + charges @ charges * splitting / np.sqrt(np.pi)
    dispersion = dispersions[i] * dispersions[j] @ (gammainc(3, (splitting * r) ** 2) / r**6)
    return float(coulomb - dispersion - dispersions @ dispersions * splitting**6 / 12)
