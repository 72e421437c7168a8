"""What a study believes about one property at one level."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mfnb.beliefs.chain import Chain
from mfnb.beliefs.validation import Validation, cross_validate, learning_curve
from mfnb.core import ranks, scores
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.autoregressive import Posterior
from mfnb.core.progress import part_of
from mfnb.core.threads import blocks
from mfnb.crystals.landscape import as_numbers
from mfnb.errors import InputError, require_count
from mfnb.names import chance_text, listed

DRAWS = 4000  # a probability is then known to under one per cent
_HOPELESS = 1e-6  # crystals less likely than this to pass the leaders are left out of the draws
_MOST_CONTENDERS = 8000  # crystals in the draws, which bounds their time
_CELLS = 16_000_000  # crystals x draws held at once


@dataclass(frozen=True)
class Ranking:
    """`table`, indexed by id and best first: rank, p_best, p_top, then the prediction's columns.

    Ranks and probabilities count packings, and energies are ranked within each composition. The crystals that stand
    for no packing, and those that are held back, come last. `confidence` is the probability that the crystals of the
    first `top` ranks are the true top set.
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

    def __init__(self, chain: Chain, level: str, seed: int) -> None:
        self.chain = chain
        self.pool = chain.pool
        self.level = level
        self.seed = seed
        self.name = chain.property.name
        self.unit = chain.property.unit
        self.sign = chain.property.sign
        self.relative = level in chain.relative
        self.posterior = chain.fitted(chain.path(level))
        self._mean = self.posterior.mean
        self._sd = np.sqrt(self.posterior.variance)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Indexed by id: mean, sd, lower and upper (95 %), and whether the value is computed."""
        width = scores.half_width(self._sd, self.posterior.dof)
        columns = {"mean": self._mean, "sd": self._sd, "lower": self._mean - width, "upper": self._mean + width}
        columns = {name: np.maximum(values, self.chain.floor(self.level)) for name, values in columns.items()}
        return pd.DataFrame(columns | {"computed": self.chain.computed[self.level]}, self.pool.ids)

    @property
    def label(self) -> str:
        """Such as "pbe energy (kJ/mol)"."""
        return self.chain.property.label(self.level, self.relative)

    @cached_property
    def validation(self) -> Validation:
        """The cross-validated error and coverage, beside those of a straight line."""
        return cross_validate(self.chain, self.level)

    @cached_property
    def learning_curve(self) -> pd.DataFrame:
        """The errors (mae, line_mae) of fits to random parts of the recorded values, on the rest, by their count."""
        return learning_curve(self.chain, self.level, np.random.default_rng(self.seed))

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """Recorded values that the others contradict, indexed by id: value, expected, sd. The fit discounts them."""
        columns: dict[str, Floats] = {"value": np.empty(0), "expected": np.empty(0), "sd": np.empty(0)}
        if not isinstance(self.posterior, Posterior) or not self.posterior.suspect.any():
            return pd.DataFrame(columns, self.pool.ids[:0])
        rows, (mean, variance) = self.posterior.training.rows, self.posterior.left_out()
        values = self.posterior.centre + self.posterior.scale * self.posterior.training.values
        columns = {"value": values, "expected": mean, "sd": np.sqrt(variance)}
        return pd.DataFrame(columns, self.pool.ids[rows])[self.posterior.suspect]

    @property
    def notes(self) -> list[str]:
        """Sentences on anything unusual about the model or its data."""
        if not isinstance(self.posterior, Posterior):
            return ["Every crystal is computed at this level.", *self._held_notes]
        notes = list(self.chain.features(self.level).notes)
        for level in self.chain.observed[: self.chain.observed.index(self.level)]:
            if self.chain.is_outnumbered(level, self.level):
                notes.append(f"Level {level} is left out while it has under half as many values as a level above it.")
        if self.relative:
            notes.append("The level has no gas-phase reference, so energies are relative to its lowest computed one.")
        if len(self.outliers):
            notes.append(f"Check the value of {listed(self.outliers.index)}: the other values contradict it.")
        if (used := len(self.posterior.training.rows)) < (held := len(self.chain.data[self.level].rows)):
            notes.append(f"The fit uses {used:,} of the {held:,} values; the others count for their own crystals only.")
        return notes + self._held_notes

    @property
    def _held_notes(self) -> list[str]:
        if not self.chain.held:
            return []
        ids = self.pool.ids[list(self.chain.held)]
        return [f"Kept out of the ranking until you accept or withdraw a flagged value: {listed(ids)}."]

    def summary(self) -> str:
        """How far to trust the prediction, in plain words."""
        checked = [str(self.validation)] if isinstance(self.posterior, Posterior) else []
        return " ".join(checked + self.notes)

    def __repr__(self) -> str:
        return f"<Prediction of {self.label} for {len(self.pool):,} crystals. {self.summary()}>"

    def sample(self, n: int, rng: np.random.Generator | int | None = None, ids: Iterable[str] | None = None) -> Floats:
        """(n, crystals) joint draws through every level.

        Args:
            n: How many.
            rng: A generator or a seed; by default the study's seed.
            ids: The crystals; by default all, in the table's order.
        """
        rows = np.arange(len(self.pool)) if ids is None else self.pool.rows(ids)
        parts = self._deviations(rows, require_count(n, "n"), np.random.default_rng(self.seed if rng is None else rng))
        return np.maximum(self._mean[rows] + np.hstack(list(parts)).T, self.chain.floor(self.level))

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

    def _comparable(self, rows: Ints) -> Bools:
        """(crystals,) the counted crystals that these rows compete with, or `InputError` if they are of two kinds."""
        groups = np.unique(self.chain.groups[rows])
        if len(groups) > 1:
            names = listed(self.pool.landscape.compositions.names[group] for group in groups)
            raise InputError(f"The energies of {names} cannot be compared. Use the hull, or one composition.")
        return np.asarray(self.chain.counted & np.isin(self.chain.groups, groups))

    def _contenders(self, rivals: Ints) -> Ints:
        """The `rivals`, then the packings with any chance of passing the worst of them, likeliest first."""
        losses = self.sign * self._mean
        chance = scores.chance_below(
            losses[rivals].max() - losses, self._sd + self._sd[rivals].max(), self.posterior.dof
        )
        chance[rivals] = 0
        chance[~self._comparable(rivals)] = 0
        order = np.argsort(-chance, kind="stable")[: min(np.count_nonzero(chance > _HOPELESS), _MOST_CONTENDERS)]
        return np.concatenate([rivals, order])

    def ranking(self, top: int = 5, draws: int = DRAWS) -> Ranking:
        """Rank by the mean, with each crystal's chance of being the best and of being in the top.

        Args:
            top: How many of the best count as the top.
            draws: The joint draws that the chances are counted in.
        """
        top = min(require_count(top, "top"), len(self.pool))
        draws = require_count(draws, "draws")
        chain = self.chain
        order = np.lexsort((self.sign * self._mean, chain.groups, ~chain.counted))
        rank = np.zeros(len(order), np.int64)
        best = np.zeros(len(order))
        within = np.zeros(len(order))
        confidence = 1.0
        for group in np.unique(chain.groups[chain.counted]):
            own = order[chain.counted[order] & (chain.groups[order] == group)]
            rank[own] = np.arange(1, len(own) + 1)
            leaders = own[:top]
            rows = self._contenders(leaders)
            settled = 0
            for losses in self._losses(rows, draws):
                best[rows] += ranks.top_counts(losses, 1)[0] / draws
                within[rows] += ranks.top_counts(losses, top)[0] / draws
                settled += int(ranks.leads(losses, np.arange(len(leaders))).sum())
            confidence *= settled / draws
        stands_for = self.pool.standing.copy()
        stands_for[list(chain.held)] = list(chain.held)
        ranked = pd.Series(rank[stands_for], self.pool.ids)
        columns = {
            "rank": ranked if ranked.all() else ranked.astype("Int64").mask(ranked == 0),
            "p_best": best[stands_for],
            "p_top": within[stands_for],
        }
        table = pd.DataFrame(columns, self.pool.ids).join(self.table)
        if self.pool.landscape.crystals:
            table["packing"] = self.pool.ids[self.pool.standing]
        if chain.groups.any():
            table["composition"] = np.array(self.pool.landscape.compositions.names)[chain.groups]
        return Ranking(table.iloc[order], top, confidence)

    def rank_draws(self, ids: Iterable[str] | None = None, draws: int = 1000) -> pd.DataFrame:
        """The rank of some crystals' packings (columns) in each joint draw (rows).

        Args:
            ids: The crystals; by default all that are ranked.
            draws: How many rows.
        """
        wanted = np.flatnonzero(self.chain.counted) if ids is None else pd.unique(self.pool.rows(ids))
        found: dict[int, Ints] = {}
        for group in np.unique(self.chain.groups[wanted]):
            rows = pd.unique(self.pool.standing[wanted[self.chain.groups[wanted] == group]])
            parts = [ranks.ranks_of(losses)[: len(rows)] for losses in self._losses(self._contenders(rows), draws)]
            found |= dict(zip(rows.tolist(), np.hstack(parts), strict=True))
        columns = [found[row] for row in self.pool.standing[wanted].tolist()]
        return pd.DataFrame(np.array(columns).T, columns=self.pool.ids[wanted])

    def probability_below(self, id: str, other: str) -> float:
        """The probability that the value of the crystal `id` lies below that of the crystal `other`."""
        rows = self.pool.rows([id, other])
        self._comparable(rows)
        covariance = self.posterior.covariance(rows, rows)
        sd = np.sqrt(max(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1], 0))
        return float(scores.chance_below(np.diff(self._mean[rows])[0], sd, self.posterior.dof))

    def probability_any_better(self, known: str | Iterable[str], draws: int = DRAWS) -> float:
        """The probability that another packing beats (for an energy: lies below) all of some crystals.

        Args:
            known: Their ids, or labels of known forms. Those of several compositions are each compared with their own.
            draws: The joint draws that it is counted in.
        """
        wanted = self.pool.packing_rows(known)
        if not len(wanted):
            raise InputError("No known form is given. Name at least one crystal.")
        unbeaten = 1.0
        for group in np.unique(self.chain.groups[wanted]):
            rivals = wanted[self.chain.groups[wanted] == group]
            beaten = 0
            for losses in self._losses(self._contenders(rivals), draws):
                others = losses[len(rivals) :].min(axis=0, initial=np.inf)
                beaten += np.count_nonzero(others < losses[: len(rivals)].min(axis=0))
            unbeaten *= 1 - beaten / draws
        return 1 - unbeaten

    def score(self, truth: pd.Series) -> dict[str, float]:
        """MAE, CRPS, 95 % coverage and Kendall's tau against `truth` by id, on the crystals that are not computed."""
        from scipy.stats import kendalltau

        truth = as_numbers(truth, "The list of true values").dropna()
        table = self.table.iloc[self.pool.rows(truth.index)].assign(truth=truth.to_numpy())
        table = table[~table["computed"]]
        errors = table["truth"] - table["mean"]
        return {
            "mae": float(errors.abs().mean()),
            "crps": float(pd.Series(scores.crps(errors.to_numpy(), table["sd"].to_numpy(), self.posterior.dof)).mean()),
            "coverage": float(table["truth"].between(table["lower"], table["upper"]).mean()),
            "kendall": float(kendalltau(table["truth"], table["mean"])[0]) if len(table) > 1 else np.nan,
        }

    def kendall_draws(self, truth: pd.Series, draws: int = 200) -> Floats:
        """Kendall's tau between `truth` by id and each of `draws` joint draws."""
        from scipy.stats import kendalltau

        return np.array([kendalltau(truth, draw)[0] for draw in self.sample(draws, ids=truth.index)])
