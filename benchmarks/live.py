"""A live search for methane capacity over the real T2 crystals, from their zip. Run it with --threads 2."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mfnb
from benchmarks.common import Row, duration, empty_cache, row

CAPACITY = mfnb.Property("capacity", unit="v STP/v", goal="max", levels={"estimate": 0.06 / 3600, "gcmc": 0.8 / 3600})
EVALUATORS = {"estimate": "methane-estimate", "gcmc": "methane"}


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """The check estimates every crystal, then simulates the 100 best estimates and 100 others in full."""
    start = time.perf_counter()
    with empty_cache():
        landscape = mfnb.read_landscape(data / "t2/structures.zip")
        study = mfnb.Study.create(None, landscape, [CAPACITY])
        result = mfnb.search(study, EVALUATORS, budget=120 / 3600, batch=10)
        winner = study.outlook().table.iloc[0]
    counts = " and ".join(f"{count} {level}" for level, count in result.jobs["level"].value_counts().items())
    yield row(
        f"Search over {len(landscape):,} crystals, from the zip",
        f"{duration(time.perf_counter() - start)}; {counts}. {result.ending}",
    )
    yield row("Its winner (v STP/v)", f"{winner.name}, {winner['capacity']:.1f} ± {winner['capacity sd']:.1f}")

    check, rng = mfnb.Study.create(None, landscape, [CAPACITY]), np.random.default_rng(0)
    mfnb.run(check, check.batch("capacity", "estimate", landscape.ids[:: 20 if quick else 1]), EVALUATORS)
    size = 10 if quick else 100
    sample = [
        *check.values("capacity", "estimate")["value"].nlargest(size).index,
        *rng.choice(landscape.ids, size),
        winner.name,
    ]
    mfnb.run(check, check.batch("capacity", "gcmc", sample), EVALUATORS)
    full = check.values("capacity", "gcmc")["value"].sort_values(ascending=False)
    place = f"{full.index.get_loc(winner.name) + 1} of {len(full)}; the best is {full.index[0]}, {full.iloc[0]:.1f}"
    yield row("Its rank in the fully computed sample", place)
