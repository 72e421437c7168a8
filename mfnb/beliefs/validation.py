"""How far to trust a model: its cross-validated errors beside those of a straight line."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Chain, Path
from mfnb.core.arrays import Bools, Floats
from mfnb.core.autoregressive import Values
from mfnb.core.estimate import Estimate
from mfnb.core.mixtures import Mixture
from mfnb.core.progress import part_of

INTERVAL = (0.025, 0.975)  # the chances below the ends of a 95 % interval
FEWEST = 4  # values; with fewer, a line through the others has no error bar
_FOLDS = 10
_REFIT_BELOW = 150  # with more values, leaving one out hardly moves the hyperparameters
_LITTLE = 0.8  # the model has learned little unless it gets under this share of the line's error
_CURVE_POINTS = 5
_CURVE_SHARE = 0.8  # of the values that the largest fit of a learning curve uses
_CURVE_MOST = 500  # values that one of its fits uses, or is tested on
_CURVE_REPEATS, _CURVE_REPEATS_IF_MANY = 4, 2


@dataclass(frozen=True)
class Validation:
    """`table`, indexed by id, holds each value, its prediction from the other values (mean, sd, lower, upper), the
    `chance_below` and the `crps` that this gave the value, and the straight line's prediction (line, line_lower,
    line_upper). With too few values it is empty and the scores are NaN."""

    table: pd.DataFrame
    unit: str
    baseline: str
    learned_from: str

    def _error(self, column: str) -> float:
        return float((self.table[column] - self.table["value"]).abs().mean())

    def _inside(self, lower: str, upper: str) -> float:
        return float(self.table["value"].between(self.table[lower], self.table[upper]).mean())

    @property
    def mae(self) -> float:
        """The model's mean absolute error."""
        return self._error("mean")

    @property
    def line_mae(self) -> float:
        """That of a straight line on the level below, or of the mean if there is none."""
        return self._error("line")

    @property
    def coverage(self) -> float:
        """The share of values inside the model's 95 % intervals."""
        return self._inside("lower", "upper")

    @property
    def line_coverage(self) -> float:
        """The same for the straight line."""
        return self._inside("line_lower", "line_upper")

    @property
    def crps(self) -> float:
        """The model's mean continuous ranked probability score."""
        return float(self.table["crps"].mean())

    @property
    def learned_little(self) -> bool:
        """Whether the model is hardly better than the baseline."""
        return bool(self.mae >= _LITTLE * self.line_mae)

    def __str__(self) -> str:
        if self.table.empty:
            return (
                f"With fewer than {FEWEST} values the model cannot be checked, and its error bars rest on its priors."
            )
        unit = f" {self.unit}" if self.unit else ""
        text = (
            f"Cross-validated on {len(self.table):,} values, the mean error is {self.mae:.3g}{unit}, and "
            f"{self.coverage:.0%} lie in their 95% intervals. {self.baseline} gives {self.line_mae:.3g}{unit} and "
            f"{self.line_coverage:.0%}."
        )
        if not self.learned_from:
            return text + " There are no structures or descriptors to learn more from."
        if self.learned_little:
            return (
                text
                + f" So far the {self.learned_from} have taught the model little: go by the intervals, not the order."
            )
        return text + f" The {self.learned_from} remove {1 - self.mae / self.line_mae:.0%} of that error."


