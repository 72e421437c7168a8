"""Whether what a search says of itself is true: its signal to stop, its expected finds and its expected error."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from mfnb.backtests.replay import Replay
from mfnb.backtests.searching import count_found, true_scores
from mfnb.core.progress import part_of, report
from mfnb.planning.goal import Goal
from mfnb.planning.search import plan_search
from mfnb.study.study import Study

_LARGEST_BATCH = 0.07  # of the pool; a larger one would overshoot the moment to stop by much


def replay_stops(
    replay: Replay,
    seeds: Iterable[int] = range(5),
    *,
    top: int = 5,
    batch: int = 10,
    growth: float = 0.0,
    least: int = 0,
    most: int | None = None,
    weights: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Search with each seed until mfnb says "You can stop", and compare what it said on the way with the truth.

    Args:
        replay: The landscape and its true values.
        seeds: One search for each.
        top: How many of the best packings are sought.
        batch: Crystals in each batch.
        growth: Batches grow to this share of the crystals computed so far, in whole multiples of `batch`, up to 7 % of
            the pool.
        least: Go on to this many crystals, even after the signal to stop.
        most: Give up at this many; by default, go on until all are computed.
        weights: Of each property in the score, as in a `Goal`.

    Returns:
        One row per seed and batch: evaluations (crystals so far), settled (the signal to stop), confidence,
        expected_found and found (of the true `top`) and, for the first property, the expected_error, the true mae and
        the coverage on the crystals without a value.
    """
    truth = true_scores(replay, weights)
    goal = Goal(top=top, among=replay.pool, weights=weights)
    seeds = list(seeds)
    rows: list[dict[str, Any]] = []
    for run, seed in enumerate(seeds):
        study = replay.study(seed)
        evaluations = 0
        has_stopped = False
        while True:
            grown = min(growth * evaluations, _LARGEST_BATCH * len(replay.pool))
            size = batch * max(int(grown / batch), 1)
            with part_of("Replaying", run, len(seeds), counted=False):
                plan = plan_search(study.target(goal), size, include=(), levels=None, method=None, seed=seed)
            if outlook := plan.outlook or (None if plan.steps else study.outlook(goal)):
                has_stopped |= outlook.settled()
                said = {
                    "settled": outlook.settled(),
                    "confidence": outlook.confidence,
                    "expected_found": outlook.expected_found,
                    "found": count_found(study, truth, outlook.ids[outlook.computed], top),
                }
                rows.append({"seed": seed, "evaluations": evaluations} | said | _errors(replay, study))
            if not plan.steps or (has_stopped and evaluations >= least) or (most and evaluations >= most):
                break
            replay.play(study, study.batch_of(plan))
            evaluations += len({step.row for step in plan.steps})
        report("Replaying", run + 1, len(seeds))
    return pd.DataFrame(rows)


def _errors(replay: Replay, study: Study) -> dict[str, float]:
    item = replay.properties[0]
    if item.top not in study.chain(item.name).observed:
        return {}
    prediction = study.predict(item.name)
    table = prediction.table.assign(truth=replay.top_values(item.name)).query("not computed").dropna()
    return {
        "expected_error": prediction.expected_error,
        "mae": float((table["truth"] - table["mean"]).abs().mean()),
        "coverage": float(table["truth"].between(table["lower"], table["upper"]).mean()),
    }
