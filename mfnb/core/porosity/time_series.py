"""The mean of correlated samples, with its standard error."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from mfnb.core.arrays import Floats


class Average(NamedTuple):
    """A mean, its standard error, and the number of independent samples that it is worth."""

    mean: float
    error: float
    independent_samples: float


def correlated_average(series: Floats) -> Average:
    """Average a stationary series (samples,) from a reversible Markov chain.

    The autocovariance is summed in pairs of lags for as long as they stay positive (Geyer's initial sequence).
    """
    count, mean = len(series), float(series.mean())
    if np.ptp(series) == 0:
        return Average(mean, 0.0, count)
    length = fft.next_fast_len(2 * count, real=True)
    covariance = fft.irfft(np.abs(fft.rfft(series - mean, length)) ** 2, length)[: count - count % 2] / count
    pairs = covariance[::2] + covariance[1::2]
    kept = pairs[np.logical_and.accumulate(pairs > 0)]
    total = max(2 * kept.sum() - covariance[0], covariance[0])
    # Each of the lags summed, positive and negative, lost the variance of the mean when that was subtracted.
    variance = total / max(count - 4 * len(kept), 1)
    independent = float(covariance[0] / variance)
    # As in Student's t, an error that rests on few samples is widened.
    return Average(mean, float(np.sqrt(variance * (1 + 2 / independent))), independent)
