"""Atomic charges fitted to an electrostatic potential."""

import numpy as np
from ase import Atoms
from ase.data import vdw_radii
from scipy.spatial.distance import cdist

from scripts.molecules.topology import atom_classes

SHELLS = (1.4, 1.6, 1.8, 2.0)  # in van der Waals radii
POINTS_PER_SPHERE = 150


def surface_points(molecule: Atoms) -> np.ndarray:
    """Points on nested van der Waals surfaces, (points, 3) in Å."""
    index = np.arange(POINTS_PER_SPHERE) + 0.5
    height, azimuth = 1 - 2 * index / POINTS_PER_SPHERE, np.pi * (1 + 5**0.5) * index
    ring = np.sqrt(1 - height**2)
    sphere = np.column_stack([ring * np.cos(azimuth), ring * np.sin(azimuth), height])
    surfaces = []
    for shell in SHELLS:
        radii = shell * vdw_radii[molecule.numbers]
        points = (molecule.positions[:, None] + radii[:, None, None] * sphere).reshape(-1, 3)
        surfaces.append(points[(cdist(points, molecule.positions) > radii - 1e-6).all(axis=1)])
    return np.vstack(surfaces)


def fit_charges(molecule: Atoms, points: np.ndarray, potential: np.ndarray) -> tuple[np.ndarray, float]:
    """Least-squares charges (e) for a potential (e/Å), and the relative RMS error of the fit.

    Equivalent atoms get equal charges, and the molecule is neutral.
    """
    classes = atom_classes(molecule)
    membership = np.eye(classes.max() + 1)[classes]
    design = (1 / cdist(points, molecule.positions)) @ membership
    counts = membership.sum(axis=0)[None]
    system = np.block([[design.T @ design, counts.T], [counts, np.zeros((1, 1))]])
    charges = np.linalg.solve(system, np.append(design.T @ potential, 0.0))[:-1]
    return charges[classes], float(np.linalg.norm(design @ charges - potential) / np.linalg.norm(potential))
