"""How soon searches over property maps meet the best crystal."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.common import Row, row
from mfnb.backtests import encounters, replay_search


def interval(found: dict[str, float], name: str) -> str:
    """A mean with its bootstrap interval."""
    unfinished = f"; {1 - found['finished']:.0%} of runs never did" if found["finished"] < 1 else ""
    return f"{found[name]:.1f} ({found[f'{name}_lower']:.1f} to {found[f'{name}_upper']:.1f}){unfinished}"


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Measure every figure."""
    replay, seeds = datasets.th4(data), range(4 if quick else 20)
    published = replay.with_properties(model="mo-pdts")
    lightest = replay.landscape.table["Density (g/cm^3)"].sort_values().index
    searches = {
        "default, 10 seeds": (replay, {}),
        "published MO-PDTS, 20 seeds": (published, {"first": 20}),
        "greedy, 20 seeds": (published, {"first": 20, "method": "greedy"}),
        "random": (replay, {"method": "random"}),
        "by rising density": (replay, {"order": lightest}),
    }
    for name, (own, options) in searches.items():
        equal = encounters(replay_search(own, seeds, **options))
        tilted = encounters(replay_search(own, seeds, most=100, weights={"energy": 2, "area": 1}, **options))
        yield row(
            f"th4, {name}: evaluations to the best equal-weight score",
            interval(equal, "evaluations"),
            "must 35, aim 22" * (not options),
        )
        yield row("With energy weighted 2:1, the best score after 100 (2.000 is ideal)", f"{tilted['best']:.3f}")

    replay = datasets.cof_selectivity(data)
    hours = {level: replay.landscape.table[f"time_{level}_min"] / 60 for level in ("low", "high")}
    found = encounters(replay_search(replay, range(6 if quick else 50), batch=1, first=3, most=1000, costs=hours))
    yield row(
        "cofs Xe/Kr, 3 seeds: hours until the best has its high-level value",
        interval(found, "cost"),
        "must 42, aim 32; published 48.0",
    )
