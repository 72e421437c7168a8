"""Yardsticks for a model: a straight line, and the noise of a mean over repeats."""

import numpy as np
from scipy import special

from mfnb.core.arrays import Floats


def straight_line(x: Floats, y: Floats, new_x: Floats) -> tuple[Floats, Floats]:
    """The least-squares line at `new_x`, and the half width of its 95 % prediction interval (NaN if unknown).

    With constant x it is the mean of y.
    """
    centred, new = x - x.mean(), new_x - x.mean()
    square = float(centred @ centred) if np.ptp(x) > 0 else np.inf
    slope, dof = centred @ (y - y.mean()) / square, len(x) - 1 - int(square < np.inf)
    residuals = y - y.mean() - slope * centred
    variance = residuals @ residuals / dof if dof > 0 else np.nan
    width = special.stdtrit(max(dof, 1), 0.975) * np.sqrt(variance * (1 + 1 / len(x) + new**2 / square))
    return y.mean() + slope * new, width


def bootstrap_interval(samples: Floats, rng: np.random.Generator) -> Floats:
    """(2, ...) the 95 % bootstrap interval of the mean over the first axis."""
    counts = rng.multinomial(len(samples), np.full(len(samples), 1 / len(samples)), 2000)
    return np.quantile(counts @ samples / len(samples), [0.025, 0.975], axis=0)
