"""A landscape, its properties and every value computed so far: what we believe, and what to compute next."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from mfnb.core.arrays import Bools
from mfnb.core.autoregressive import Values
from mfnb.core.threads import serial_blas
from mfnb.crystals.landscape import Landscape
from mfnb.errors import InputError, require_count, require_positive
from mfnb.names import amount, find_name, plain
from mfnb.study import design, recipes, search
from mfnb.study.ledger import BATCH_COLUMNS, Ledger
from mfnb.study.model import Model
from mfnb.study.outlook import Goal, Limit, Outlook
from mfnb.study.prediction import Prediction
from mfnb.study.property import STORED
from mfnb.study.search import Step
from mfnb.study.store import Store

Ids = Iterable[str]


class Study(Ledger):
    """Make one with `Study.create` or `Study.open`. Every change is saved at once, in one transaction.

    `predict`, `design`, `suggest` and `outlook` change nothing, and give the same answer for the same data and seed.
    """

    def __init__(self, store: Store, landscape: Landscape | None = None) -> None:
        super().__init__(store, landscape)
        self._fitted: dict[str, tuple[Any, ...]] = {}

    def __repr__(self) -> str:
        title = f"<Study {self.path or 'in memory'}: {len(self.landscape):,} crystals>"
        return f"{title}\n{self.status().to_string(index=False)}"

    def model(self, name: str) -> Model:
        """The property's levels as they stand. Fits whose data have not changed are reused."""
        item, landscape = self.get_property(name), self.landscape
        stored = self.store.array(f"descriptor {item.name}") if item.descriptor == STORED else None
        key = landscape, item, None if stored is None else stored.tobytes()
        if self._fitted.get(item.name, ())[:3] != key:
            self._fitted[item.name] = *key, cache(partial(recipes.describe, landscape, item, stored)), {}
        data, pending, barred, jobs = {}, {}, {}, self.store.jobs()
        for level in item.levels:
            ids, values, errors = self.arrays(item.name, level)
            data[level] = Values(len(landscape), landscape.rows(ids), values, errors)
            own = [job for job in jobs if job[:2] == (item.name, level)]
            pending[level] = self._mask(job.id for job in own if job.state == "pending")
            barred[level] = self._mask(job.id for job in own if job.state != "pending")
        describe, fits = self._fitted[item.name][3:]
        return Model(item, data, pending, barred, describe, fits, lasting=bool(self.path))

    def _mask(self, ids: Ids | None) -> Bools:
        mask = np.full(len(self.landscape), ids is None)
        if ids is not None:
            mask[self.landscape.rows(ids)] = True
        return mask

    def _rng(self, models: Iterable[Model]) -> np.random.Generator:
        """Random numbers that depend on the seed and on how much is computed or pending."""
        counts = [int((model.computed[level] | model.pending[level]).sum()) for model in models for level in model.data]
        return np.random.default_rng([self.seed, *counts])

    def _batch(self, steps: Iterable[Step], **facts: Any) -> pd.DataFrame:
        ids, properties = self.landscape.ids, self.properties
        rows = [(ids[row], name, level, properties[name].levels[level]) for row, name, level in steps]
        batch = pd.DataFrame(rows, columns=BATCH_COLUMNS).astype(
            dict.fromkeys(BATCH_COLUMNS[:3], str) | {"cost": float}
        )
        counts = batch.groupby(["level", "property"], sort=False).size()
        parts = [
            f"{count:,} {level}" + (f" {name}" if len(properties) > 1 else "")
            for (level, name), count in counts.items()
        ]
        work = (
            f"{' and '.join(parts)} calculations cost {amount(batch['cost'].sum())} CPU hours."
            if parts
            else "There is nothing to compute."
        )
        batch.attrs = facts | {"summary": f"{work} {facts.get('summary', '')}".strip()}
        return batch

    @serial_blas()
    def predict(self, name: str, level: str | None = None) -> Prediction:
        """Every crystal's value at a level, by default the highest that has values."""
        model = self.model(name)
        wanted = model.property.level(level) if level is not None else (model.observed or [model.property.top])[-1]
        if wanted not in model.observed:
            raise InputError(f"'{model.property.name}' has no values at level '{wanted}' yet. Record some first.")
        return Prediction(self.landscape, model, wanted, self.seed, self.is_relative(model.property.name, wanted))

    def design(
        self,
        name: str,
        counts: Mapping[str, int | str] | None = None,
        among: Ids | None = None,
        *,
        budget: float | None = None,
        error: float | None = None,
        window: float | None = None,
        include: Ids = (),
        method: str | None = None,
    ) -> pd.DataFrame:
        """The calculations that teach most about the whole landscape, as a batch: id, property, level, cost.

        Give `counts` by level (totals, including what is computed or pending; "40%" is of the level below), or a
        `budget` for this batch, a target mean `error`, or both. `window` concentrates on crystals within that
        distance of the best. The ids in `include` are always chosen. `method` is "variance", "maximin" or "random".
        The batch's `attrs` hold a `summary` and the `expected_error`.
        """
        model = self.model(name)
        item, by_count = model.property, counts is not None
        if by_count == (budget is not None or error is not None):
            raise InputError("Give either counts by level, or a budget or a target error.")
        method = find_name(
            method or ("maximin" if item.model == "paper" and by_count else "variance"), design.METHODS, "method"
        )
        if method != "variance" and (window is not None or not by_count):
            raise InputError(f"A {method} design takes counts and no window. Use the variance method.")
        if error is not None and not model.observed:
            raise InputError(f"A target error needs some values of '{item.name}' to set the scale. Record some first.")
        everywhere = np.ones(len(self.landscape))
        weights = everywhere if window is None else design.window_weights(model, require_positive(window, "window"))
        if counts is not None:
            asked = {
                *map(item.level, counts),
                *model.observed,
                *(name for name in item.levels if model.pending[name].any()),
            }
            model = replace(model, unused=frozenset(item.levels) - asked)
        plan = design.Design(model, self._mask(among), weights, self._rng([model]))
        if counts is not None:
            totals = plan.totals(counts)
            plan.include(self.landscape.rows(include), list(totals))
            plan.fill(totals, method)
        else:
            limit = np.inf if budget is None else require_positive(budget, "budget")
            plan.include(self.landscape.rows(include), model.open_levels)
            if plan.cost > limit:
                raise InputError(f"The included crystals alone cost {plan.cost:g}. Raise the budget or include fewer.")
            plan.spend(limit, 0.0 if error is None else require_positive(error, "error"))
        steps = [Step(row, item.name, level) for level, part in plan.plans.items() for row in part.picks]
        return self._batch(steps, **(plan.forecast() if method == "variance" else {}))

    def _shares(self, weights: Mapping[str, float] | None, limits: Mapping[str, Limit] | None) -> dict[str, float]:
        """The weight of each property that is scored or limited."""
        properties = self.properties
        shares = dict.fromkeys(properties, 1.0)
        if weights is not None:
            shares = {self.get_property(name).name: float(weight) for name, weight in weights.items()}
        if not all(0 <= weight < np.inf for weight in shares.values()) or not any(shares.values()):
            raise InputError("Give weights from 0 up, at least one above 0. A property's goal sets its direction.")
        limited = set(map(plain, limits or {}))
        return {name: shares.get(name, 0.0) for name in properties if shares.get(name) or plain(name) in limited}

    def models_in_play(
        self, weights: Mapping[str, float] | None = None, limits: Mapping[str, Limit] | None = None
    ) -> dict[str, Model]:
        """The models of the properties that a search with these weights and limits needs."""
        return {name: self.model(name) for name in self._shares(weights, limits)}

    def _search(
        self,
        top: int,
        among: Ids | None,
        weights: Mapping[str, float] | None,
        limits: Mapping[str, Limit] | None,
        pareto: bool,
        beat: Ids | None,
    ) -> tuple[dict[str, Model], Goal, Bools]:
        """The models in play, the goal, and the crystals that `among` and limits on table columns allow."""
        properties, allowed, bounds = self.properties, self._mask(among), {}
        for name, limit in (limits or {}).items():
            if not isinstance(limit, Limit):
                raise InputError(f"The limit on '{name}' must be a Limit, such as mfnb.Limit(within=50).")
            if plain(name) in map(plain, properties):
                bounds[self.get_property(name).name] = limit
            else:
                column = self.landscape.column(name)
                allowed &= column.between(*limit.interval(column.to_numpy())).to_numpy()
        if not allowed.any():
            raise InputError("No crystal is left by `among` and the limits. Widen them.")
        rivals = None if beat is None else self.landscape.rows(beat)
        if rivals is not None and (pareto or not len(rivals)):
            raise InputError("`beat` needs at least one id, and does not go with a Pareto search.")
        if rivals is not None:
            allowed[rivals] = True
        goal = Goal(require_count(top, "top"), self._shares(weights, limits), bounds, pareto, rivals)
        return self.models_in_play(weights, limits), goal, allowed

    @serial_blas()
    def outlook(
        self,
        top: int = 1,
        among: Ids | None = None,
        weights: Mapping[str, float] | None = None,
        *,
        limits: Mapping[str, Limit] | None = None,
        pareto: bool = False,
        beat: Ids | None = None,
    ) -> Outlook:
        """Each crystal's chance of meeting a goal, and the confidence that the search is over. See `suggest`."""
        models, goal, allowed = self._search(top, among, weights, limits, pareto, beat)
        for name, model in models.items():
            if not model.observed:
                raise InputError(f"'{name}' has no values yet. Compute the seeds that suggest gives first.")
        return Outlook(self.landscape.ids, models, goal, allowed, self._rng(models.values()))

    @serial_blas()
    def suggest(
        self,
        n: int,
        top: int = 1,
        among: Ids | None = None,
        weights: Mapping[str, float] | None = None,
        *,
        limits: Mapping[str, Limit] | None = None,
        pareto: bool = False,
        beat: Ids | None = None,
        include: Ids = (),
        levels: Iterable[str] | None = None,
        method: str | None = None,
    ) -> pd.DataFrame:
        """The next calculations for at most `n` crystals, as a batch: id, property, level, cost.

        The search is for the `top` crystals by the properties' `weights` (equal by default), or for the `pareto`
        front, or for any that `beat` these ids, all within `limits` on properties or table columns. The ids in
        `include` are always chosen. Under the top level, only the named `levels` are used, by default all. `method`
        is "chance", "thompson", "greedy" or "random". The batch's `attrs` hold a `summary` and,
        past the seeds, the present `confidence` and the leaders that are `lacking` a top-level value.
        """
        models, goal, allowed = self._search(top, among, weights, limits, pareto, beat)
        if levels is not None:
            names = [level for model in models.values() for level in model.property.levels]
            usable = {find_name(level, dict.fromkeys(names), "level") for level in levels}
            models = {name: replace(model, unused=frozenset(names) - usable) for name, model in models.items()}
        published = {model.property.model for model in models.values() if model.open_levels} == {"mo-pdts"}
        method = find_name(method or ("thompson" if published else "chance"), search.METHODS, "method")
        if method in ("thompson", "greedy") and (pareto or beat is not None):
            raise InputError(f"The {method} method seeks the best weighted score only. Use the chance method.")
        free, rng = search.selectable(models), self._rng(models.values())
        forced = np.flatnonzero(self._mask(include) & free)
        steps, count = search.steps_for(forced, models), max(require_count(n, "n", 0) - len(forced), 0)
        candidates = allowed & free
        candidates[forced] = False
        if not count or not candidates.any():
            return self._batch(steps)
        outlook = partial(Outlook, self.landscape.ids, models, goal, allowed, rng, method != "chance")
        if method == "random":
            return self._batch(steps + search.steps_for(rng.permutation(np.flatnonzero(candidates))[:count], models))
        if any(map(search.needs_seeds, models.values())):
            if method == "chance" and all(model.observed for model in models.values()):
                seeds = search.aimed_seeds(outlook(), candidates, count)
            else:
                seeds = search.spread_seeds(models, search.within_limits(models, goal, candidates), count, rng)
            summary = "These are seeds: the model has nothing to go on yet."
            return self._batch(steps + search.steps_for(seeds, models, cheapest=True), summary=summary)
        if method != "chance":
            return self._batch(
                steps + search.steps_for(search.baseline_rows(outlook(), candidates, count, method), models)
            )
        now = outlook()
        steps += search.best_steps(now, candidates, count)
        found = float(now.chance[list({step.row for step in steps})].sum())
        summary = f"They are expected to include {found:.2g} of the crystals sought. {now}"
        return self._batch(
            steps,
            summary=summary,
            expected_finds=found,
            confidence=now.confidence,
            lacking=now.lacking,
        )

    def compare_levels(self, name: str) -> pd.DataFrame:
        """For each pair of levels, over the crystals that have both: count, MAE and largest error after removing
        the mean offset, R² and Kendall's tau."""
        from scipy.stats import kendalltau

        levels, rows = list(self.get_property(name).levels), []
        values = pd.DataFrame({level: self.values(name, level)["value"] for level in levels})
        for place, lower in enumerate(levels):
            for upper in levels[place + 1 :]:
                x, y = values[[lower, upper]].dropna().to_numpy().T
                if len(x) >= 3 and np.ptp(x) and np.ptp(y):
                    errors = np.abs(y - x - (y - x).mean())
                    fit = np.corrcoef(x, y)[0, 1] ** 2, kendalltau(x, y)[0]
                    rows.append((lower, upper, len(x), errors.mean(), errors.max(), *fit))
        return pd.DataFrame(rows, columns=["lower", "upper", "count", "mae", "largest", "r2", "kendall"])
