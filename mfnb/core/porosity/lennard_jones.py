"""The truncated Lennard-Jones potential. Energies are in K and lengths in Å."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.jit import inlined

Single = np.float32


class LennardJones(NamedTuple):
    """The potentials between a gas molecule and each of some sites."""

    epsilon: Floats  # (sites,)
    sigma: Floats  # (sites,)
    cutoff: float
    shifted: bool
    tail_correction: bool

    def coefficients(self, temperature: float) -> Floats:
        """The arguments `c12`, `c6` and `shift` of `pair_energy`, (3, sites), for energies in units of kT."""
        c6 = 4 * self.epsilon * self.sigma**6 / temperature
        c12 = c6 * self.sigma**6
        return np.array([c12, c6, self.shifted * (c12 / self.cutoff**12 - c6 / self.cutoff**6)], np.float32)

    def tail(self) -> float:
        """The energy beyond the cutoff, in K Å³, of one molecule with the sites spread evenly over unit volume."""
        ratio = (self.sigma / self.cutoff) ** 3
        integrals = 16 * np.pi * self.epsilon * self.sigma**3 * (ratio**3 / 9 - ratio / 3)
        return float(integrals.sum()) if self.tail_correction else 0.0

    def distance_at(self, energy: float) -> Floats:
        """The distances (sites,) at which the unshifted potentials reach a positive `energy`."""
        return self.sigma * (2 * np.sqrt(self.epsilon) / (np.sqrt(self.epsilon) + np.sqrt(self.epsilon + energy))) ** (
            1 / 6
        )


@inlined
def pair_energy(x: Single, y: Single, z: Single, c12: Single, c6: Single, shift: Single, cutoff2: Single) -> Single:
    """The energy at separation (x, y, z), in single precision. It is zero for a separation of NaN."""
    r2 = np.float32(1e-4) + x * x + y * y + z * z  # the constant keeps coincident sites finite
    inverse6 = np.float32(1) / (r2 * r2 * r2)
    return inverse6 * (c12 * inverse6 - c6) - shift if r2 < cutoff2 else np.float32(0)
