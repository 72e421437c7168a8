"""Values so far from all others that no calculation gave them, such as -9999 for a failed job."""

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints

_FEWEST = 5  # with fewer values there is no telling what is usual
_SPREADS = 20  # the lowest crystal of a real landscape can lie ten standard deviations below the rest
_SHARE_OF_RANGE = 5  # and a landscape with a few wide tiers has a small spread, but a wide range
_STRAY_SHARE = 0.1  # of the values at most can be strays
_STRAY_CHANCE = 3e-3  # that an exponential tail leaves a gap as wide as the one above strays
_LEAST_GAP = 2  # and the gap is this many times the range of the other values
_NORMAL_MAD = 1.4826  # the standard deviation of a normal distribution over its median absolute deviation


def robust_spread(values: Floats) -> float:
    """A standard deviation that a minority of wild values does not move."""
    return _NORMAL_MAD * float(np.median(np.abs(values - np.median(values))))


def absurd(values: Floats, groups: Ints) -> Bools:
    """(n,) whether each value is absurd beside the others of its group. NaN is not."""
    found = np.zeros(len(values), bool)
    for group in np.unique(groups):
        members = np.flatnonzero((groups == group) & np.isfinite(values))
        if len(members) >= _FEWEST:
            found[members] = _absurd(values[members]) | _strays(values[members])
    return found


def _absurd(values: Floats) -> Bools:
    gaps = np.abs(values - np.median(values))
    spread = robust_spread(values)
    if not spread:
        return np.zeros(len(values), bool)
    far = gaps > _SPREADS * spread
    return np.asarray(far & (gaps > _SHARE_OF_RANGE * np.ptp(values[~far])))


def _strays(values: Floats) -> Bools:
    """The lowest few, if a gap that no tail explains parts them from all others."""
    distinct = np.unique(values)
    most = max(int(_STRAY_SHARE * len(distinct)), 2)
    for count in range(min(most, len(distinct) - _FEWEST), 0, -1):
        others = distinct[count:]
        ratio = (others[0] - distinct[count - 1]) / (others[-1] - others[0])
        if ratio > _LEAST_GAP:
            steps = np.arange(2, len(others) + 1)
            if np.prod(steps / (steps + ratio)) < _STRAY_CHANCE:
                return np.asarray(values < others[0])
    return np.zeros(len(values), bool)


def within_window(values: Floats, groups: Ints, width: float) -> Bools:
    """(n,) whether each value lies within `width` of the lowest of its group, absurd values aside."""
    sound = np.where(absurd(values, groups), np.nan, values)
    lowest = np.full(groups.max(initial=0) + 1, np.inf)
    np.fmin.at(lowest, groups, sound)
    return np.asarray(sound <= lowest[groups] + width)
