"""The autoregressive Gaussian process: equations 3 to 7 of Egorova et al., extended to non-nested data.

A level's prior is slope x (posterior of the level below) + intercept + its own process. Where the level below is
known, this is the published recursion. Where it is not, its uncertainty joins this level's covariance.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.conditioning import Conditioner, fitted_scales
from mfnb.core.hyperparameters import Recipe
from mfnb.core.outliers import discount_outliers
from mfnb.core.posterior import Below, Moments, Posterior, Scales, Tuning
from mfnb.core.threads import serial_blas
from mfnb.core.values import Known, Values

__all__ = ["Known", "Posterior", "Values", "fit_level"]

_SCALE_ROUNDS = 2  # refits that settle the weight of error bars and of the level below's covariance


@serial_blas()
def fit_level(
    recipe: Recipe, data: Values, below: Below | None = None, saved: dict[str, Floats] | None = None
) -> Posterior:
    """Condition one level on its values. Without any, it is the prior that planning starts from.

    Args:
        recipe: The level's priors.
        data: Its values.
        below: What is believed of the level below, if there is one.
        saved: What `Posterior.saved` gave for the same inputs. Then nothing is optimised or predicted again.
    """
    conditioner = Conditioner(recipe, data, below)
    if saved:
        return _restored(conditioner, saved)
    no_doubt = np.zeros(len(conditioner.rows))
    posterior = conditioner.tuned(no_doubt, Scales())
    if conditioner.needs_scales:
        for _ in range(_SCALE_ROUNDS):
            posterior = conditioner.tuned(no_doubt, fitted_scales(posterior.fit), start=posterior.tuning.logs)
    return discount_outliers(conditioner, posterior, recipe.outlier_threshold)


def _restored(conditioner: Conditioner, saved: dict[str, Floats]) -> Posterior:
    tuning = Tuning(logs=saved["logs"], doubt=saved["doubt"], scales=Scales(*saved["assumed"]))
    return replace(conditioner.posterior(tuning), restored=Moments(mean=saved["mean"], variance=saved["variance"]))
