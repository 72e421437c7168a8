"""A greedy design among a few crystals, each of which gives several observations at once."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from mfnb.core.arrays import Floats, Ints

_JITTER = 1e-7  # of each observation's prior variance, so that rounding cannot make a block indefinite


class BlockReducer:
    """Tracks how much each block of observations would lower the weighted mean variance of some targets.

    Args:
        owners: (observations,) the block of each, numbered from 0.
        own: (observations, observations) their covariance, with their noise.
        shared: (observations, targets) their covariance with the targets.
        variances: (targets,) before any observation.
        weights: (targets,) how much each one matters.
    """

    def __init__(self, owners: Ints, own: Floats, shared: Floats, variances: Floats, weights: Floats) -> None:
        self._blocks = [np.flatnonzero(owners == block) for block in range(owners.max() + 1)]
        self._own = own + _JITTER * np.diag(own.diagonal())
        self._shared = shared * np.sqrt(weights / weights.sum())
        self._first_variance = float(np.average(variances, weights=weights))
        self._explained = 0.0
        self.taken = np.zeros(len(self._blocks), bool)

    @property
    def share_left(self) -> float:
        """The share of the targets' variance that the blocks which were taken leave."""
        return 1 - self._explained / self._first_variance

    def gains(self) -> Floats:
        """(blocks,) the share of the targets' first variance that each would remove."""
        gains = np.zeros(len(self._blocks))
        for block in np.flatnonzero(~self.taken):
            places = self._blocks[block]
            shared = self._shared[places]
            gains[block] = np.trace(np.linalg.solve(self._own[np.ix_(places, places)], shared @ shared.T))
        return gains / self._first_variance

    def take(self, block: int) -> None:
        """Condition on a block."""
        places = self._blocks[block]
        factor = np.linalg.cholesky(self._own[np.ix_(places, places)])
        on_observations = solve_triangular(factor, self._own[places], lower=True)
        on_targets = solve_triangular(factor, self._shared[places], lower=True)
        self._own -= on_observations.T @ on_observations
        self._shared -= on_observations.T @ on_targets
        self._explained += float(np.vdot(on_targets, on_targets))
        self.taken[block] = True
