"""What the default model expects of a level's tails. docs/benchmarks.md names the landscapes that this was set on."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from itertools import product

import numpy as np
from scipy.special import expit

from mfnb.core import jumps
from mfnb.core.autoregressive import Posterior
from mfnb.core.jumps import Jumps
from mfnb.core.kernels import LogNormal
from mfnb.core.scores import straight_line
from mfnb.core.tails import Normal, TailPrior

Shapes = Mapping[Jumps, float]  # with their relative prior weights

_FACTOR = LogNormal(median=1.03, spread=0.3)  # the process's own standard deviation is right to about a third
# High-lying crystals are more strained, and are predicted worse. Where crystals fall, the falls already say so.
_ENERGY_GROWTH = Normal(mean=0.16, sd=0.14)
_FIXED_GROWTH = Normal(mean=0.12, sd=0.09)
_ANY_GROWTH = Normal(mean=0.0, sd=0.25)

# The choices of each parameter, with their weights.
_FALL_RATES = {0.01: 1.0, 0.04: 1.0, 0.15: 1.4, 0.5: 1.0}  # rigid molecules seldom change minimum, flexible ones often
_FALL_STEEPNESS = {1.5: 0.8, 3.0: 1.6, 6.0: 1.3, 12.0: 1.0}
_LEAP_RATES = (0.005, 0.03, 0.2)
_LEAP_SIZES = (0.7, 1.5, 3.0)  # sds
_MILD = jumps.surprises(rate=0.03, size=1.7)
_BROAD = jumps.surprises(rate=0.2, size=2.0)
_NO_FALLS = {_MILD: 0.65, jumps.surprises(rate=0.15, size=1.7): 0.25, jumps.surprises(rate=0.03, size=4.0): 0.1}
_LEAPS_CHANCE = 0.9  # that a property has winners which its descriptors do not explain
_NORMAL_CHANCE = 0.7  # that a level which keeps the geometry has no jumps at all
_FALLS_CHANCE = 0.97  # that a level which relaxes has falls

# Where it is not known whether a level relaxes: the structures explain much of a single point's error, and little of a
# relaxation's. The chance of falls rises with the share of a straight line's error that the model leaves.
_FALLS_CHANCE_RANGE = (0.03, 0.7)
_TELLING_SHARE = Normal(mean=0.55, sd=0.08)
_FEWEST_TO_TELL = 15  # values

# How far under the landscape's bottom good news may well be true, in the landscape's standard deviations.
_REACH = {True: 3.0, None: 1.0, False: -np.inf}  # by whether the level relaxes
_LEAP_REACH = 3.0


def energy_prior(posterior: Posterior, relaxes: bool | None) -> TailPrior:
    """For a quantity to minimise, at a level above another. If that level `relaxes`, crystals can fall far."""
    if relaxes is False:
        return _prior({jumps.NO_JUMPS: 1.0}, _NORMAL_CHANCE, _FIXED_GROWTH, _REACH[relaxes])
    chance = _FALLS_CHANCE if relaxes else _inferred_falls_chance(posterior)
    growth = _ENERGY_GROWTH._replace(mean=(1 - chance) * _ENERGY_GROWTH.mean)
    return _prior(_falls(), chance, growth, _REACH[relaxes])


def leap_prior() -> TailPrior:
    """For a lowest level, and for any level of a property such as an uptake."""
    return _prior(_leaps(), _LEAPS_CHANCE, _ANY_GROWTH, _LEAP_REACH)


def _prior(shapes: Shapes, chance: float, growth: Normal, reach: float) -> TailPrior:
    """With this `chance`, the jumps have one of these `shapes`."""
    chances = {shape: (1 - chance) * weight for shape, weight in _NO_FALLS.items()}
    chances |= {shape: chance * weight / sum(shapes.values()) for shape, weight in shapes.items()}
    return TailPrior(tuple(chances), np.array(list(chances.values())), factor=_FACTOR, growth=growth, reach=reach)


@cache
def _falls() -> Shapes:
    return {
        jumps.falls(rate, steepness) + _MILD: _FALL_RATES[rate] * _FALL_STEEPNESS[steepness]
        for rate, steepness in product(_FALL_RATES, _FALL_STEEPNESS)
    }


@cache
def _leaps() -> Shapes:
    choices = product(_LEAP_RATES, _LEAP_SIZES, (_MILD, _BROAD))
    return {jumps.leaps(rate, size) + either_way: 1.0 for rate, size, either_way in choices}


def _inferred_falls_chance(posterior: Posterior) -> float:
    least, most = _FALLS_CHANCE_RANGE
    values = posterior.values
    if len(values) < _FEWEST_TO_TELL or posterior.below is None:
        return most
    below = posterior.below.mean[posterior.training.rows]
    offsets = posterior.training.trend[:, :-1]
    line, _ = straight_line(below, values, below, offsets, offsets)
    line_error = np.abs(values - line).mean()
    if not line_error:
        return least
    share = np.abs(values - posterior.left_out().mean).mean() / line_error
    return float(least + (most - least) * expit((share - _TELLING_SHARE.mean) / _TELLING_SHARE.sd))
