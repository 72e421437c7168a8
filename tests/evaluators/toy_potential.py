"""A quick force field for small molecules: Morse bonds, soft repulsion and dispersion, all smooth at the cutoff."""

import numpy as np
from ase.calculators.calculator import Calculator
from ase.data import covalent_radii
from ase.stress import full_3x3_to_voigt_6_stress

from mfnb.core.neighbours import neighbour_list

CUTOFF = 6.0


def pair_energy(distance, first, second):
    """Hydrogen bonds to other elements, and any two atoms attract each other faintly from afar."""
    bond = np.exp(-(((distance - covalent_radii[first] - covalent_radii[second]) / 0.3) ** 2))
    contact = np.exp(-1.4 * (distance - 0.6 * (np.cbrt(first) + np.cbrt(second)) - 1.0))
    energy = 0.01 * (contact**2 - 2 * contact) - 4.0 * bond * ((first == 1) != (second == 1))
    return energy * (1 - (distance / CUTOFF) ** 6) ** 3


class Toy(Calculator):
    implemented_properties = ("energy", "free_energy", "forces", "stress")

    def __init__(self, roughness=0.0):
        super().__init__()
        self.roughness = roughness
        self.calls = 0

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms, properties, system_changes)
        self.calls += 1
        cell = np.array(atoms.cell) if atoms.pbc.all() else 50 * np.eye(3)
        starts, heads, vectors = neighbour_list(cell, atoms.positions.copy(), np.arange(len(atoms)), CUTOFF)
        tails = np.repeat(np.arange(len(atoms)), np.diff(starts))
        distances = np.linalg.norm(vectors, axis=1)
        energies = pair_energy(distances + 1e-20j, atoms.numbers[tails], atoms.numbers[heads])
        pulls = vectors * (energies.imag / 1e-20 / distances)[:, None]
        forces = np.zeros((len(atoms), 3))
        np.add.at(forces, tails, pulls)
        energy = energies.real.sum() / 2 + self.roughness * np.random.default_rng(self.calls).normal()
        forces += self.roughness * np.random.default_rng(self.calls).normal(size=forces.shape)
        stress = full_3x3_to_voigt_6_stress(vectors.T @ pulls / 2 / abs(np.linalg.det(cell)))
        self.results = {"energy": energy, "free_energy": energy, "forces": forces, "stress": stress}
