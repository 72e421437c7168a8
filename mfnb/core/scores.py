"""Scores of Student t predictions against known values. Each prediction is a mean, an sd and degrees of freedom."""

import numpy as np
from scipy import special

from mfnb.core.arrays import Floats

_NORMAL = 1e7  # a t distribution with this many degrees of freedom is normal


def t_scale(sd: Floats, dof: float) -> Floats:
    """The scale of the t distribution that has this standard deviation."""
    return np.asarray(sd * np.sqrt(1 - 2 / dof))


def half_width(sd: Floats, dof: float, level: float = 0.95) -> Floats:
    """Half the width of the central interval that holds `level` of the probability."""
    return np.asarray(t_scale(sd, dof) * special.stdtrit(min(dof, _NORMAL), 0.5 + level / 2))


def chance_below(gap: Floats, sd: Floats, dof: float) -> Floats:
    """The probability that a value lies less than `gap` above its mean."""
    return np.asarray(special.stdtr(min(dof, _NORMAL), gap / np.maximum(t_scale(sd, dof), 1e-100)))


def crps(errors: Floats, sd: Floats, dof: float) -> Floats:
    """The continuous ranked probability score of each prediction, in closed form. It is |error| where sd is 0."""
    dof, scale = min(dof, _NORMAL), t_scale(sd, dof)
    z = errors / np.where(scale > 0, scale, 1)
    beta = special.betaln(0.5, dof / 2)
    density = np.exp(-beta - (dof + 1) / 2 * np.log1p(z**2 / dof)) / np.sqrt(dof)
    spread = 2 * np.sqrt(dof) / (dof - 1) * np.exp(special.betaln(0.5, dof - 0.5) - 2 * beta)
    score = z * (2 * special.stdtr(dof, z) - 1) + 2 * density * (dof + z**2) / (dof - 1) - spread
    return np.where(scale > 0, scale * score, np.abs(errors))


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
