"""What can happen to one crystal alone, beyond the normal scatter of a Gaussian process.

A jump is measured with two rulers: the crystal's standard deviation, and its height above the floor of the landscape.
Lower is better throughout.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mfnb.core.arrays import Floats

SD, HEIGHT = 0, 1  # the rulers
_FALL_EDGES = (0.07, 0.15, 0.27, 0.42, 0.6, 0.8)  # shares of the height; each class becomes one normal component
_LEAP_EDGES = (0.5, 1.2, 2.2, 3.6, 5.5, 8.0)  # in mean leaps; the same
_LONGEST_LEAP = 16.0  # in mean leaps; one in ten million is longer
_POINTS = 4000  # at which a density is summed


@dataclass(frozen=True, eq=False)
class Jumps:
    """Kinds of jump that exclude each other. With the chance that is left over, a crystal does not jump."""

    chances: Floats  # (kinds,)
    means: Floats  # (kinds, 2) by ruler
    sds: Floats  # (kinds, 2)

    def __add__(self, other: Jumps) -> Jumps:
        """A crystal that does not make one of the other jumps may make one of these."""
        return Jumps(
            chances=np.concatenate([self.chances * (1 - other.chances.sum()), other.chances]),
            means=np.concatenate([self.means, other.means]),
            sds=np.concatenate([self.sds, other.sds]),
        )


NO_JUMPS = Jumps(chances=np.empty(0), means=np.empty((0, 2)), sds=np.empty((0, 2)))


def falls(rate: float, steepness: float) -> Jumps:
    """A share `rate` of the crystals relax into another minimum, somewhere between their own and the floor.

    The chance of ending within a share x of the height is x to the power `steepness`: low minima are rare.
    """
    shares = (np.arange(_POINTS) + 0.5) / _POINTS
    classes = np.digitize(shares, _FALL_EDGES)
    return _by_class(rate, -shares, (1 - shares) ** (steepness - 1), classes, HEIGHT)


def leaps(rate: float, size: float) -> Jumps:
    """A share `rate` of the crystals are better than their descriptors say, by exponential leaps of `size` sds."""
    lengths = (np.arange(_POINTS) + 0.5) / _POINTS * _LONGEST_LEAP
    return _by_class(rate, -size * lengths, np.exp(-lengths), np.digitize(lengths, _LEAP_EDGES), SD)


def surprises(rate: float, size: float) -> Jumps:
    """A share `rate` of the crystals are off by a further normal error of `size` sds, either way."""
    return jump(rate, mean=0.0, sd=size)


def jump(rate: float, mean: float, sd: float) -> Jumps:
    """One normal kind of jump, in sds."""
    return Jumps(chances=np.array([rate]), means=np.array([[mean, 0.0]]), sds=np.array([[sd, 0.0]]))


def _by_class(rate: float, sizes: Floats, density: Floats, classes: Floats, ruler: int) -> Jumps:
    mass = np.bincount(classes, density)
    means = np.zeros((len(mass), 2))
    sds = np.zeros((len(mass), 2))
    means[:, ruler] = np.bincount(classes, density * sizes) / mass
    sds[:, ruler] = np.sqrt(np.bincount(classes, density * (sizes - means[classes, ruler]) ** 2) / mass)
    return Jumps(chances=rate * mass / mass.sum(), means=means, sds=sds)
