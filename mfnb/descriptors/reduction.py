"""Principal components, learned from a sample so that no landscape's raw features need fit in memory."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.designs import sample_rows
from mfnb.core.jit import compiled
from mfnb.core.progress import part_of
from mfnb.core.threads import blocks, serial_blas, thread_map
from mfnb.crystals.crystal import Crystal
from mfnb.descriptors.cache import Arrays

SAMPLE = 1000
_CHUNK = 32
_FAINT = 1e-6  # components with less than this share of the first one's variance are raised no further


@compiled
def _centred(features: Floats, mean: Floats) -> Floats:
    centred = np.empty(features.shape, np.float32)
    for i in range(len(features)):
        for k in range(len(mean)):
            gap = features[i, k] - mean[k]
            centred[i, k] = gap if abs(gap) >= 1e-6 * abs(mean[k]) + 1e-12 else 0.0  # rounding error is no signal
    return centred


@dataclass(frozen=True)
class Projection:
    """Subtracts `mean` (d,), then projects on `axes` (d, components) unless that is None."""

    mean: Floats
    axes: Floats | None

    def __call__(self, features: Floats) -> Floats:
        centred = _centred(features, self.mean)
        return centred if self.axes is None else centred @ self.axes


def typical_size(centred: Floats) -> float:
    """The root mean square length of the rows, in which a faulty few count as no more than long ones."""
    squares = np.einsum("ij,ij->i", centred, centred, dtype=float)
    return float(np.sqrt(np.minimum(squares, np.quantile(squares, 0.97)).mean()))


def principal_axes(centred: Floats, most: int, share: float = 1.0) -> Floats:
    """(d, k) the leading axes of centred rows: at most `most`, and no more than hold `share` of the variance."""
    wide = centred.shape[1] > len(centred)
    product = centred @ centred.T if wide else centred.T @ centred
    variances, vectors = np.linalg.eigh(product)  # unlike SciPy's, it lets other threads run
    variances, vectors = variances[::-1], vectors[:, ::-1]
    real = np.count_nonzero(variances > np.finfo(centred.dtype).eps * variances[0])
    enough = np.searchsorted(np.cumsum(variances[:real]), share * variances[:real].sum()) + 1
    kept = min(most, real, int(enough))
    axes = centred.T @ (vectors[:, :kept] / np.sqrt(variances[:kept])) if wide else vectors[:, :kept]
    return np.ascontiguousarray(axes, np.float32)


def learn_projection(sample: Floats, most: int, power: float) -> Projection:
    """Centre the features, keep at most `most` principal components, and raise their relative sizes to `power`."""
    plain = Projection(sample.mean(axis=0, dtype=float), None)
    if sample.shape[1] <= most and power == 1:
        return plain
    axes = principal_axes(centred := plain(sample), most)
    variances = np.square(centred @ axes).mean(axis=0)
    return Projection(plain.mean, axes * (variances / variances[:1] + _FAINT) ** np.float32((power - 1) / 2))


@serial_blas()
def describe_reduced(
    crystals: Sequence[Crystal],
    describe: Callable[[Sequence[Crystal]], Arrays],
    most: int,
    label: str,
    power: Callable[[str], float] = lambda _: 1.0,
) -> Arrays:
    """Centred features (crystals, at most `most`) for each block that `describe` gives, with its own `power`."""
    sampled = sample_rows(len(crystals), SAMPLE)
    others = np.setdiff1d(np.arange(len(crystals)), sampled)

    def raw(rows: Floats) -> Arrays:
        return describe([copy(crystals[row]) for row in rows])  # the bonds found for a copy do not stay in memory

    chunks = blocks(len(sampled), _CHUNK), blocks(len(others), _CHUNK)
    total = len(chunks[0]) + len(chunks[1])
    with part_of(label, 0, total):
        parts = thread_map(lambda part: raw(sampled[part]), chunks[0], label)

    def start(name: str) -> tuple[Projection, Floats]:
        sample = np.concatenate([part[name] for part in parts])
        projection = learn_projection(sample, most, power(name))
        reduced = projection(sample)
        features = np.empty((len(crystals), reduced.shape[1]), np.float32)
        features[sampled] = reduced
        return projection, features

    with part_of(label, len(chunks[0]), total, counted=False):
        started = dict(zip(parts[0], thread_map(start, list(parts[0]), label), strict=True))
    parts.clear()

    def fill(part: slice) -> None:
        for name, features in raw(others[part]).items():
            started[name][1][others[part]] = started[name][0](features)

    with part_of(label, len(chunks[0]), total):
        thread_map(fill, chunks[1], label)
    return {name: features for name, (_, features) in started.items()}
