"""How well designs of different sizes predict one property: figures 5 to 9 of Egorova et al."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from mfnb.backtests.replay import Replay
from mfnb.core.progress import part_of, report
from mfnb.errors import InputError
from mfnb.study.study import Study

Plan = Mapping[str, int | str] | float  # counts by level, or a budget


def held_out(replay: Replay, test: float | Iterable[str], seed: int) -> pd.Index:
    """The ids in `test`, or that share of the pool at random."""
    if isinstance(test, int | float):
        return replay.pool[np.random.default_rng(seed).permutation(len(replay.pool))[: round(test * len(replay.pool))]]
    return replay.pool[replay.pool.isin(list(test))]


def scores(replay: Replay, study: Study, test: pd.Index) -> dict[str, float]:
    """Counts, cost and top-level scores on `test` or, if that is empty, on all crystals without a top-level value."""
    item, status = replay.properties[0], study.status()
    row = dict(zip(status["level"], status["computed"], strict=True)) | {"cost": float(status["spent"].sum())}
    row["cost_share"] = row["cost"] / (len(replay.pool) * item.levels[item.top])
    trained = study.values(item.name, item.top)["value"]
    if trained.empty:
        return row
    truth = replay.top_values(item.name)
    truth = truth[test] if len(test) else truth.drop(trained.index)
    lower = [level for level in list(item.levels)[:-1] if row[level]]
    below = study.predict(item.name, lower[-1]).table["mean"] if lower else pd.Series(0.0, replay.pool)
    prediction = study.predict(item.name)
    data = prediction.chain.data[item.top]
    line, _ = data.line(below.reindex(prediction.pool.ids).to_numpy(), prediction.pool.rows(truth.index))
    return row | prediction.score(truth) | {"line_mae": float((truth - line).abs().mean())}


def learning_curve(
    replay: Replay,
    plans: Sequence[Plan],
    seeds: Iterable[int] = range(5),
    test: float | Iterable[str] = 0.3,
    method: str | None = None,
) -> pd.DataFrame:
    """Play each plan on a fresh study, for each seed, and score the top level.

    It gives one row per seed and plan: the counts, cost, cost_share (of the top level for all), mae, crps, coverage,
    kendall, and line_mae of a straight line on the same values.

    Args:
        replay: The crystals and their true values.
        plans: Each is counts by level, or a budget.
        seeds: Of the studies.
        test: What is kept out of the designs: ids, or a share that each seed draws anew. With 0, all crystals
            without a top-level value are scored.
        method: As for `Study.design`.
    """
    rows: list[dict[str, Any]] = []
    cases, name = list(product(seeds, enumerate(plans))), replay.properties[0].name
    for seed, (number, plan) in cases:
        with part_of("Replaying", len(rows), len(cases), counted=False):
            study, hidden = replay.study(seed), held_out(replay, test, seed)
            size: dict[str, Any] = {"counts": plan} if isinstance(plan, Mapping) else {"budget": plan}
            replay.play(study, study.design(name, among=replay.pool.drop(hidden), method=method, **size))
            rows.append({"seed": seed, "plan": number} | scores(replay, study, hidden))
        report("Replaying", len(rows), len(cases))
    return pd.DataFrame(rows)


def _paid_levels(replay: Replay) -> tuple[str, str]:
    paid = [level for level, cost in replay.properties[0].levels.items() if cost]
    if len(paid) < 2:
        raise InputError("This backtest needs a property with two levels that have a cost.")
    return paid[-2], paid[-1]


def cost_grid(replay: Replay, lows: Sequence[float], highs: Sequence[float], **options: Any) -> pd.DataFrame:
    """`learning_curve` over the paper's L%/H% designs, with the further columns low and high.

    Args:
        replay: The crystals and their true values.
        lows: Percentages of the whole pool, for the lower level.
        highs: Percentages of those, for the top level.
        options: Go to `learning_curve`.
    """
    lower, top = _paid_levels(replay)
    grid = list(product(lows, highs))
    plans: list[Plan] = [{lower: round(low * len(replay.pool) / 100), top: f"{high}%"} for low, high in grid]
    curve = learning_curve(replay, plans, **options)
    curve[["low", "high"]] = np.array(grid)[curve["plan"]]
    return curve


def compare_abc(replay: Replay, low: int, high: int, seed: int = 0, test: float | Iterable[str] = 0.3) -> pd.DataFrame:
    """The paper's three models on one nested design, indexed by A, B and C.

    A uses both levels. B has top-level values for all `low` crystals, and C for the `high` ones alone.

    Args:
        replay: The crystals and their true values.
        low: How many crystals get the lower level.
        high: How many of those get the top one.
        seed: Of the design.
        test: As for `learning_curve`.
    """
    (lower, top), name, hidden = _paid_levels(replay), replay.properties[0].name, held_out(replay, test, seed)
    batch = replay.study(seed).design(name, {lower: low, top: high}, among=replay.pool.drop(hidden))
    batches = {"A": batch, "B": batch[batch["level"] == lower].assign(level=top), "C": batch[batch["level"] == top]}
    rows = {}
    for model, own in batches.items():
        replay.play(study := replay.study(seed), own)
        rows[model] = scores(replay, study, hidden)
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="model"))
