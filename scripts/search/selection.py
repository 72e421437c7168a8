"""From all converged starts to the distinct, stable minima."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from ase import Atoms

from scripts.forcefield.minimise import lowest_curvature
from scripts.forcefield.packing import molecules_in_cell
from scripts.forcefield.potential import Potential
from scripts.search.fingerprint import Fingerprinter
from scripts.search.sampling import Minimum

SAME_DISTANCE = 0.05  # Å, root mean square over the fingerprint
SAME_ENERGY = 0.5  # kJ/mol; crystals further apart than this are not compared
LOWEST_CURVATURE = 0.01  # kJ/mol/Å^2


@dataclass
class Basin:
    """The starts that ended in one crystal."""

    fingerprint: np.ndarray
    members: list[Minimum]

    @property
    def representative(self) -> Minimum:
        """The member with the smallest cell, among those that reach the bottom."""
        bottom = [member for member in self.members if member.energy < self.members[0].energy + 0.005]
        return min(bottom, key=lambda member: molecules_in_cell(member.packing))


def distinct_basins(molecule: Atoms, minima: list[Minimum], window: float) -> list[Basin]:
    """Group the minima within a window (kJ/mol) of the lowest by structure, in order of energy."""
    fingerprint_of = Fingerprinter(molecule)
    minima = sorted(minima, key=lambda minimum: minimum.energy)
    basins: list[Basin] = []
    for minimum in minima:
        if minimum.energy > minima[0].energy + window:
            break
        fingerprint = fingerprint_of(minimum.packing)
        for basin in _close_in_energy(basins, minimum.energy):
            if np.sqrt(np.mean((basin.fingerprint - fingerprint) ** 2)) < SAME_DISTANCE:
                basin.members.append(minimum)
                break
        else:
            basins.append(Basin(fingerprint, [minimum]))
    return basins


def is_stable(potential: Potential, basin: Basin) -> bool:
    """False for a saddle point that only its space group holds in place."""
    return lowest_curvature(potential, basin.representative.packing) > LOWEST_CURVATURE


def _close_in_energy(basins: list[Basin], energy: float) -> Iterator[Basin]:
    for basin in reversed(basins):
        if energy - basin.members[0].energy > SAME_ENERGY:
            return
        yield basin
