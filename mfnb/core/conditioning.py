"""One level's values in standard units, and the posterior that any tuning gives them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mfnb import limits
from mfnb.core.arrays import Floats
from mfnb.core.conjugate import Regression, regress
from mfnb.core.designs import sample_rows
from mfnb.core.hyperparameters import JITTER, Hyperparameters, Recipe, Training
from mfnb.core.posterior import Below, Posterior, Scales, Tuning
from mfnb.core.values import Values

_TUNING_VALUES = 500  # hyperparameters gain little from more
_FARTHEST_STANDING = 2.5  # the noise stops growing this many standard deviations along the level below
_ABSURD_SHARE = 0.01  # at each end of a level, this share may be failed calculations


class Units(NamedTuple):
    """Standard values are (value - centre) / scale. `trend` (crystals, 1 or 2) holds ones and the level below."""

    centre: float
    scale: float
    trend: Floats


class Conditioner:
    """Conditions one recipe on one set of values, as often as a search for hyperparameters and outliers needs."""

    def __init__(self, recipe: Recipe, data: Values, below: Below | None) -> None:
        self.below = below
        self.known = data.exact()
        data = data.subset(sample_rows(len(data.rows), limits.TRAINING_VALUES))
        self.rows = data.rows
        self.units = standard_units(recipe, data, below)
        self.values = (data.values - self.units.centre) / self.units.scale
        self.error_variance = (data.errors / self.units.scale) ** 2
        self.inherited = None  # (n, n) the level below's covariance at the values, where it has any
        if below and np.isnan(below.known[self.rows]).any():
            self.inherited = below.covariance(self.rows, self.rows) / self.units.scale**2
        standing = np.clip(self.units.trend[:, 1], -_FARTHEST_STANDING, _FARTHEST_STANDING) if below else None
        self.space = Hyperparameters(recipe, standing)

    @property
    def needs_scales(self) -> bool:
        """Whether some of the values' covariance does not scale with sigma²."""
        return self.inherited is not None or bool(self.error_variance.any())

    def tuned(self, doubt: Floats, scales: Scales, start: Floats | None = None) -> Posterior:
        """The posterior at the mode of the hyperparameters, sought from the logarithms `start`."""
        training = self._training(doubt, scales).subset(sample_rows(len(self.rows), _TUNING_VALUES))
        return self.posterior(Tuning(logs=self.space.mode(training, start), doubt=doubt, scales=scales))

    def posterior(self, tuning: Tuning) -> Posterior:
        """The posterior with this tuning."""
        training = self._training(tuning.doubt, tuning.scales)
        kernel = self.space.kernel(tuning.logs)
        correlation = kernel.matrix(self.rows, self.rows) + training.extra
        correlation.flat[:: len(correlation) + 1] *= 1 + JITTER
        fit = regress(correlation, training.trend, self.values, self.space.prior(tuning.logs, training.trend))
        scales = fitted_scales(fit) if self.inherited is None else tuning.scales
        return Posterior(
            below=self.below,
            known=self.known,
            centre=self.units.centre,
            scale=self.units.scale,
            trend=self.units.trend,
            kernel=kernel,
            carried=scales.squared_slope / scales.variance / self.units.scale**2,
            training=training,
            noise=self._noise(tuning.doubt, tuning.scales),
            fit=fit,
            tuning=tuning,
        )

    def _noise(self, doubt: Floats, scales: Scales) -> Floats:
        return (self.error_variance + doubt) / scales.variance

    def _training(self, doubt: Floats, scales: Scales) -> Training:
        extra = np.diag(self._noise(doubt, scales))
        if self.inherited is not None:
            extra += scales.squared_slope / scales.variance * self.inherited
        return Training(rows=self.rows, values=self.values, trend=self.units.trend[self.rows], extra=extra)


def fitted_scales(fit: Regression) -> Scales:
    """The posterior means of sigma² and of the squared slope."""
    if len(fit.coefficients) == 1:
        return Scales(variance=fit.variance)
    squared_slope = fit.coefficients[1] ** 2 + fit.variance * fit.coefficient_covariance[1, 1]
    return Scales(variance=fit.variance, squared_slope=float(squared_slope))


def standard_units(recipe: Recipe, data: Values, below: Below | None) -> Units:
    """Centre the values on their median, and scale them by the spread of the level below, or else by their own."""
    ones = np.ones((data.size, 1))
    if not recipe.standardise:
        return Units(centre=0.0, scale=1.0, trend=np.column_stack([ones, below.mean]) if below else ones)
    has_values = len(data.rows) > 0
    centre = float(np.median(data.values)) if has_values else 0.0
    own_scale = (float(data.values.std()) if has_values else 0.0) or abs(centre) or 1.0
    if not below:
        return Units(centre=centre, scale=own_scale, trend=ones)
    scale = typical_spread(below) or own_scale
    origin = float(np.median(below.mean))
    trend = np.column_stack([ones, (below.mean - origin) / scale])
    return Units(centre=centre if has_values else origin, scale=scale, trend=trend)


def typical_spread(level: Below) -> float:
    """The standard deviation of a level over the pool, unmoved by a few absurd values."""
    trimmed = np.clip(level.mean, *np.quantile(level.mean, [_ABSURD_SHARE, 1 - _ABSURD_SHARE]))
    return float(np.sqrt((trimmed - trimmed[0]).var() + level.variance.mean()))
