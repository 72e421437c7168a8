"""What derivatives teach of a level's linear terms.

The process is conditioned on the derivatives first, in the space of its weights, and then on the values. The order
does not matter, and this one leaves the values an ordinary Gaussian process with another mean and
other features, so that the cost of a prediction does not grow with the derivatives.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.conjugate import Regression
from mfnb.core.designs import sample_rows
from mfnb.core.gradients import Gradients, Observed, fit_weights, mean_squares
from mfnb.core.hyperparameters import Recipe
from mfnb.core.kernels import Changes, LogNormal, Term
from mfnb.core.lower_levels import BELOW

KINDS = 4  # of motion
_TUNING_DERIVATIVES = 500  # the weights gain little from more
_ABSURD = 8  # a crystal whose derivatives are this many times the usual size is left out: its forces are faulty
_PRESSURE_SD = 30  # in typical derivatives; as good as flat
_UNTAUGHT = 0.02  # a direction whose variance the derivatives lower by a smaller share keeps it
_ROUNDING = 1e-10  # of the largest squared singular value

# The priors that the values then meet. They leave the values room to overrule the derivatives.
_TAUGHT_WEIGHT = LogNormal(median=1.0, spread=0.7)
_MEAN_WEIGHT = LogNormal(median=0.005, spread=1.4)  # the variance of a factor on all that the derivatives foretell
_OTHER_TERMS = 0.15  # what remains of the weights of terms without derivatives
OTHER_NOISE = 0.1  # and of the white noise, whose prior stood in for what a few values cannot learn
_SHARED_SPREAD = 0.7  # the derivatives have set the scale


class Lesson(NamedTuple):
    """The weights of the linear terms, in units of their prior sd, given m derivatives with whitened noise.

    Those derivatives are `patterns` x `strengths` x `directions`' times the weights, plus noise.
    """

    sds: Floats  # (d,) the prior sd of each feature's weight
    noises: Floats  # (kinds,) the variance of a derivative's noise
    weights: Floats  # (d,) their mean, in standard units
    directions: Floats  # (d + nuisances, r)
    strengths: Floats  # (r,)
    patterns: Floats  # (m, r)
    misses: Floats  # (m,) what the mean leaves of the whitened derivatives
    rows: Ints  # (m,) their crystals
    kinds: Ints  # (m,) their motions'


def linear_terms(recipe: Recipe) -> list[Term]:
    """The terms that derivatives can teach."""
    return [term for term in recipe.terms if term.derivative]


def learn(recipe: Recipe, gradients: Gradients, scale: float) -> Lesson:
    """Condition a recipe's linear terms on derivatives. `scale` is the standard unit of the values."""
    gradients = _without_absurd(gradients)
    terms = linear_terms(recipe)
    observed = _observed(recipe, gradients, scale)
    crystals = np.unique(gradients.rows)
    enough = max(len(crystals) * _TUNING_DERIVATIVES // len(gradients.rows), 1)
    tuning = np.isin(gradients.rows, crystals[sample_rows(len(crystals), enough)])
    sample = Observed(
        values=observed.values[tuning],
        kinds=observed.kinds[tuning],
        blocks=[block[tuning] for block in observed.blocks],
        nuisances=observed.nuisances[tuning],
    )
    weights = fit_weights(sample, [term.weight for term in terms], recipe.shared_spread, KINDS)

    sds = np.repeat(np.sqrt(weights.terms), [block.shape[1] for block in observed.blocks])
    noise_sds = np.sqrt(weights.noises)[observed.kinds]
    design = np.hstack([np.hstack(observed.blocks) * sds, observed.nuisances]) / noise_sds[:, None]
    values = observed.values / noise_sds
    patterns, strengths, directions = _decomposed(design)
    mean = directions @ (strengths / (1 + strengths**2) * (values @ patterns))
    taught = strengths**2 > _UNTAUGHT
    return Lesson(
        sds=sds,
        noises=weights.noises,
        weights=sds * mean[: len(sds)],
        directions=directions[:, taught].astype(np.float32),
        strengths=strengths[taught],
        patterns=patterns[:, taught].astype(np.float32),
        misses=values - design @ mean,
        rows=gradients.rows,
        kinds=gradients.kinds,
    )


def _without_pressure(gradients: Gradients, values: Floats) -> Floats:
    swelling = gradients.swelling
    pressures = values[swelling != 0] / swelling[swelling != 0]
    if not len(pressures):
        return values
    order = np.argsort(pressures)
    weights = np.cumsum(np.abs(swelling[swelling != 0])[order])
    return np.asarray(values - swelling * pressures[order[weights.searchsorted(weights[-1] / 2)]])


def _without_absurd(gradients: Gradients) -> Gradients:
    _, owners = np.unique(gradients.rows, return_inverse=True)
    values = _without_pressure(gradients, gradients.values - gradients.changes[BELOW])
    squares = np.bincount(owners, values**2) / np.bincount(owners)
    sound = squares <= _ABSURD**2 * np.quantile(squares, 0.5, method="lower")
    return gradients if sound.all() else gradients.subset(sound[owners])


def _observed(recipe: Recipe, gradients: Gradients, scale: float) -> Observed:
    values = _without_pressure(gradients, gradients.values - recipe.slope * gradients.changes[BELOW]) / scale
    typical = np.sqrt(mean_squares(values, gradients.kinds, KINDS))[gradients.kinds]
    nuisances = np.column_stack([gradients.swelling, gradients.guesses])
    sizes = np.linalg.norm(nuisances, axis=0)
    nuisances *= np.linalg.norm((nuisances != 0) * typical[:, None], axis=0) / np.where(sizes > 0, sizes, 1)
    nuisances[:, 0] *= _PRESSURE_SD
    return Observed(values, gradients.kinds, blocks_of(linear_terms(recipe), gradients.changes), nuisances)


def blocks_of(terms: list[Term], changes: Changes) -> list[Floats]:
    """For each of the `linear_terms`, (m, d) the derivatives of its features."""
    return [term.derivative(changes) for term in terms if term.derivative]


def _decomposed(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V with `matrix` = U diag(s) V'. The smaller Gram matrix gives them several times faster than an SVD."""
    if len(matrix) > matrix.shape[1]:
        right, strengths, left = _decomposed(matrix.T)
        return left, strengths, right
    squares, left = np.linalg.eigh(matrix @ matrix.T)
    real = squares > _ROUNDING * squares[-1]
    strengths = np.sqrt(squares[real])
    return left[:, real], strengths, matrix.T @ (left[:, real] / strengths)


class _TaughtFeatures:
    """Features (crystals, d) whose products are the covariance that a lesson leaves. Rows are worked out on demand."""

    def __init__(self, terms: list[Term], lesson: Lesson) -> None:
        self.shape = (len(terms[0].features), len(lesson.directions))
        self._terms = terms
        self._lesson = lesson
        self._losses = (1 - 1 / np.sqrt(1 + lesson.strengths**2)).astype(np.float32)
        self._rows = np.empty(self.shape, np.float32)
        self._is_done = np.zeros(self.shape[0], bool)

    def __getitem__(self, rows: Ints) -> Floats:
        if len(new := rows[~self._is_done[rows]]):
            self._rows[new] = self._taught([term.features[new] for term in self._terms])
            self._is_done[new] = True
        return np.asarray(self._rows[rows])

    def derivative(self, changes: Changes) -> Floats:
        """(m, d) the derivatives of these features."""
        return self._taught(blocks_of(self._terms, changes))

    def _taught(self, blocks: list[Floats]) -> Floats:
        whitened = _whitened(blocks, self._lesson)
        directions = self._lesson.directions
        whitened -= (whitened @ directions * self._losses) @ directions.T
        return whitened


def _whitened(blocks: list[Floats], lesson: Lesson) -> Floats:
    """Features times their weights' prior sds, then zeros for the nuisances."""
    whitened = np.zeros((len(blocks[0]), len(lesson.directions)), np.float32)
    whitened[:, : len(lesson.sds)] = np.hstack(blocks) * lesson.sds.astype(np.float32)
    return whitened


class Taught:
    """A recipe after a lesson. `mean` (crystals,) is what the derivatives foretell, in standard units per size."""

    def __init__(self, recipe: Recipe, lesson: Lesson) -> None:
        self.lesson = lesson
        self._terms = linear_terms(recipe)
        ends = np.cumsum([term.features.shape[1] for term in self._terms])
        weights = np.split(lesson.weights.astype(np.float32), ends[:-1])
        self.mean = np.sum([term.features @ own for term, own in zip(self._terms, weights, strict=True)], axis=0)
        features = _TaughtFeatures(self._terms, lesson)
        others = [term for term in recipe.terms if not term.derivative]
        self.recipe = replace(
            recipe,
            terms=(
                Term("taught", cast(Floats, features), "linear", _TAUGHT_WEIGHT, derivative=features.derivative),
                Term("foretold", self.mean[:, None], "linear", _MEAN_WEIGHT),
                *(replace(term, weight=term.weight.times(_OTHER_TERMS)) for term in others),
            ),
            noise=recipe.noise.times(OTHER_NOISE),
            shared_spread=_SHARED_SPREAD,
        )

    def leave_one_out(self, fit: Regression, rows: Ints, sizes: Floats, weight: float) -> tuple[Floats, Floats]:
        """`Regression.leave_one_out`, where a crystal's derivatives are left out with its value.

        Args:
            fit: The regression on this recipe.
            rows: (n,) the crystals of its values.
            sizes: (n,) theirs.
            weight: That of the recipe's first term.
        """
        lesson = self.lesson
        residuals, variances = fit.leave_one_out()
        squares = lesson.strengths**2
        along = _whitened([term.features[rows] for term in self._terms], lesson) @ lesson.directions
        gains = (sizes[:, None] * along * (lesson.strengths / (1 + squares))) @ lesson.patterns.T  # of means, (n, m)
        pulled = fit.precision() @ gains
        weights = lesson.misses / weight - fit.weights @ gains
        for place in np.flatnonzero(np.isin(rows, lesson.rows) & (residuals != 0)):
            own = np.flatnonzero(lesson.rows == rows[place])
            patterns = lesson.patterns[own].astype(float)
            precision = (np.eye(len(own)) - patterns * (squares / (1 + squares)) @ patterns.T) / weight
            precision += gains[:, own].T @ pulled[:, own]
            share = np.linalg.solve(precision, pulled[place, own])
            pull = residuals[place] / variances[place] + share @ weights[own]
            variances[place] = 1 / (1 / variances[place] - share @ pulled[place, own])
            residuals[place] = pull * variances[place]
        return residuals, variances
