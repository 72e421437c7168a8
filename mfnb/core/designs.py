"""Which crystals to compute: space-filling, clustered and variance-reducing choices among candidates."""

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.kernels import squared_distances
from mfnb.core.progress import track
from mfnb.core.threads import blocks


def sample_rows(count: int, most: int) -> Ints:
    """At most `most` rows, spread evenly over `count`."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.int64))


def maximin(features: Floats, taken: Ints, candidates: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Up to `count` candidates, each the farthest from those `taken` and chosen before, so that designs nest.

    With nothing taken, the first is random.
    """
    centre = features.mean(axis=0)
    points = features[candidates] - centre
    norms = np.einsum("ij,ij->i", points, points)
    nearest = np.full(len(candidates), np.inf)
    for part in blocks(len(taken), 256):
        nearest = np.minimum(nearest, squared_distances(points, features[taken[part]] - centre).min(axis=1))
    chosen: list[int] = []
    for _ in track(range(min(count, len(candidates))), "Choosing crystals", count):
        pick = int(nearest.argmax() if chosen or len(taken) else rng.integers(len(candidates)))
        chosen.append(pick)
        nearest = np.minimum(nearest, norms + norms[pick] - 2 * (points @ points[pick]))
        nearest[pick] = -np.inf
    return candidates[chosen]


def cluster_centres(features: Floats, taken: Ints, candidates: Ints, count: int, rng: np.random.Generator) -> Ints:
    """The distinct candidates nearest to `count` k-means centroids, started by k-means++.

    Each row that is `taken` already claims one more centroid.
    """
    candidates = rng.permutation(candidates)[: max(20_000, count)]
    wanted = min(count, len(candidates))
    candidates, count = np.concatenate([taken, candidates]), len(taken) + wanted
    points = features[candidates].astype(float)
    if not wanted:
        return candidates[:0]
    centroids, nearest = points[:count].copy(), np.full(len(points), np.inf)
    for k in range(1, count):
        nearest = np.minimum(nearest, squared_distances(points, centroids[k - 1 : k])[:, 0]) + 1e-300
        centroids[k] = points[rng.choice(len(points), p=nearest / nearest.sum())]
    for _ in range(25):
        members = squared_distances(points, centroids).argmin(axis=1) == np.arange(count)[:, None]
        sizes = members.sum(axis=1, keepdims=True)
        centroids = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centroids)
    for point in points[: len(taken)]:
        centroids = np.delete(centroids, ((centroids - point) ** 2).sum(axis=1).argmin(), axis=0)
    distances, chosen = squared_distances(centroids, points), list(range(len(taken)))
    for row in distances:
        row[chosen] = np.inf
        chosen.append(int(row.argmin()))
    return candidates[chosen[len(taken) :]]


def unvisited_families(features: Floats, taken: Ints, candidates: Ints, count: int) -> Ints:
    """Up to `count` candidates, each the one that most shortens the way from the candidates to a row that is `taken`.

    So each is the middle of a group that has no value yet, where `maximin` would take a lone oddity.
    """
    points = features[candidates].astype(float)
    between = squared_distances(points, points)
    nearest = between.max(axis=1, initial=0)
    for part in blocks(len(taken), 256):
        nearest = np.minimum(nearest, squared_distances(points, features[taken[part]].astype(float)).min(axis=1))
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = np.maximum(nearest - between, 0).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, between[chosen[-1]])
    return candidates[chosen]


class VarianceReducer:
    """Tracks how much each point's value would lower the weighted mean variance of a Gaussian vector.

    `covariance` is (points, points). A working set may stand for a pool `stands_for` times its size: a value then
    tells as much about that many times as many others, but about itself only once. A step is one matrix-vector product.
    """

    def __init__(self, covariance: Floats, weights: Floats, stands_for: float = 1.0) -> None:
        self.unit = float(covariance.diagonal().max(initial=0)) or 1.0
        self.prior = np.multiply(covariance, 1 / self.unit, dtype=np.float32, casting="same_kind")
        self.prior[np.abs(self.prior) < 1e-12] = 0
        self.weights, self.stands_for = (weights / weights.sum()).astype(np.float32), stands_for
        self.variances = self.prior.diagonal().astype(float)
        self.floor = 3e-6 * self.variances + 1e-12  # below this, single precision has lost a variance
        self.explained = np.einsum("ij,ij,j->i", self.prior, self.prior, self.weights, dtype=float)
        self.factors: Floats = np.empty((64, len(weights)), np.float32)
        self.rank = 0
        self.taken = np.zeros(len(weights), bool)

    @property
    def variance(self) -> float:
        """The weighted mean variance of the points not taken."""
        weights = self.weights * ~self.taken
        return float(weights @ np.maximum(self.variances, 0) / max(weights.sum(), 1e-30)) * self.unit

    def take(self, point: int) -> None:
        """Condition on the point's value."""
        self.taken[point] = True
        if self.variances[point] <= self.floor[point]:
            return
        earlier = self.factors[: self.rank]
        factor = (self.prior[point] - earlier[:, point] @ earlier) / np.float32(np.sqrt(self.variances[point]))
        weighted = self.weights * factor
        overlap = self.prior @ weighted - (earlier @ weighted) @ earlier
        self.explained += factor * (factor * float(weighted @ factor) - 2 * overlap)
        self.variances -= factor * factor
        if self.rank == len(self.factors):
            self.factors = np.concatenate([self.factors, self.factors])
        self.factors[self.rank], self.rank = factor, self.rank + 1

    def gains(self) -> Floats:
        """(points,) how much each point's value would lower the pool's weighted mean variance."""
        variances = np.maximum(self.variances, self.floor)
        own = self.weights * variances
        others = np.clip(self.explained / variances - own, 0, self.weights @ variances)
        return np.asarray((others + own / self.stands_for) * self.unit)
