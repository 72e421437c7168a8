"""How far to trust a model: its cross-validated errors beside those of a straight line."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from mfnb.core import scores
from mfnb.core.arrays import Floats
from mfnb.core.autoregressive import Posterior
from mfnb.core.progress import part_of
from mfnb.study.model import Model

FEWEST = 4
_REFIT_BELOW = 150  # with more values, leaving one out hardly moves the hyperparameters
_LITTLE = 0.8  # the model has learned little unless it gets under this share of the line's error


@dataclass(frozen=True)
class Validation:
    """`table`, indexed by id, holds each value, its prediction from the other values (mean, sd, lower, upper) and
    the straight line's (line, line_lower, line_upper). With too few values it is empty and the scores are NaN."""

    table: pd.DataFrame
    dof: float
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
        errors = (self.table["value"] - self.table["mean"]).to_numpy()
        return float(pd.Series(scores.crps(errors, self.table["sd"].to_numpy(), self.dof)).mean())

    @property
    def learned_little(self) -> bool:
        """Whether the model is hardly better than the baseline."""
        return bool(self.mae > _LITTLE * self.line_mae)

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


def cross_validate(model: Model, level: str, ids: pd.Index) -> Validation:
    """Predict each value at a level from the others, refitting the hyperparameters while the values are few."""
    chain, data, posterior = model.chain(level), model.data[level], model.posterior(level)
    if len(data.rows) >= _REFIT_BELOW:
        posterior = posterior if isinstance(posterior, Posterior) else model.fit(chain, data)
        data = data.subset(np.isin(data.rows, posterior.training.rows))
    elif len(data.rows) < FEWEST:
        data = data.subset(np.arange(0))
    count, dof = len(data.rows), np.inf
    below = _level_below(model, chain)[data.rows]
    mean, variance, line, line_width = np.zeros((4, count))
    folds = min(count, 10)
    for fold in range(folds):
        held = np.arange(count) % folds == fold
        line[held], line_width[held] = scores.straight_line(below[~held], data.values[~held], below[held])
        if count < _REFIT_BELOW:
            with part_of("Cross-validating", fold, folds, counted=False):
                refit = model.fit(chain, data.subset(~held))
            mean[held], variance[held] = refit.moments(data.rows[held])
            variance[held] += data.errors[held] ** 2
            dof = refit.dof
    if count >= _REFIT_BELOW and isinstance(posterior, Posterior):
        (mean, variance), dof = posterior.left_out(), posterior.dof
        variance += data.errors**2
    width = scores.half_width(np.sqrt(variance), dof)
    columns = {
        "value": data.values,
        "mean": mean,
        "sd": np.sqrt(variance),
        "lower": mean - width,
        "upper": mean + width,
    }
    columns |= {"line": line, "line_lower": line - line_width, "line_upper": line + line_width}
    baseline = f"A straight line on {chain[-2]}" if len(chain) > 1 else "The mean of the values"
    return Validation(pd.DataFrame(columns, ids[data.rows]), dof, model.property.unit, baseline, model.descriptor.title)


def learning_curve(model: Model, level: str, rng: np.random.Generator) -> pd.DataFrame:
    """One row per fit to a random part of the values: their count (under the level's name), mae and line_mae."""
    chain, data, rows = model.chain(level), model.data[level], list[tuple[int, float, float]]()
    count, below = len(data.rows), _level_below(model, chain)[data.rows]
    sizes = np.unique(np.geomspace(4, min(0.8 * count, 500), 5).round().astype(int)) if count >= 8 else []
    orders = [rng.permutation(count) for _ in range(4 if count < _REFIT_BELOW else 2)]
    for order, size in product(orders, sizes):
        used, held = order[:size], order[size : size + 500]
        with part_of("Tracing the learning curve", len(rows), len(orders) * len(sizes), counted=False):
            mean = model.fit(chain, data.subset(used)).moments(data.rows[held])[0]
        line = scores.straight_line(below[used], data.values[used], below[held])[0]
        rows.append((size, *np.abs(np.array([mean, line]) - data.values[held]).mean(axis=1)))
    return pd.DataFrame(rows, columns=[level, "mae", "line_mae"])


def _level_below(model: Model, chain: tuple[str, ...]) -> Floats:
    return model.fitted(chain[:-1]).mean if len(chain) > 1 else np.zeros(model.data[chain[-1]].size)
