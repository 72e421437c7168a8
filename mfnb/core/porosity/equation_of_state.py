"""The fugacity of a real gas, from the Peng-Robinson equation of state."""

from typing import NamedTuple

import numpy as np


class CriticalPoint(NamedTuple):
    """The constants of a fluid that the equation needs."""

    temperature: float  # K
    pressure: float  # bar
    acentric_factor: float


def fugacity(fluid: CriticalPoint, temperature: float, pressure: float) -> float:
    """The fugacity in bar of the stable phase at `temperature` (K) and `pressure` (bar)."""
    reduced_t, reduced_p = temperature / fluid.temperature, pressure / fluid.pressure
    kappa = 0.37464 + 1.54226 * fluid.acentric_factor - 0.26992 * fluid.acentric_factor**2
    a = 0.45724 * (1 + kappa * (1 - np.sqrt(reduced_t))) ** 2 * reduced_p / reduced_t**2
    b = 0.07780 * reduced_p / reduced_t
    roots = np.roots([1, b - 1, a - 3 * b**2 - 2 * b, b**3 + b**2 - a * b])
    z = roots.real[(roots.imag == 0) & (roots.real > b)]
    root2 = np.sqrt(2)
    attraction = a / (2 * root2 * b) * np.log((z + (1 + root2) * b) / (z + (1 - root2) * b))
    return float(pressure * np.exp(z - 1 - np.log(z - b) - attraction).min())
