"""Errors and calibration of the energy models."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.common import Row, row
from mfnb.backtests import Replay, learning_curve

TARGETS = {60: "must 1.35, aim 0.83", 120: "must 0.88, aim 0.62", 300: "must 0.56, aim 0.44"}
SMALL = (10, 30, 60)


def by_folds(replay: Replay, counts: tuple[int, ...]) -> pd.DataFrame:
    """Mean scores by count over the authors' folds, designing among the other four."""
    folds, plans = replay.landscape.table["fold"].dropna(), [{"high": count} for count in counts]
    curves = [learning_curve(replay, plans, [seed], ids.index) for seed, (_, ids) in enumerate(folds.groupby(folds))]
    return pd.concat(curves).groupby("high").mean()


def by_seeds(replay: Replay, seeds: range, method: str | None = None) -> pd.DataFrame:
    """Mean scores by count, on all crystals that were not chosen."""
    return learning_curve(replay, [{"high": count} for count in SMALL], seeds, 0, method).groupby("high").mean()


def listed(values: pd.Series, form: str = "{:.2f}") -> str:
    """Numbers for 10, 30 and 60 values."""
    return " / ".join(map(form.format, values))


def stated_and_observed(replay: Replay, seeds: range, count: int) -> pd.DataFrame:
    """Each crystal's stated chance of being in the top five, and whether it is."""
    best, tables = replay.top_values("energy").nsmallest(5).index, []
    pool = Replay(
        replay.landscape.select(replay.pool),
        replay.properties,
        {key: v[replay.pool] for key, v in replay.values.items()},
    )
    for seed in seeds:
        pool.play(study := pool.study(seed), study.design("energy", {"high": count}, method="random"))
        table = study.predict("energy").ranking(5, 1000).table
        tables.append(pd.DataFrame({"stated": table["p_top"], "observed": table.index.isin(best)}))
    return pd.concat(tables)


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Measure every figure."""
    oxalic, seeds = datasets.oxalic_acid(data), range(4 if quick else 20)
    default, paper = by_folds(oxalic, tuple(TARGETS)), by_folds(oxalic.with_properties(model="paper"), (120,))
    for count, target in TARGETS.items():
        yield row(
            f"oxalic-acid, {count} PBE values: MAE (kJ/mol), coverage",
            "{mae:.2f}, {coverage:.1%}".format(**default.loc[count]),
            target,
        )
    yield row(
        'The same with `model="paper"`, 120 values',
        "{mae:.2f}, {coverage:.1%}".format(**paper.loc[120]),
        "2.0, 90 to 99%",
    )
    chances = []
    for name, replay in datasets.other_molecules(data).items():
        default, paper = by_seeds(replay, seeds), by_seeds(replay.with_properties(model="paper"), seeds)
        lines = [
            own["line_mae"]
            for own in (default, paper, by_seeds(replay.with_properties(descriptor=[]), seeds, "random"))
        ]
        rival = pd.concat([paper["mae"], *lines], axis=1).min(axis=1)
        yield row(f"{name}, 10 / 30 / 60 values: MAE (kJ/mol)", listed(default["mae"]))
        yield row(
            "The same over the best of the paper's model and a line", listed(default["mae"] / rival), "at most 1.05"
        )
        yield row("Coverage of the 95% intervals", listed(default["coverage"], "{:.1%}"), "90 to 98%")
        chances += [stated_and_observed(replay, seeds, count) for count in SMALL]
    chance = pd.concat(chances).query("stated > 0.02")
    bins = chance.groupby(np.digitize(chance["stated"], [0.2, 0.4, 0.6, 0.8])).mean()
    result = ", ".join(f"{stated:.2f} → {observed:.2f}" for stated, observed in bins.to_numpy())
    yield row("Stated → observed chance of the top five, these four pooled", result, "within 0.1")
