"""What a study believes about one property at one level."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mfnb.core import ranks, scores
from mfnb.core.arrays import Floats, Ints
from mfnb.core.autoregressive import Posterior
from mfnb.core.progress import part_of
from mfnb.core.threads import blocks
from mfnb.crystals.landscape import Landscape, as_numbers
from mfnb.errors import InputError, require_count
from mfnb.names import chance_text, listed
from mfnb.study.model import Model
from mfnb.study.validation import Validation, cross_validate, learning_curve

DRAWS = 4000
_HOPELESS = 1e-6  # crystals less likely than this to pass the leaders are left out of the draws
_MOST_CONTENDERS = 8000
_CELLS = 16_000_000  # crystals x draws held at once


@dataclass(frozen=True)
class Ranking:
    """`table`, indexed by id and best first: rank, p_best, p_top, then the prediction's columns.

    `confidence` is the probability that the first `top` rows are the true top set.
    """

    table: pd.DataFrame
    top: int
    confidence: float

    def __str__(self) -> str:
        which = (
            "the leader is the true best" if self.top == 1 else f"the leading {self.top} are the true top {self.top}"
        )
        return f"The chance that {which} is {chance_text(self.confidence, self.table['sd'].any())}."


class Prediction:
    """A joint distribution over every crystal's value. It does not change when the study does."""

    def __init__(self, landscape: Landscape, model: Model, level: str, seed: int, relative: bool = False) -> None:
        self.landscape, self.model, self.level, self.seed, self.relative = landscape, model, level, seed, relative
        self.posterior = model.posterior(level)
        self.name, self.unit, self.sign = model.property.name, model.property.unit, model.property.sign
        self._mean, self._sd = self.posterior.mean, np.sqrt(self.posterior.variance)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Indexed by id: mean, sd, lower and upper (95 %), and whether the value is computed."""
        width = scores.half_width(self._sd, self.posterior.dof)
        columns = {"mean": self._mean, "sd": self._sd, "lower": self._mean - width, "upper": self._mean + width}
        columns = {name: np.maximum(values, self.model.floor(self.level)) for name, values in columns.items()}
        return pd.DataFrame(columns | {"computed": self.model.computed[self.level]}, self.landscape.ids)

    @property
    def label(self) -> str:
        """Such as "pbe energy (kJ/mol)"."""
        return self.model.property.label(self.level, self.relative)

    @cached_property
    def validation(self) -> Validation:
        """The cross-validated error and coverage, beside those of a straight line."""
        return cross_validate(self.model, self.level, self.landscape.ids)

    @cached_property
    def learning_curve(self) -> pd.DataFrame:
        """The errors (mae, line_mae) of fits to random parts of the recorded values, on the rest, by their count."""
        return learning_curve(self.model, self.level, np.random.default_rng(self.seed))

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """Recorded values that the others contradict, indexed by id: value, expected, sd. The fit discounts them."""
        columns: dict[str, Floats] = {"value": np.empty(0), "expected": np.empty(0), "sd": np.empty(0)}
        if not isinstance(self.posterior, Posterior) or not self.posterior.suspect.any():
            return pd.DataFrame(columns, self.landscape.ids[:0])
        rows, (mean, variance) = self.posterior.training.rows, self.posterior.left_out()
        values = self.posterior.centre + self.posterior.scale * self.posterior.training.values
        columns = {"value": values, "expected": mean, "sd": np.sqrt(variance)}
        return pd.DataFrame(columns, self.landscape.ids[rows])[self.posterior.suspect]

    @property
    def notes(self) -> list[str]:
        """Sentences on anything unusual about the model or its data."""
        if not isinstance(self.posterior, Posterior):
            return ["Every crystal is computed at this level."]
        notes = list(self.model.descriptor.notes)
        for level in self.model.observed[: self.model.observed.index(self.level)]:
            if self.model.outnumbered(level, self.level):
                notes.append(f"Level {level} is left out while it has under half as many values as a level above it.")
        if self.relative:
            notes.append("The level has no gas-phase reference, so energies are relative to its lowest computed one.")
        if len(self.outliers):
            notes.append(f"Check the value of {listed(self.outliers.index)}: the other values contradict it.")
        if (used := len(self.posterior.training.rows)) < (held := len(self.model.data[self.level].rows)):
            notes.append(f"The fit uses {used:,} of the {held:,} values; the others count for their own crystals only.")
        return notes

    def summary(self) -> str:
        """How far to trust the prediction, in plain words."""
        checked = [str(self.validation)] if isinstance(self.posterior, Posterior) else []
        return " ".join(checked + self.notes)

    def __repr__(self) -> str:
        return f"<Prediction of {self.label} for {len(self.landscape):,} crystals. {self.summary()}>"

    def sample(self, n: int, rng: np.random.Generator | int | None = None, ids: Iterable[str] | None = None) -> Floats:
        """(n, crystals) joint draws through every level, for `ids` or for all crystals in the table's order."""
        rows = np.arange(len(self.landscape)) if ids is None else self.landscape.rows(ids)
        parts = self._deviations(rows, require_count(n, "n"), np.random.default_rng(self.seed if rng is None else rng))
        return np.maximum(self._mean[rows] + np.hstack(list(parts)).T, self.model.floor(self.level))

    def _deviations(self, rows: Ints, count: int, rng: np.random.Generator) -> Iterator[Floats]:
        for part in blocks(count, max(_CELLS // max(len(rows), 1), 1)):
            with part_of("Drawing from the model", part.start, count, counted=False):
                draws = self.posterior.deviations(rows, part.stop - part.start, rng)
            yield draws

    def _losses(self, rows: Ints, count: int) -> Iterator[Floats]:
        """Blocks (rows, draws) of single-precision draws, shifted and signed so that lower is better."""
        means = self.sign * self._mean[rows]
        offsets = (means - np.median(means)).astype(np.float32)[:, None]
        return (offsets + self.sign * part for part in self._deviations(rows, count, np.random.default_rng(self.seed)))

    def _contenders(self, rivals: Ints) -> Ints:
        """The `rivals`, then the crystals with any chance of passing the worst of them, likeliest first."""
        losses = self.sign * self._mean
        chance = scores.chance_below(
            losses[rivals].max() - losses, self._sd + self._sd[rivals].max(), self.posterior.dof
        )
        chance[rivals] = 0
        order = np.argsort(-chance, kind="stable")[: min(np.count_nonzero(chance > _HOPELESS), _MOST_CONTENDERS)]
        return np.concatenate([rivals, order])

    def ranking(self, top: int = 5, draws: int = DRAWS) -> Ranking:
        """Rank by the mean, with each crystal's chance of being the best and of being in the `top`."""
        top = min(require_count(top, "top"), len(self.landscape))
        order = np.argsort(self.sign * self._mean, kind="stable")
        rows = self._contenders(order[:top])
        (best, within), settled = np.zeros((2, len(order))), 0
        for losses in self._losses(rows, require_count(draws, "draws")):
            best[rows] += ranks.top_counts(losses, 1)[0]
            within[rows] += ranks.top_counts(losses, top)[0]
            settled += int(ranks.leads(losses, np.arange(top)).sum())
        columns = {"rank": np.arange(1, len(order) + 1), "p_best": best[order] / draws, "p_top": within[order] / draws}
        return Ranking(pd.DataFrame(columns, self.landscape.ids[order]).join(self.table), top, settled / draws)

    def rank_draws(self, ids: Iterable[str] | None = None, draws: int = 1000) -> pd.DataFrame:
        """The rank in the whole landscape of each of `ids` (columns) in each joint draw (rows)."""
        wanted = np.arange(len(self.landscape)) if ids is None else pd.unique(self.landscape.rows(ids))
        parts = [ranks.ranks_of(losses)[: len(wanted)] for losses in self._losses(self._contenders(wanted), draws)]
        return pd.DataFrame(np.hstack(parts).T, columns=self.landscape.ids[wanted])

    def probability_below(self, id: str, other: str) -> float:
        """The probability that the value of `id` lies below that of `other`."""
        rows = self.landscape.rows([id, other])
        covariance = self.posterior.covariance(rows, rows)
        sd = np.sqrt(max(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1], 0))
        return float(scores.chance_below(np.diff(self._mean[rows])[0], sd, self.posterior.dof))

    def probability_any_better(self, known: str | Iterable[str], draws: int = DRAWS) -> float:
        """The probability that some other crystal beats (for energy: lies below) all of the `known` ones."""
        rivals = pd.unique(self.landscape.rows(known))
        if not len(rivals):
            raise InputError("No known form is given. Name at least one crystal.")
        count, beaten = len(rivals), 0
        for losses in self._losses(self._contenders(rivals), draws):
            beaten += np.count_nonzero(losses[count:].min(axis=0, initial=np.inf) < losses[:count].min(axis=0))
        return beaten / draws

    def score(self, truth: pd.Series) -> dict[str, float]:
        """MAE, CRPS, 95 % coverage and Kendall's tau against true values by id, on the crystals not computed."""
        from scipy.stats import kendalltau

        truth = as_numbers(truth, "The list of true values").dropna()
        table = self.table.iloc[self.landscape.rows(truth.index)].assign(truth=truth.to_numpy())
        table = table[~table["computed"]]
        errors = table["truth"] - table["mean"]
        return {
            "mae": float(errors.abs().mean()),
            "crps": float(pd.Series(scores.crps(errors.to_numpy(), table["sd"].to_numpy(), self.posterior.dof)).mean()),
            "coverage": float(table["truth"].between(table["lower"], table["upper"]).mean()),
            "kendall": float(kendalltau(table["truth"], table["mean"])[0]) if len(table) > 1 else np.nan,
        }

    def kendall_draws(self, truth: pd.Series, draws: int = 200) -> Floats:
        """(draws,) Kendall's tau between true values by id and each joint draw."""
        from scipy.stats import kendalltau

        return np.array([kendalltau(truth, draw)[0] for draw in self.sample(draws, ids=truth.index)])
