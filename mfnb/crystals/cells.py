"""Unit cells as (3, 3) arrays whose rows are the cell vectors in Å."""

import math

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.errors import InputError


def cell_from_parameters(a: float, b: float, c: float, alpha: float, beta: float, gamma: float) -> Floats:
    """The cell with a along x and b in the xy plane, from lengths in Å and angles in degrees."""
    if not all(0 < length < 1e5 for length in (a, b, c)) or not all(0 < x < 180 for x in (alpha, beta, gamma)):
        raise InputError("The cell needs positive lengths in Å and angles between 0 and 180°. Correct the cell.")
    cos_a, cos_b, cos_g = (0.0 if x == 90 else math.cos(math.radians(x)) for x in (alpha, beta, gamma))
    sin_g = math.sin(math.radians(gamma))
    y = (cos_a - cos_b * cos_g) / max(sin_g, 1e-300)
    if cos_b * cos_b + y * y >= 1:
        raise InputError(f"No cell has the angles {alpha:g}, {beta:g} and {gamma:g}°. Correct the cell.")
    z = math.sqrt(1 - cos_b * cos_b - y * y)
    return np.array([[a, 0, 0], [b * cos_g, b * sin_g, 0], [c * cos_b, c * y, c * z]])


def cell_parameters(cell: Floats) -> tuple[float, ...]:
    """a, b, c in Å, then alpha, beta, gamma in degrees."""
    lengths = np.linalg.norm(cell, axis=1)
    cosines = (cell @ cell.T / np.outer(lengths, lengths))[[1, 0, 0], [2, 2, 1]]
    return (*lengths.tolist(), *np.degrees(np.arccos(cosines)).tolist())


def volume(cell: Floats) -> float:
    """The cell's volume in Å³."""
    (a, b, c), (d, e, f), (g, h, i) = cell.tolist()
    return float(abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)))
