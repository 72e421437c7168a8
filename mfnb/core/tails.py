"""The tails of one level, learned from how its Gaussian process misses each value when that value is left out.

A crystal deviates from its mean by (a factor) x (its deviation in the process) + (a jump of its own). The factor and
the kind of jumps are uncertain. Each pair of them is a hypothesis, and all crystals of a joint draw share one.
Lower is better throughout.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.jumps import HEIGHT, NO_JUMPS, SD, Jumps
from mfnb.core.kernels import LogNormal
from mfnb.core.mixtures import Mixture
from mfnb.core.vector_math import precise_decay

_FACTORS = np.exp(np.arange(-1.2, 1.6, 0.14))  # from 0.3 to 4.3, in steps finer than a few hundred values can tell
_LEAST_SMOOTH_SHARE = 0.3  # of the process's variance, however much of it common jumps could explain
_COMMON = 0.1  # jumps at a higher rate are in any sample, so the process's variance holds theirs
_DISCOUNTED = 4.5  # sds from which the process discounts a value, give or take one
_NO_HEIGHT = np.array([1.0, 0.0])  # rulers
_FITTED = 2  # the intercept and the scale were fitted to the same values, which costs as many of them
_STRAY_DENSITY = 1e-7  # per sd, of a value that no hypothesis explains; so that one such value decides nothing
_UNLIKELY = 1e-5  # hypotheses with a smaller posterior probability are dropped
_GROWTHS = np.linspace(-0.8, 0.8, 17)  # of the logarithm of the spread, per standard deviation of the means
_GROWTH_FACTORS = np.exp(np.linspace(-1.0, 1.0, 7))
_GROWTH_DOF = 5  # the growth is judged with Student t errors, so that one jump does not set it
_T_POINTS = 400  # scales that stand for a Student t


class Normal(NamedTuple):
    """A belief about a number."""

    mean: float
    sd: float


@dataclass(frozen=True, eq=False)
class TailPrior:
    """What is expected of a level's tails."""

    shapes: tuple[Jumps, ...]
    chances: Floats  # (shapes,)
    factor: LogNormal  # on the process's standard deviation
    growth: Normal  # of the logarithm of the spread, per standard deviation by which a crystal's mean is worse
    reach: float  # good news may be true down to this many standard deviations of the landscape under its bottom

    @property
    def has_falls(self) -> bool:
        """Whether any jump is measured by a crystal's height."""
        return any(shape.means[:, HEIGHT].any() for shape in self.shapes)


class Misses(NamedTuple):
    """n values, less their predictions from the others."""

    residuals: Floats  # (n,)
    rulers: Floats  # (n, 2)
    other_variance: Floats  # (n,) from error bars and from the level below


class Outcomes(NamedTuple):
    """What can become of a crystal under each of several shapes, in one table. No jump comes first in each."""

    starts: Ints  # (shapes + 1,)
    chances: Floats  # (outcomes,)
    means: Floats  # (outcomes, 2)
    sds: Floats  # (outcomes, 2)

    @classmethod
    def of(cls, shapes: tuple[Jumps, ...], typical: Floats) -> Outcomes:
        """The outcomes as deviations from the process's mean, for `typical` rulers (2,) in units of the sd.

        That mean holds the average of the small jumps already, but not of the far ones, which the fit discounts.
        """
        chances: list[Floats] = []
        means: list[Floats] = []
        sds: list[Floats] = []
        for shape in shapes:
            centre = _absorbed(shape, typical) @ shape.means
            chances += [np.array([max(1 - shape.chances.sum(), 0)]), shape.chances]
            means += [-centre[None], shape.means - centre]
            sds += [np.zeros((1, 2)), shape.sds]
        return cls(
            starts=np.cumsum([0] + [len(shape.chances) + 1 for shape in shapes]),
            chances=np.concatenate(chances),
            means=np.concatenate(means),
            sds=np.concatenate(sds),
        )


def _absorbed(shape: Jumps, typical: Floats) -> Floats:
    """(kinds,) the chance of a jump of each kind that the process takes for ordinary scatter."""
    return np.asarray(shape.chances * ndtr(_DISCOUNTED - np.abs(shape.means @ typical)))


@dataclass(frozen=True, eq=False)
class Tails:
    """The posterior `chances` (shapes, factors) of the hypotheses."""

    outcomes: Outcomes
    factors: Floats
    chances: Floats

    @property
    def mean_squared_factor(self) -> float:
        """What the process's covariance is multiplied by."""
        return float(self.chances.sum(axis=0) @ self.factors**2)

    def mixture(self, rulers: Floats) -> Mixture:
        """The deviation of each crystal on its own, given its `rulers` (crystals, 2)."""
        table = self.outcomes
        shape_of = np.repeat(np.arange(len(self.chances)), np.diff(table.starts))
        weights = table.chances[:, None] * self.chances[shape_of]
        outcomes, factors = np.nonzero(weights)
        covariances = table.sds[outcomes, :, None] ** 2 * np.eye(2)
        covariances[:, SD, SD] += self.factors[factors] ** 2
        used = rulers.any(axis=0) | (np.arange(2) == SD)
        shifts = table.means[outcomes][:, used]
        return Mixture(weights[outcomes, factors], shifts, covariances[:, used][:, :, used], rulers[:, used]).merged()

    def reshape(self, draws: Floats, rulers: Floats, rng: np.random.Generator) -> None:
        """Give normal `draws` (crystals, draws) these tails, in place. `rulers` is (crystals, 2)."""
        hypotheses = rng.choice(self.chances.size, draws.shape[1], p=self.chances.ravel())
        shapes, factors = np.unravel_index(hypotheses, self.chances.shape)
        _reshape(draws, rulers, self.factors[factors], np.ascontiguousarray(shapes), *self.outcomes, rng)


