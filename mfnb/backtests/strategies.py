"""Play one goal of a study with each search strategy, on known values, and count what it costs to meet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mfnb.backtests.replay import Replay
from mfnb.core.progress import part_of, report
from mfnb.errors import InputError, require_count, require_positive
from mfnb.names import amount, listed
from mfnb.planning.goal import Goal
from mfnb.planning.search import strategies
from mfnb.properties import Level, Property
from mfnb.study.study import Study
from mfnb.study.tables import record_columns

OWN = "mfnb"
_METHODS = {OWN: "chance", "Thompson": "thompson", "greedy": "greedy", "random": "random"}
_ALMOST_FREE = 1e-9  # CPU hours; a replay would hand a level that costs nothing to the search at the start
LevelKey = tuple[str, str]  # a property and one of its levels


@dataclass(frozen=True)
class StrategyComparison:
    """How soon each strategy computed the crystals that truly meet a goal.

    Attributes:
        runs: One row per strategy, seed and batch, with the `cost` and the number `found` so far.
        sought: The ids that truly meet the goal.
        unit: Of the costs: "CPU hours" or, if every level is free, "calculations".
        budget: What each run could spend.
        full_cost: That of computing every crystal.
    """

    runs: pd.DataFrame
    sought: list[str]
    unit: str
    budget: float
    full_cost: float

    @property
    def table(self) -> pd.DataFrame:
        """By strategy: its `runs`, how many of them `finished` by finding all, the mean number `found`, and the mean
        `cost` of finding all, which is NaN unless every run did."""
        last = self.runs.groupby(["strategy", "seed"], sort=False).last()
        last["finished"] = last["found"] == len(self.sought)
        table = last.groupby("strategy", sort=False).agg(
            runs=("found", "size"), finished=("finished", "sum"), found=("found", "mean"), cost=("cost", "mean")
        )
        return table.assign(cost=table["cost"].where(table["finished"] == table["runs"]))

    def mean_found(self) -> pd.DataFrame:
        """By cost, the mean number found by each strategy (columns)."""
        found = self.runs.pivot_table(index="cost", columns=["strategy", "seed"], values="found", aggfunc="max")
        return found.ffill().T.groupby("strategy").mean().T[list(self.table.index)]

    def __str__(self) -> str:
        own = self.table.loc[OWN]
        count = len(self.sought)
        what = "the crystal sought" if count == 1 else f"all {count} crystals sought"
        if np.isnan(own["cost"]):
            return (
                f"Not found: within {amount(self.budget)} {self.unit}, mfnb reached {what} in {own['finished']:.0f} of "
                f"{own['runs']:.0f} runs, and found {own['found']:.1f} on average."
            )
        return (
            f"mfnb reached {what} in each of {own['runs']:.0f} runs, for {amount(own['cost'])} {self.unit} on average. "
            f"Computing every crystal takes {amount(self.full_cost)}."
        )


def compare_strategies(
    study: Study, goal: Goal, columns: Mapping[LevelKey, str], budget: float, *, batch: int = 10, seeds: int = 5
) -> StrategyComparison:
    """Search afresh with mfnb's strategy and with simpler ones, looking values up. The study is not changed.

    Args:
        study: Gives the crystals, the properties, and the levels that it already has in full.
        goal: What is sought.
        columns: For (property, level), the column of the landscape's table that holds the true values. Each top level
            with work left needs one. A lower level without one is not used.
        budget: What each run may spend, in CPU hours or, if every level is free, in calculations.
        batch: Crystals between two fits.
        seeds: Runs of each strategy.
    """
    budget = require_positive(budget, "The budget")
    seeds = require_count(seeds, "seeds")
    stage = _Stage(study, goal, columns)
    rows = []
    is_for_scores = study.target(goal).seeks_top
    able = [name for name, method in _METHODS.items() if is_for_scores or strategies()[method].seeks_any_goal]
    turns = [(strategy, seed) for strategy in able for seed in range(seeds)]
    for turn, (strategy, seed) in enumerate(turns):
        with part_of("Replaying", turn, len(turns), counted=False):
            steps = list(stage.search(_METHODS[strategy], seed, batch, budget))
        rows += [(strategy, seed, cost, found) for cost, found in steps]
        report("Replaying", turn + 1, len(turns))
    runs = pd.DataFrame(rows, columns=["strategy", "seed", "cost", "found"])
    full_cost = len(stage.replay.pool) * sum(stage.prices[key] for key in stage.tops)
    return StrategyComparison(runs, stage.sought, stage.unit, budget, full_cost)


class _Stage:
    """A replay of the crystals whose true values are all known, and which of them meet the goal."""

    def __init__(self, study: Study, goal: Goal, columns: Mapping[LevelKey, str]) -> None:
        if goal.temperature is not None:
            raise InputError("A column holds values at one temperature. Leave the goal's temperature out for a replay.")
        target = study.target(goal)
        self.tops = [(name, chain.property.top) for name, chain in target.chains.items() if chain.open_levels]
        if not self.tops:
            raise InputError("Every value that the goal needs is already known, so there is no search to replay.")
        if lacking := [f"{level} {name}" for name, level in self.tops if (name, level) not in columns]:
            raise InputError(f"A replay needs the true values of {listed(lacking)}. Choose their column.")
        played = [(name, level) for name, chain in target.chains.items() for level in chain.open_levels]
        played = [key for key in played if key in columns]
        given = [(name, level) for name, chain in target.chains.items() for level in chain.given]

        costs = {(name, level): study.get_property(name).levels[level].cost for name, level in played}
        has_costs = any(costs[key] for key in self.tops)
        self.unit = "CPU hours" if has_costs else "calculations"
        self.prices = costs if has_costs else dict.fromkeys(costs, 1.0)
        terms = [_with_levels(chain.property, given, played) for chain in target.chains.values()]
        sums = [chain.property for chain in target.quantities.values() if chain.property.sum_of]

        known = {(name, level): study.values(name, level)["value"] for name, level in given}
        truth = {key: columns[key] for key in played}
        pool = Replay(study.landscape, terms, known | truth).pool
        landscape = study.landscape if len(pool) == len(study.landscape) else study.landscape.select(pool)
        informed = Study.create(None, landscape, [*terms, *sums])
        for (name, level), values in known.items():
            informed.record(name, level, values[pool], insist=True)
        for name, level in played:
            self._record_column(informed, name, level, truth[name, level])
        values = {key: self._truth(informed, key, truth.get(key)) for key in [*given, *played]}
        self.replay = Replay(landscape, terms, values)
        self.sums = sums
        among = goal.among and [id for id in goal.among if id in landscape]
        self.goal = replace(goal, among=among, weights=target.weights)  # it names no property that is left out
        self.packings = informed.packings()
        outlook = informed.outlook(self.goal)
        self.sought = list(outlook.ids[outlook.leaders])
        if not self.sought:
            raise InputError("By the true values no crystal meets this goal, so there is nothing to find.")

    @staticmethod
    def _record_column(informed: Study, name: str, level: str, column: str) -> None:
        """As for an evaluator that looks a column up, one that states no unit is in the property's."""
        origin = informed.landscape.origins.get(str(informed.landscape.column(column).name))
        unit = None if origin and origin.unit else informed.get_property(name).unit or None
        record_columns(informed, name, {level: column}, unit, insist=True)

    @staticmethod
    def _truth(informed: Study, key: LevelKey, column: str | None) -> pd.Series | str:
        """The column itself if it needed no conversion, so that any forces come with it."""
        values = informed.values(*key)["value"]
        return column if column and np.allclose(informed.landscape.column(column)[values.index], values) else values

    def search(self, method: str, seed: int, batch: int, budget: float) -> Iterator[tuple[float, int]]:
        """The cost and the number found, at the start and after each batch that the budget allows."""
        study = self.replay.study(seed)
        for item in self.sums:
            study.set_property(item)
        cost = 0.0
        found = 0
        yield cost, found
        while found < len(self.sought):
            jobs = study.suggest(batch, self.goal, method=method)
            prices = np.array([self.prices[key] for key in zip(jobs["property"], jobs["level"], strict=True)])
            affordable = cost + np.cumsum(prices) <= budget * (1 + _ALMOST_FREE)
            if not affordable.any():
                return
            self.replay.play(study, jobs[affordable])
            cost += float(prices[affordable].sum())
            computed = [set(self.packings[study.values(*key).index]) for key in self.tops]
            found = len(set(self.packings[self.sought]).intersection(*computed))
            yield cost, found


def _with_levels(item: Property, given: list[LevelKey], played: list[LevelKey]) -> Property:
    """A property with only these levels, of which the `given` ones are free."""
    levels = {}
    for name, level in item.levels.items():
        if (item.name, name) in given:
            levels[name] = Level(0, level.relaxes, level.method_error)
        elif (item.name, name) in played:
            levels[name] = Level(max(level.cost, _ALMOST_FREE), level.relaxes, level.method_error)
    return replace(item, levels=levels)