def cross_validate(chain: Chain, level: str) -> Validation:
    """Predict each value at a level from the others, refitting the hyperparameters while the values are few."""
    path = chain.path(level)
    data = chain.data[level]
    if len(data.rows) < FEWEST:
        data = data.subset(np.arange(0))
        predicted = _judged(data, np.empty(0), Mixture.normal(np.empty(0)))
    else:
        belief = chain.fitted(path)
        estimate = belief if isinstance(belief, Estimate) else chain.estimate(path, chain.fit(path, data))
        data = data.subset(np.isin(data.rows, estimate.posterior.training.rows))
        predicted = (
            _refitted(chain, path, estimate, data) if len(data.rows) < _REFIT_BELOW else _left_out(estimate, data)
        )

    below = _level_below(chain, path)
    is_checked = np.zeros(len(data.rows), bool)  # the only values of a species cannot be predicted from the others
    line = np.zeros(len(data.rows))
    line_width = np.zeros(len(data.rows))
    for held in _folds(len(data.rows)):
        line[held], line_width[held] = data.subset(~held).line(below, data.rows[held])
        is_checked[held] = ~data.makeup.lacks_offset(data.rows[~held])[data.rows[held]]
    table = predicted.loc[data.rows].assign(line=line, line_lower=line - line_width, line_upper=line + line_width)
    return Validation(
        table=table.set_axis(chain.pool.ids[data.rows])[is_checked],
        unit=chain.property.unit,
        baseline=f"A straight line on {path[-2]}" if len(path) > 1 else "The mean of the values",
        learned_from=chain.features(level).title,
    )


def _folds(count: int) -> list[Bools]:
    folds = min(count, _FOLDS)
    return [np.arange(count) % folds == fold for fold in range(folds)]


def _judged(data: Values, mean: Floats, deviations: Mixture) -> pd.DataFrame:
    """By row, some values beside their predictions. An error bar widens a prediction."""
    deviations = deviations.plus(Mixture.normal(data.errors))
    columns = {
        "value": data.values,
        "mean": mean,
        "sd": np.sqrt(deviations.variance),
        "lower": mean + deviations.quantile(INTERVAL[0]),
        "upper": mean + deviations.quantile(INTERVAL[1]),
        "chance_below": deviations.chance_below(data.values - mean),
        "crps": deviations.crps(data.values - mean),
    }
    return pd.DataFrame(columns, data.rows)


def _left_out(estimate: Estimate, data: Values) -> pd.DataFrame:
    expected = estimate.posterior.left_out()
    return _judged(data, expected.mean, estimate.held_out(estimate.posterior, data.rows, expected.variance))


def _refitted(chain: Chain, path: Path, estimate: Estimate, data: Values) -> pd.DataFrame:
    parts = []
    folds = _folds(len(data.rows))
    for done, fold in enumerate(folds):
        held = data.subset(fold)
        with part_of("Cross-validating", done, len(folds), counted=False):
            refit = chain.fit(path, data.subset(~fold))
        expected = refit.moments(held.rows)
        parts.append(_judged(held, expected.mean, estimate.held_out(refit, held.rows, expected.variance)))
    return pd.concat(parts)


def learning_curve(chain: Chain, level: str, rng: np.random.Generator) -> pd.DataFrame:
    """One row per fit to a random part of the values: their count (under the level's name), mae and line_mae."""
    path = chain.path(level)
    data = chain.data[level]
    count = len(data.rows)
    below = _level_below(chain, path)
    sizes = np.empty(0, int)
    if count >= 2 * FEWEST:
        largest = min(_CURVE_SHARE * count, _CURVE_MOST)
        sizes = np.unique(np.geomspace(FEWEST, largest, _CURVE_POINTS).round().astype(int))
    orders = [rng.permutation(count) for _ in range(_CURVE_REPEATS if count < _REFIT_BELOW else _CURVE_REPEATS_IF_MANY)]
    rows: list[tuple[int, float, float]] = []
    for order, size in product(orders, sizes):
        used = order[:size]
        held = order[size : size + _CURVE_MOST]
        held = held[~data.makeup.lacks_offset(data.rows[used])[data.rows[held]]]
        if not len(held):
            continue
        with part_of("Tracing the learning curve", len(rows), len(orders) * len(sizes), counted=False):
            mean, _ = chain.fit(path, data.subset(used)).moments(data.rows[held])
        line, _ = data.subset(used).line(below, data.rows[held])
        rows.append((size, np.abs(mean - data.values[held]).mean(), np.abs(line - data.values[held]).mean()))
    return pd.DataFrame(rows, columns=[level, "mae", "line_mae"])


def _level_below(chain: Chain, path: Path) -> Floats:
    return chain.fitted(path[:-1]).mean if len(path) > 1 else np.zeros(len(chain.pool))
