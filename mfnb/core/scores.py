"""Yardsticks for a model: a straight line, and the noise of a mean over repeats."""

import numpy as np
from scipy import special

from mfnb.core.arrays import Floats

_ROUNDING = 1e-13  # numbers that differ by less than this share of their size are equal


def straight_line(
    x: Floats, y: Floats, new_x: Floats, counts: Floats | None = None, new_counts: Floats | None = None
) -> tuple[Floats, Floats]:
    """The least-squares line at `new_x`, and the half width of its 95 % prediction interval (NaN if unknown).

    With constant x it is the mean of y. `counts` (len(x), species) and `new_counts` give each species an intercept.
    """
    if counts is None or new_counts is None:
        counts = np.ones((len(x), 1))
        new_counts = np.ones((len(new_x), 1))
    per_species = np.linalg.pinv(counts)
    centred = x - counts @ (per_species @ x)
    new = new_x - new_counts @ (per_species @ x)
    has_slope = np.abs(centred).max(initial=0) > _ROUNDING * np.abs(x).max(initial=0)
    square = float(centred @ centred) if has_slope else np.inf
    residuals = y - counts @ (per_species @ y)
    slope = centred @ residuals / square
    residuals -= slope * centred
    dof = len(x) - np.linalg.matrix_rank(counts) - int(has_slope)
    variance = residuals @ residuals / dof if dof > 0 else np.nan
    leverage = np.sum(new_counts @ (per_species @ per_species.T) * new_counts, axis=1) + new**2 / square
    width = special.stdtrit(max(dof, 1), 0.975) * np.sqrt(variance * (1 + leverage))
    return new_counts @ (per_species @ y) + slope * new, width


def bootstrap_interval(samples: Floats, rng: np.random.Generator) -> Floats:
    """(2, ...) the 95 % bootstrap interval of the mean over the first axis."""
    counts = rng.multinomial(len(samples), np.full(len(samples), 1 / len(samples)), 2000)
    return np.quantile(counts @ samples / len(samples), [0.025, 0.975], axis=0)
