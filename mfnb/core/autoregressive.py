"""The autoregressive Gaussian process: equations 3 to 7 of Egorova et al., extended to non-nested data.

A level's prior is slope x (posterior of the level below) + intercept + its own process. Where the level below is
known, this is the published recursion. Where it is not, its uncertainty joins this level's covariance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from mfnb import limits
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.conjugate import Regression, regress
from mfnb.core.designs import sample_rows
from mfnb.core.hyperparameters import Hyperparameters, Recipe, Training
from mfnb.core.kernels import Kernel
from mfnb.core.threads import blocks, serial_blas, thread_map

_TUNING_VALUES = 500  # hyperparameters gain little from more
_MASKING_VALUES = 150  # among more values, no single one moves the hyperparameters much
_SUSPICION = 0.5  # of the outlier threshold
_DOUBT = 4  # a suspect value's variance, in squares of its residual
_BLOCK = 1024


class Observations(NamedTuple):
    """Values at distinct `rows` of a pool of `size` crystals, with standard errors (0 where exact)."""

    size: int
    rows: Ints
    values: Floats
    errors: Floats

    def subset(self, kept: Ints | Bools) -> Observations:
        """The values at these places."""
        return Observations(self.size, self.rows[kept], self.values[kept], self.errors[kept])

    def exact(self) -> Floats:
        """(size,) the values that have no error bar, NaN elsewhere."""
        known = np.full(self.size, np.nan)
        known[self.rows] = np.where(self.errors == 0, self.values, np.nan)
        return known


class Known:
    """A level whose value is known exactly for every crystal."""

    dof = np.inf

    def __init__(self, values: Floats) -> None:
        self.known = self.mean = values
        self.variance = np.zeros(len(values))

    def covariance(self, a: Ints, b: Ints) -> Floats:
        """Zeros (len(a), len(b))."""
        return np.zeros((len(a), len(b)))

    def deviations(self, rows: Ints, count: int, rng: np.random.Generator) -> Floats:
        """Zeros (len(rows), count)."""
        return np.zeros((len(rows), count), np.float32)


@dataclass(frozen=True, eq=False)
class Level:
    """The posterior of one level over the whole pool. Make one with `fit_level`.

    Inside, values are (value - centre) / scale, and covariances are in units of sigma² as well.
    """

    below: Level | Known | None
    known: Floats  # (crystals,) exact values, NaN elsewhere
    centre: float
    scale: float
    trend: Floats  # (crystals, 1 or 2)
    kernel: Kernel
    carried: float  # the share of the level below's covariance that enters this one's
    training: Training
    noise: Floats  # (n,) variance of each training value, from its error bar or because it is suspect
    fit: Regression
    found: dict[str, Floats]  # what the fit had to search for

    @property
    def suspect(self) -> Bools:
        """(n,) whether the other training values contradict each one."""
        return self.found["doubt"] > 0

    def saved(self) -> dict[str, Floats]:
        """The arrays that took long to find; see `fit_level`."""
        return self.found | {"mean": self.mean, "variance": self.variance}

    @property
    def dof(self) -> float:
        """The degrees of freedom of the Student t predictions."""
        return self.fit.dof

    @property
    def slope(self) -> float:
        """The posterior mean of the slope on the level below."""
        return float(self.fit.coefficients[1]) if self.below else 0.0

    @property
    def unit_variance(self) -> float:
        """What turns inner covariances into those of the values."""
        return self.fit.variance * self.scale**2

    @property
    def mean(self) -> Floats:
        """(crystals,) equation 6."""
        return self._moments[0]

    @property
    def variance(self) -> Floats:
        """(crystals,) equation 7."""
        return self._moments[1]

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        rows = np.flatnonzero(np.isnan(self.known))
        mean, variance = self.known.copy(), np.zeros(len(self.known))

        def fill(block: slice) -> None:
            mean[rows[block]], variance[rows[block]] = self.moments(rows[block])

        thread_map(fill, blocks(len(rows), _BLOCK), "Predicting")
        return mean, variance

    @serial_blas()
    def moments(self, rows: Ints) -> tuple[Floats, Floats]:
        """Mean and variance at rows whose exact value is not known."""
        white, trend = self._whitened(rows)
        mean = self.trend[rows] @ self.fit.coefficients + white @ self.fit.white_residuals
        variance = self.kernel.diagonal(rows) - np.einsum("ij,ij->i", white, white)
        variance += np.einsum("ij,ij->i", trend @ self.fit.coefficient_covariance, trend)
        if self.below:
            variance += self.carried * self.below.variance[rows]
        return self.centre + self.scale * mean, self.unit_variance * np.maximum(variance, 1e-14)

    def parts(self) -> Floats:
        """(crystals, terms) what each term of the kernel adds to the mean."""
        rows, weights = np.arange(len(self.known)), self.scale * self.fit.weights

        def part(block: slice) -> Floats:
            return self.kernel.products(rows[block], self.training.rows, weights)

        return np.concatenate(thread_map(part, blocks(len(rows), _BLOCK), "Predicting"))

    def left_out(self) -> tuple[Floats, Floats]:
        """Mean and variance at each training row given the other values, with the hyperparameters held."""
        residuals, variances = self.fit.leave_one_out()
        mean = self.centre + self.scale * (self.training.values - residuals)
        return mean, self.unit_variance * np.maximum(variances - self.noise, 1e-14)

    def covariance(self, a: Ints, b: Ints) -> Floats:
        """Posterior covariance (len(a), len(b))."""
        white_a, trend_a = self._whitened(a)
        white_b, trend_b = (white_a, trend_a) if a is b else self._whitened(b)
        covariance = self._prior(a, b)
        covariance -= white_a @ white_b.T
        covariance += trend_a @ self.fit.coefficient_covariance @ trend_b.T
        covariance *= self.unit_variance * np.isnan(self.known[a])[:, None]
        covariance *= np.isnan(self.known[b])
        return covariance

    def _prior(self, a: Ints, b: Ints) -> Floats:
        matrix = self.kernel.matrix(a, b)
        if self.below and np.isnan(self.below.known[a]).any() and np.isnan(self.below.known[b]).any():
            matrix += self.carried * self.below.covariance(a, b)
        return matrix

    def _whitened(self, rows: Ints) -> tuple[Floats, Floats]:
        """The rows' whitened covariance with the training values, and what those leave of their trend."""
        white = self._prior(rows, self.training.rows) @ self.fit.whitener.T
        return white, self.trend[rows] - white @ self.fit.white_trend

    @serial_blas()
    def deviations(self, rows: Ints, count: int, rng: np.random.Generator) -> Floats:
        """Joint posterior draws less the mean, (len(rows), count), through every level.

        Each is a prior draw, with its own trend and sigma², corrected where it misses the data (Matheron's rule).
        """
        fit, unknown = self.fit, np.isnan(self.known[rows])
        result = np.zeros((len(rows), count), np.float32)
        if not unknown.any():
            return result
        needed, places = np.unique(np.concatenate([self.training.rows, rows[unknown]]), return_inverse=True)
        trained, wanted = np.split(places, [len(self.training.rows)])
        sigmas = np.sqrt(fit.q / rng.chisquare(fit.dof, count))
        shifts = np.linalg.cholesky(fit.coefficient_covariance) @ rng.standard_normal((self.trend.shape[1], count))
        shifts *= sigmas
        paths = self.kernel.draws(needed, count, rng)
        paths *= sigmas.astype(np.float32)
        if self.below and np.isnan(self.below.known[needed]).any():
            slopes = (self.slope + shifts[1]) / self.scale
            paths += self.below.deviations(needed, count, rng) * slopes.astype(np.float32)
        errors = np.sqrt(self.noise)[:, None] * sigmas * rng.standard_normal((len(trained), count))
        misses = fit.whitener.T @ (fit.whitener @ (paths[trained] + errors + self.training.trend @ shifts))
        targets = np.flatnonzero(unknown)

        def correct(block: slice) -> None:
            at = needed[wanted[block]]
            correction = self.trend[at] @ shifts - self._prior(at, self.training.rows) @ misses
            result[targets[block]] = self.scale * (paths[wanted[block]] + correction)

        thread_map(correct, blocks(len(wanted), _BLOCK), "Drawing from the model")
        return result


