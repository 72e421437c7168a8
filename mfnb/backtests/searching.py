"""How soon a search meets the best crystals: figures 5 and 6 and tables 2 and 3 of Pyzer-Knapp et al."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mfnb.backtests.replay import Replay
from mfnb.core.progress import part_of, report
from mfnb.core.scores import bootstrap_interval
from mfnb.errors import InputError
from mfnb.study.study import Study


def true_scores(replay: Replay, weights: Mapping[str, float] | None = None) -> pd.Series:
    """Each crystal's sum of a `replay`'s properties with these `weights`, each scaled from 0 (worst) to 1 (best)."""
    total = pd.Series(0.0, replay.pool)
    for item in replay.properties:
        gains = -item.sign * replay.top_values(item.name)
        total += (1 if weights is None else weights.get(item.name, 0)) * (gains - gains.min()) / (np.ptp(gains) or 1)
    return total


def count_found(study: Study, truth: pd.Series, computed: pd.Index, top: int) -> int:
    """How many of the `top` packings by their best member's `truth` score have a member among the `computed` ids."""
    packings = study.packings()
    best = truth.groupby(packings).max()
    sought = best.index[best >= best.nlargest(top).iloc[-1]]
    return min(int(sought.isin(packings[computed]).sum()), top)


def replay_search(
    replay: Replay,
    seeds: Iterable[int] = range(10),
    *,
    batch: int = 10,
    first: int | None = None,
    most: int = 200,
    top: int = 1,
    weights: Mapping[str, float] | None = None,
    method: str | None = None,
    order: Sequence[str] | None = None,
    costs: Mapping[str, pd.Series] | None = None,
) -> pd.DataFrame:
    """Search until the true `top` packings are computed.

    It gives one row per seed and batch: evaluations (crystals in all batches so far), cost, best (the highest true
    score computed), found (how many of the top) and done.

    Args:
        replay: The crystals and their true values.
        seeds: One search is run for each.
        batch: Crystals at a time.
        first: The size of the first batch, if it differs.
        most: Evaluations after which a search gives up.
        top: How many of the best are sought.
        weights: As for `Goal`.
        method: As for `Study.suggest`.
        order: A fixed list of ids in place of the planner, as a baseline.
        costs: Each crystal's true cost by level, which the planner never sees.
    """
    truth, rows, seeds = true_scores(replay, weights), list[dict[str, Any]](), list(seeds)
    paid = [item for item in replay.properties if item.levels[item.top] and (weights is None or weights.get(item.name))]
    if not paid:
        raise InputError("A replay is given every level that costs 0 at the start. Give the top level a cost.")
    for run, seed in enumerate(seeds):
        study, evaluations, cost, found = replay.study(seed), 0, 0.0, 0
        while found < top and evaluations < most:
            size = batch if evaluations else first or batch
            with part_of("Replaying", run, len(seeds), counted=False):
                if order is None:
                    jobs = study.suggest(size, top, replay.pool, weights, method=method)
                else:
                    ids = order[evaluations : evaluations + size]
                    jobs = pd.concat([study.batch(item.name, item.top, ids) for item in paid])
            if jobs.empty:
                break
            replay.play(study, jobs)
            evaluations += jobs["id"].nunique()
            cost += sum(costs[job.level][job.id] if costs else job.cost for job in jobs.itertuples())
            computed = truth[list(set.intersection(*(set(study.values(item.name, item.top).index) for item in paid)))]
            found = count_found(study, truth, computed.index, top)
            rows.append(
                {
                    "seed": seed,
                    "evaluations": evaluations,
                    "cost": cost,
                    "best": computed.max(),
                    "found": found,
                    "done": found >= top,
                }
            )
        report("Replaying", run + 1, len(seeds))
    result = pd.DataFrame(rows)
    result.attrs = {
        "full_cost": len(replay.pool) * sum(item.levels[item.top] for item in paid),
        "ideal": float(truth.max()),
    }
    return result


def encounters(runs: pd.DataFrame) -> dict[str, float]:
    """From `replay_search`: the mean evaluations and cost to finish, each with its 95 % bootstrap interval, the
    share of runs that finished (the others count with what they used), the mean best score, and the cost saved, which
    is NaN unless every run finished."""
    last, facts = runs.groupby("seed").last(), dict[str, float]()
    for column in ("evaluations", "cost"):
        lower, upper = bootstrap_interval(last[column].to_numpy(float), np.random.default_rng(0))
        facts |= {column: float(last[column].mean()), f"{column}_lower": float(lower), f"{column}_upper": float(upper)}
    saved = runs.attrs["full_cost"] - facts["cost"] if last["done"].all() else np.nan
    return facts | {"finished": float(last["done"].mean()), "best": float(last["best"].mean()), "saved": saved}


def progress_band(runs: pd.DataFrame) -> pd.DataFrame:
    """From the `runs` of `replay_search`, by evaluations: the mean best score, and its 95 % bootstrap interval."""
    best = runs.pivot_table(index="evaluations", columns="seed", values="best").ffill().dropna()
    if best.empty:
        return pd.DataFrame(columns=["mean", "lower", "upper"], dtype=float)
    lower, upper = bootstrap_interval(best.to_numpy().T, np.random.default_rng(0))
    return pd.DataFrame({"mean": best.mean(axis=1), "lower": lower, "upper": upper})
