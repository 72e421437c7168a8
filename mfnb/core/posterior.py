"""The posterior of one level of the autoregressive Gaussian process: equations 6 and 7 of Egorova et al."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.conjugate import Regression
from mfnb.core.hyperparameters import Training
from mfnb.core.kernels import Kernel
from mfnb.core.threads import blocks, serial_blas, thread_map

_BLOCK = 1024  # crystals predicted at once: their covariance with the training values stays in the cache
_LEAST_VARIANCE = 1e-14  # in units of sigma²; anything less is rounding error


class Below(Protocol):
    """What a level needs to know of the level below it."""

    @property
    def known(self) -> Floats:
        """(crystals,) exact values, NaN elsewhere."""

    @property
    def mean(self) -> Floats:
        """(crystals,) the expected values."""

    @property
    def variance(self) -> Floats:
        """(crystals,) zero where the value is exact."""

    def covariance(self, a: Ints, b: Ints) -> Floats:
        """(len(a), len(b)) the covariance between rows."""

    def deviations(self, rows: Ints, count: int, rng: np.random.Generator) -> Floats:
        """(len(rows), count) joint draws less the mean."""


class Moments(NamedTuple):
    """The mean and variance of some crystals' values."""

    mean: Floats
    variance: Floats


class Scales(NamedTuple):
    """sigma² and the squared slope. They weigh the parts of a covariance that do not scale with sigma²."""

    variance: float = 1.0
    squared_slope: float = 1.0


class Tuning(NamedTuple):
    """What a fit had to search for."""

    logs: Floats  # of the hyperparameters
    doubt: Floats  # (n,) extra variance of each training value that the others contradict
    scales: Scales


@dataclass(frozen=True, eq=False)
class Posterior:
    """The posterior of one level over the whole pool. Make one with `fit_level`.

    Inside, values are (value - centre) / scale, and covariances are in units of sigma² as well.
    """

    below: Below | None
    known: Floats  # (crystals,) exact values, NaN elsewhere
    centre: float
    scale: float
    trend: Floats  # (crystals, 1 or 2)
    kernel: Kernel
    carried: float  # the share of the level below's covariance that enters this one's
    training: Training
    noise: Floats  # (n,) variance of each training value, from its error bar or because it is doubted
    fit: Regression
    tuning: Tuning
    restored: Moments | None = None  # the whole pool's, if an earlier run worked them out

    @property
    def suspect(self) -> Bools:
        """(n,) whether the other training values contradict each one."""
        return self.tuning.doubt > 0

    def saved(self) -> dict[str, Floats]:
        """The arrays that took long to find; see `fit_level`."""
        return {
            "logs": self.tuning.logs,
            "doubt": self.tuning.doubt,
            "assumed": np.array(self.tuning.scales),
            "mean": self.mean,
            "variance": self.variance,
        }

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
        return self._moments.mean

    @property
    def variance(self) -> Floats:
        """(crystals,) equation 7."""
        return self._moments.variance

    @cached_property
    def _moments(self) -> Moments:
        if self.restored:
            return self.restored
        rows = np.flatnonzero(np.isnan(self.known))
        pool = Moments(mean=self.known.copy(), variance=np.zeros(len(self.known)))

        def fill(block: slice) -> None:
            part = self.moments(rows[block])
            pool.mean[rows[block]] = part.mean
            pool.variance[rows[block]] = part.variance

        thread_map(fill, blocks(len(rows), _BLOCK), "Predicting")
        return pool

    @serial_blas()
    def moments(self, rows: Ints) -> Moments:
        """Mean and variance at rows whose exact value is not known."""
        white, trend = self._whitened(rows)
        mean = self.trend[rows] @ self.fit.coefficients + white @ self.fit.white_residuals
        variance = self.kernel.diagonal(rows) - np.einsum("ij,ij->i", white, white)
        variance += np.einsum("ij,ij->i", trend @ self.fit.coefficient_covariance, trend)
        if self.below:
            variance += self.carried * self.below.variance[rows]
        return self._in_units(mean, variance)

    def _in_units(self, mean: Floats, variance: Floats) -> Moments:
        return Moments(
            mean=self.centre + self.scale * mean,
            variance=self.unit_variance * np.maximum(variance, _LEAST_VARIANCE),
        )

    def parts(self) -> Floats:
        """(crystals, terms) what each term of the kernel adds to the mean."""
        rows = np.arange(len(self.known))
        weights = self.scale * self.fit.weights

        def part(block: slice) -> Floats:
            return self.kernel.products(rows[block], self.training.rows, weights)

        return np.concatenate(thread_map(part, blocks(len(rows), _BLOCK), "Predicting"))

    def left_out(self) -> Moments:
        """Mean and variance at each training row given the other values, with the hyperparameters held."""
        residuals, variances = self.fit.leave_one_out()
        return self._in_units(self.training.values - residuals, variances - self.noise)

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
        fit = self.fit
        result = np.zeros((len(rows), count), np.float32)
        targets = np.flatnonzero(np.isnan(self.known[rows]))
        if not len(targets):
            return result
        needed, places = np.unique(np.concatenate([self.training.rows, rows[targets]]), return_inverse=True)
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

        def correct(block: slice) -> None:
            at = needed[wanted[block]]
            correction = self.trend[at] @ shifts - self._prior(at, self.training.rows) @ misses
            result[targets[block]] = self.scale * (paths[wanted[block]] + correction)

        thread_map(correct, blocks(len(wanted), _BLOCK), "Drawing from the model")
        return result