@serial_blas()
def fit_level(
    recipe: Recipe, data: Observations, below: Level | Known | None = None, saved: dict[str, Floats] | None = None
) -> Level:
    """Condition one level on its values. Without any, it is the prior that planning starts from.

    Given what `Level.saved` held for the same inputs, nothing is optimised or predicted again.
    """
    known, data = data.exact(), data.subset(sample_rows(len(data.rows), limits.TRAINING_VALUES))
    centre, scale, trend = _standardised(recipe, data, below)
    rows, count = data.rows, len(data.rows)
    values, error_variance = (data.values - centre) / scale, (data.errors / scale) ** 2
    inherited = below.covariance(rows, rows) / scale**2 if below and np.isnan(below.known[rows]).any() else None
    space = Hyperparameters(recipe, np.clip(trend[:, 1], -2.5, 2.5) if below else None)

    def condition(doubt: Floats, assumed: Floats, logs: Floats | None, tune: bool = True) -> Level:
        """`doubt` (n,) is extra variance. `assumed` holds sigma² and the squared slope, which weigh what does not
        scale with sigma². The search for hyperparameters starts from `logs`."""
        noise, share = (error_variance + doubt) / assumed[0], assumed[1] / assumed[0]
        extra = np.diag(noise) if inherited is None else np.diag(noise) + share * inherited
        training = Training(rows, values, trend[rows], extra)
        if logs is None or tune:
            logs = space.mode(training.subset(sample_rows(count, _TUNING_VALUES)), logs)
        kernel = space.kernel(logs)
        correlation = kernel.matrix(rows, rows) + extra
        correlation.flat[:: count + 1] *= 1 + 1e-11
        fit = regress(correlation, training.trend, values, space.prior(logs, training.trend))
        carried = (_scales(fit)[1] / fit.variance if inherited is None else share) / scale**2
        found = {"logs": logs, "doubt": doubt, "assumed": assumed}
        return Level(below, known, centre, scale, trend, kernel, carried, training, noise, fit, found)

    if saved:
        level = condition(saved["doubt"], saved["assumed"], saved["logs"], tune=False)
        level.__dict__["_moments"] = saved["mean"], saved["variance"]
        return level
    level = condition(np.zeros(count), np.ones(2), None)
    for _ in range(2 if inherited is not None or error_variance.any() else 0):
        level = condition(level.found["doubt"], _scales(level.fit), level.found["logs"])
    while count >= 6 and recipe.outlier_threshold < np.inf and level.suspect.sum() < count / 10:
        threshold = -stdtrit(level.dof - 1, ndtr(-recipe.outlier_threshold))  # as rare as that many normal sd
        surprise = level.fit.surprise() * ~level.suspect
        worst = surprise.max()
        # One wrong value among few bends the hyperparameters until it looks plausible, so it is tried without them.
        if worst < (_SUSPICION * recipe.outlier_threshold if count < _MASKING_VALUES else threshold):
            break
        accused = surprise >= min(max(threshold, 0.8 * worst), worst)
        doubt = level.found["doubt"] + accused * _DOUBT * level.fit.leave_one_out()[0] ** 2
        trial = condition(doubt, _scales(level.fit), None)
        if max(worst, trial.fit.surprise(trial.noise * accused)[accused].max()) < threshold:
            break
        level = trial
    return level


