"""The lattice energy as a function of strain, translation and rotation, with its analytic gradient."""

from typing import NamedTuple

import numpy as np

from mfnb.core.jit import compiled
from scripts.forcefield.packing import Packing, strain_basis, volume_per_molecule
from scripts.forcefield.potential import Potential
from scripts.forcefield.real_sum import real_sum
from scripts.forcefield.reciprocal_sum import reciprocal_sum


class Chart(NamedTuple):
    """Coordinates around a packing: the strains, then a translation and a Gibbs vector for each molecule.

    All are scaled to about the distance (Å) by which they move an atom against its neighbours.
    """

    origin: Packing
    strains: np.ndarray  # (strains, 3, 3) per unit coordinate
    gibbs_scale: float  # length of the Gibbs vector, tan(angle / 2), per unit coordinate
    size: int  # number of coordinates


def chart_around(potential: Potential, packing: Packing) -> Chart:
    strains = strain_basis(packing) / volume_per_molecule(packing) ** (1 / 3)
    gyration_radius = float(np.sqrt((potential.body**2).sum(axis=1).mean()))
    return Chart(packing, strains, 0.5 / gyration_radius, len(strains) + 6 * len(packing.centres))


def lattice_energy(potential: Potential, packing: Packing) -> float:
    """In kJ/mol per molecule."""
    chart = chart_around(potential, packing)
    return enthalpy(potential, chart, np.zeros(chart.size), 0.0)[0] / len(packing.centres)


@compiled
def enthalpy(potential: Potential, chart: Chart, point: np.ndarray, pressure: float) -> tuple[float, np.ndarray]:
    """E + pV of the asymmetric unit (kJ/mol) and its gradient. The pressure is in kJ/mol/Å^3."""
    packing = packing_at(chart, point)
    molecules, strains = len(packing.centres), len(chart.strains)
    arms = np.empty((molecules, len(potential.body), 3))
    for m in range(molecules):
        arms[m] = potential.body @ packing.orientations[m]
    gradients = np.zeros_like(arms)
    work = pressure * abs(np.linalg.det(packing.cell)) / len(packing.rotations)
    virial = work * np.eye(3)
    value = work - molecules * potential.self_energy
    value += real_sum(potential, packing, arms, gradients, virial)
    value += reciprocal_sum(potential, packing, arms, gradients, virial)

    gradient = np.empty(chart.size)
    deformation = _deformation(chart, point)
    undo = np.linalg.inv(deformation)
    for s in range(strains):
        gradient[s] = np.sum(undo @ chart.strains[s] * virial)
    for m in range(molecules):
        start = strains + 6 * m
        gibbs = chart.gibbs_scale * point[start + 3 : start + 6]
        moment = arms[m].T @ gradients[m]
        twist = np.array([moment[1, 2] - moment[2, 1], moment[2, 0] - moment[0, 2], moment[0, 1] - moment[1, 0]])
        by_shift = deformation @ gradients[m].sum(axis=0)
        by_gibbs = 2 / (1 + gibbs @ gibbs) * (twist + _cross_matrix(gibbs) @ twist)
        for x in range(3):
            gradient[start + x], gradient[start + 3 + x] = by_shift[x], chart.gibbs_scale * by_gibbs[x]
    return value, gradient


@compiled
def packing_at(chart: Chart, point: np.ndarray) -> Packing:
    origin, deformation = chart.origin, _deformation(chart, point)
    centres, orientations = origin.centres.copy(), np.empty_like(origin.orientations)
    for m in range(len(centres)):
        start = len(chart.strains) + 6 * m
        centres[m] += point[start : start + 3]
        gibbs = chart.gibbs_scale * point[start + 3 : start + 6]
        cross = _cross_matrix(gibbs)
        orientations[m] = origin.orientations[m] @ (np.eye(3) + 2 / (1 + gibbs @ gibbs) * (cross + cross @ cross))
    return Packing(
        origin.cell @ deformation, centres @ deformation, orientations, origin.rotations, origin.translations
    )


@compiled
def _deformation(chart: Chart, point: np.ndarray) -> np.ndarray:
    deformation = np.eye(3)
    for s in range(len(chart.strains)):
        deformation += point[s] * chart.strains[s]
    return deformation


@compiled
def _cross_matrix(vector: np.ndarray) -> np.ndarray:
    """The matrix M with `row @ M = vector x row`."""
    x, y, z = vector[0], vector[1], vector[2]
    return np.array(((0.0, z, -y), (-z, 0.0, x), (y, -x, 0.0)))
