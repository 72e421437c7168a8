"""Whether a cheap calculation is worth running before an expensive one: a Gittins index for two stages."""

import numpy as np
from scipy.special import ndtr, ndtri

from mfnb.core.arrays import Floats

_EDGES = np.linspace(7, -5, 61)  # the cheap result in standard deviations, the best news first
_MASS = -np.diff(ndtr(_EDGES))
_NEWS = (_EDGES[1:] + _EDGES[:-1]) / 2


def screening_index(chance: Floats, share: Floats, cheap_cost: float, final_cost: Floats) -> Floats:
    """Winners confirmed per unit of cost, if the cheap step comes first and only good news leads to the final one.

    `chance` (n,) is each crystal's probability of being a winner, and `share` (n,) the part of the doubt that the
    cheap step removes. Going straight to the final step has the index `chance / final_cost`.
    """
    share = np.clip(share, 0, 0.98)[:, None]
    standing = ndtri(np.clip(chance, 1e-30, 1 - 1e-9))[:, None]
    after = ndtr((standing + np.sqrt(share) * _NEWS) / np.sqrt(1 - share))
    won, spent = np.cumsum(after * _MASS, axis=1), cheap_cost + final_cost[:, None] * np.cumsum(_MASS)
    return np.asarray((won / spent).max(axis=1))