def _scales(fit: Regression) -> Floats:
    """The posterior means of sigma² and of the squared slope."""
    squares = fit.coefficients**2 + fit.variance * fit.coefficient_covariance.diagonal()
    return np.array([fit.variance, squares[1] if len(squares) > 1 else 1.0])


def _standardised(recipe: Recipe, data: Observations, below: Level | Known | None) -> tuple[float, float, Floats]:
    """The values' centre and scale, and the trend (crystals, 1 or 2) of ones and the level below."""
    ones = np.ones((data.size, 1))
    if not recipe.standardise:
        return 0.0, 1.0, np.column_stack([ones, below.mean]) if below else ones
    centre = float(np.median(data.values)) if len(data.rows) else 0.0
    scale = (typical_spread(below) if below else 0.0) or (float(data.values.std()) if len(data.rows) else 0.0)
    scale = scale or abs(centre) or 1.0
    if not below:
        return centre, scale, ones
    origin = float(np.median(below.mean))
    return centre if len(data.rows) else origin, scale, np.column_stack([ones, (below.mean - origin) / scale])


def typical_spread(level: Level | Known) -> float:
    """The standard deviation of a level over the pool, unmoved by a few absurd values."""
    trimmed = np.clip(level.mean, *np.quantile(level.mean, [0.01, 0.99]))
    return float(np.sqrt((trimmed - trimmed[0]).var() + level.variance.mean()))