def student_tails(dof: float) -> Tails:
    """The Student t of the published models: no jumps, and the factor that an uncertain sigma² gives."""
    from scipy.special import gammaincinv

    edges = np.linspace(0, 1, _T_POINTS + 1) ** 3  # finer where the factor is large
    factors = np.sqrt((dof - 2) / (2 * gammaincinv(dof / 2, (edges[1:] + edges[:-1]) / 2)))
    chances = np.diff(edges)
    outcomes = Outcomes.of((NO_JUMPS,), typical=_NO_HEIGHT)
    return Tails(outcomes, factors=factors / np.sqrt(chances @ factors**2), chances=chances[None])


def fit_tails(prior: TailPrior, misses: Misses) -> Tails:
    """Weigh each hypothesis by its prior and by how likely it makes the misses."""
    count = len(misses.residuals)
    typical = np.mean(misses.rulers / misses.rulers[:, [SD]], axis=0) if count else _NO_HEIGHT
    outcomes = Outcomes.of(prior.shapes, typical)
    logs = _log_likelihoods(*misses, _FACTORS, *outcomes)
    logs *= max(1 - _FITTED / max(count, 1), 0)
    logs += np.log(prior.chances)[:, None]
    medians = prior.factor.median * np.sqrt([_smooth_share(shape, typical) for shape in prior.shapes])
    logs -= 0.5 * (np.log(_FACTORS / medians[:, None]) / prior.factor.spread) ** 2
    chances = softmax(logs)
    chances[chances < _UNLIKELY] = 0
    return Tails(outcomes, factors=_FACTORS, chances=chances / chances.sum())


def _smooth_share(shape: Jumps, typical: Floats) -> float:
    """The share of the process's variance that is not made of jumps."""
    if shape.chances.sum() < _COMMON:
        return 1.0
    chances = _absorbed(shape, typical)
    sizes = shape.means @ typical
    jumping = chances @ (sizes**2 + (shape.sds @ typical) ** 2) - (chances @ sizes) ** 2
    return max(1 - float(jumping), _LEAST_SMOOTH_SHARE)


def fit_growth(prior: Normal, scores: Floats, standing: Floats) -> Normal:
    """How fast the logarithm of the spread grows along `standing` (n,), from the misses in sds, `scores` (n,)."""
    log_spreads = _GROWTHS[:, None, None] * standing + np.log(_GROWTH_FACTORS)[:, None]
    squares = scores**2 * np.exp(-2 * log_spreads) / (_GROWTH_DOF - 2)
    logs = -(log_spreads + (_GROWTH_DOF + 1) / 2 * np.log1p(squares)).sum(axis=2)
    logs -= 0.5 * ((_GROWTHS[:, None] - prior.mean) / prior.sd) ** 2
    chances = softmax(logs).sum(axis=1)
    mean = float(chances @ _GROWTHS)
    return Normal(mean=mean, sd=float(np.sqrt(chances @ (_GROWTHS - mean) ** 2)))


@compiled
def _log_likelihoods(
    residuals: Floats,
    rulers: Floats,
    other_variance: Floats,
    factors: Floats,
    starts: Ints,
    chances: Floats,
    means: Floats,
    sds: Floats,
) -> Floats:
    """(shapes, factors), up to a constant."""
    logs = np.zeros((len(starts) - 1, len(factors)))
    densities = np.empty(len(factors))
    for i in range(len(residuals)):
        sd = rulers[i, 0]
        height = rulers[i, 1]
        for shape in range(len(starts) - 1):
            densities[:] = _STRAY_DENSITY / math.sqrt(sd**2 + other_variance[i])
            for k in range(starts[shape], starts[shape + 1]):
                miss = residuals[i] - means[k, 0] * sd - means[k, 1] * height
                jump_variance = (sds[k, 0] * sd) ** 2 + (sds[k, 1] * height) ** 2 + other_variance[i]
                for f in range(len(factors)):
                    precision = 1 / ((factors[f] * sd) ** 2 + jump_variance)
                    densities[f] += chances[k] * math.sqrt(precision) * precise_decay(0.5 * miss**2 * precision)
            for f in range(len(factors)):
                logs[shape, f] += math.log(densities[f])
    return logs


@compiled
def _reshape(
    draws: Floats,
    rulers: Floats,
    factors: Floats,
    shapes: Ints,
    starts: Ints,
    chances: Floats,
    means: Floats,
    sds: Floats,
    rng: np.random.Generator,
) -> None:
    for i in range(len(draws)):
        sd = rulers[i, 0]
        height = rulers[i, 1]
        for s in range(draws.shape[1] if sd > 0 else 0):
            k = starts[shapes[s]]
            left = rng.random() - chances[k]
            while left > 0 and k + 1 < starts[shapes[s] + 1]:
                k += 1
                left -= chances[k]
            jump = means[k, 0] * sd + means[k, 1] * height
            if k > starts[shapes[s]]:
                jump += (sds[k, 0] * sd + sds[k, 1] * height) * rng.standard_normal()
            draws[i, s] = factors[s] * draws[i, s] + jump
