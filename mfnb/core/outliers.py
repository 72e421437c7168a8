"""Finds the values that the others contradict, and gives them error bars so that they cannot wreck a fit."""

import numpy as np
from scipy.special import ndtr, stdtrit

from mfnb.core.conditioning import Conditioner, fitted_scales
from mfnb.core.posterior import Posterior

_FEWEST_VALUES = 6  # fewer cannot outvote one of themselves
_LARGEST_SHARE = 0.1  # if more values disagree, the model is at fault
_MASKING_VALUES = 150  # among more values, no single one moves the hyperparameters much
_SUSPICION = 0.5  # among fewer, a value is put on trial from this share of the threshold
_ACCOMPLICE = 0.8  # values at least this share as surprising as the worst are tried with it
_DOUBT = 4  # a suspect value's variance, in squares of its residual


def discount_outliers(conditioner: Conditioner, posterior: Posterior, normal_sds: float) -> Posterior:
    """Refit until no trusted value is as improbable, given the others, as `normal_sds` normal standard deviations."""
    count = len(posterior.training.rows)
    if count < _FEWEST_VALUES or normal_sds == np.inf:
        return posterior
    while posterior.suspect.sum() < _LARGEST_SHARE * count:
        threshold = -stdtrit(posterior.dof - 1, ndtr(-normal_sds))
        surprise = np.where(posterior.suspect, 0.0, posterior.fit.surprise())
        worst = surprise.max()
        # One wrong value among few bends the hyperparameters until it looks plausible, so it is tried without them.
        if worst < (_SUSPICION * normal_sds if count < _MASKING_VALUES else threshold):
            break
        accused = surprise >= min(max(threshold, _ACCOMPLICE * worst), worst)
        residuals, _ = posterior.fit.leave_one_out()
        doubt = np.where(accused, _DOUBT * residuals**2, posterior.tuning.doubt)
        trial = conditioner.tuned(doubt, fitted_scales(posterior.fit))
        on_trial = trial.fit.surprise(excused=np.where(accused, trial.noise, 0.0))[accused]
        if max(worst, on_trial.max()) < threshold:
            break
        posterior = trial
    return posterior
