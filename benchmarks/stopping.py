"""Whether "You can stop", the expected finds and the expected error are true."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import mfnb
from benchmarks import datasets
from benchmarks.common import Row, row
from mfnb.backtests import Replay, replay_stops

# The priors of the tails were set on these landscapes alone. All others are held out.
TUNING = {
    *("tolfenamic-acid", "blind-test-xxiii", "urea", "blind-test-xx", "ly2624803", "bipyridine-cocrystal"),
    *("flufenamic-acid", "desloratadine", "blind-test-xxiv-salt-hydrate", "oxalic-acid", "succinic-acid"),
    *("mof-oxygen", "cof-methane", "th4"),
}
GROWTH = 0.25  # batches hold ten crystals up to 80 values, and then grow, which keeps long searches quick
CHECKPOINTS = (30, 60, 120)  # values; a search passes through each
MOST_POROUS = 330  # calculations after which a search of a porous pool is given up
FACTOR = 1.4
ERROR_COUNTS = (20, 40, 80)


class Case(NamedTuple):
    """One landscape, and whether its higher level relaxes the crystals."""

    name: str
    replay: Replay
    relaxes: bool | None


def energy_cases(data: Path) -> list[Case]:
    """The drugs, and the other landscapes whose higher level keeps the geometry."""
    index = pd.read_csv(data / "drugs" / "index.csv")
    cases = [
        Case(name, datasets.drug(data, name), bool(relaxes))
        for name, relaxes in zip(index["name"], index["relaxes"], strict=True)
    ]
    fixed = {
        "oxalic-acid": datasets.oxalic_acid(data),
        "succinic-acid": datasets.other_molecules(data)["succinic-acid"],
    }
    return cases + [Case(name, _pool_only(replay), False) for name, replay in fixed.items()]


def porous_cases(data: Path) -> list[Case]:
    """Pools with one property to maximise."""
    th4 = datasets.th4(data)
    replays = {name: datasets.porous_pool(data, name) for name in ("cof-methane", "mof-hydrogen", "mof-oxygen")}
    replays["th4"] = Replay(th4.landscape, th4.properties[1:], th4.truth)
    replays["cofs"] = datasets.cof_selectivity(data)
    return [Case(name, replay, None) for name, replay in replays.items()]


def _pool_only(replay: Replay) -> Replay:
    values = {key: own[replay.pool] for key, own in replay.values.items()}
    return Replay(replay.landscape.select(replay.pool), replay.properties, values)


def told(case: Case, is_given: bool) -> Replay:
    """The replay with `relaxes` given or left out."""
    levels = {"low": 0, "high": mfnb.Level(1, relaxes=case.relaxes if is_given else None)}
    item = replace(case.replay.properties[0], levels=levels)
    return Replay(case.replay.landscape, [item], case.replay.values)


def energy_searches(case: Case, is_given: bool, seeds: range) -> pd.DataFrame:
    """Searches for the lowest five."""
    runs = replay_stops(told(case, is_given), seeds, top=5, growth=GROWTH, least=CHECKPOINTS[-1])
    packings = case.replay.study().packings().nunique()
    return runs.assign(name=case.name, size=packings, top=5, relaxes=case.relaxes, is_given=is_given)


def porous_searches(case: Case, top: int, seeds: range) -> pd.DataFrame:
    """Searches for the best one or ten."""
    runs = replay_stops(case.replay, seeds, top=top, growth=GROWTH, least=CHECKPOINTS[-1], most=MOST_POROUS)
    return runs.assign(name=case.name, size=len(case.replay.pool), top=top)


def design_errors(case: Case, is_given: bool, seeds: range) -> pd.DataFrame:
    """The error that each design forecast, the one that was stated after it, and the true one."""
    replay = told(case, is_given)
    rows = []
    for seed in seeds:
        study = replay.study(seed)
        for count in ERROR_COUNTS:
            batch = study.design("energy", {"high": count})
            replay.play(study, batch)
            prediction = study.predict("energy")
            truth = replay.top_values("energy")
            errors = (truth - prediction.table["mean"])[~prediction.table["computed"]]
            stated = {"forecast": batch.attrs["expected_error"], "expected_error": prediction.expected_error}
            rows.append({"name": case.name, "seed": seed, "count": count, "mae": errors.abs().mean()} | stated)
    return pd.DataFrame(rows)


def _ends(runs: pd.DataFrame) -> pd.DataFrame:
    """Each search's first signal to stop or, if it had none, its last batch."""
    ordered = runs.assign(order=np.where(runs["settled"], runs["evaluations"] - 1e9, -runs["evaluations"]))
    return ordered.sort_values("order").groupby(["name", "top", "seed"]).head(1)


def _right(runs: pd.DataFrame) -> str:
    ends = _ends(runs)
    stops = ends[ends["settled"]]
    right = int((stops["found"] == stops["top"]).sum())
    early = int((stops["evaluations"] < stops["size"]).sum())
    return f"{right} of {len(stops)} ({early} of {len(ends)} searches stopped before the pool ran out)"


def _share(runs: pd.DataFrame) -> str:
    ends = _ends(runs)
    return f"{(ends['evaluations'] / ends['size']).mean():.0%}"


def _calculations(runs: pd.DataFrame) -> str:
    return f"{_ends(runs)['evaluations'].mean():.0f}"


def _excess(runs: pd.DataFrame) -> str:
    excess = (runs["expected_found"] - runs["found"]).groupby(runs["evaluations"]).mean()
    return " / ".join(f"{excess.get(count, np.nan):+.2f}" for count in CHECKPOINTS)


def _coverage(runs: pd.DataFrame) -> str:
    return f"{_ends(runs)['coverage'].mean():.0%}"


def _found_in_100(runs: pd.DataFrame) -> str:
    found = runs[runs["evaluations"] <= 100].groupby(["name", "seed"])["found"].max().groupby("name").mean()
    return f"{found.mean():.1f} ({', '.join(f'{name} {mean:.1f}' for name, mean in found.items())})"


def _within(column: str) -> Callable[[pd.DataFrame], str]:
    def share(runs: pd.DataFrame) -> str:
        ratios = (runs[column] / runs["mae"]).dropna()
        return f"{ratios.between(1 / FACTOR, FACTOR).mean():.0%} (median ratio {ratios.median():.2f})"

    return share


def _row(test: str, figure: Callable[[pd.DataFrame], str], runs: pd.DataFrame, target: str = "") -> Row:
    is_tuning = runs["name"].isin(TUNING)
    parts = {"all": runs, "tuning": runs[is_tuning], "held out": runs[~is_tuning]}
    return row(test, "; ".join(f"{label}: {figure(part)}" for label, part in parts.items() if len(part)), target)


def energy_rows(searches: pd.DataFrame) -> Iterator[Row]:
    """The figures of searches with `relaxes` either given or left out."""
    is_given = searches["is_given"].all()
    case = "`relaxes` given" if is_given else "`relaxes` left out"
    relaxing = searches[searches["relaxes"]]
    fixed = searches[~searches["relaxes"]]
    yield _row(f"Relaxing, {case}: stops that are right", _right, relaxing, "must 85%, aim 95%")
    yield _row("Share of the pool computed at the stop", _share, relaxing, "must 78%, aim 50%")
    yield _row("Expected less true finds at 30 / 60 / 120 values", _excess, relaxing, "within 0.3")
    yield _row("Coverage of the other crystals at the stop", _coverage, relaxing, "must 90%")
    yield _row(f"Fixed geometry, {case}: stops that are right", _right, fixed, "must 95%")
    yield _row("Calculations at the stop", _calculations, fixed, "must 35, aim 25" if is_given else "must 80, aim 45")
    yield _row("Expected less true finds at 30 / 60 / 120 values", _excess, fixed, "within 0.3")
    yield _row("Coverage of the other crystals at the stop", _coverage, fixed, "must 90%")
    at_checkpoints = searches[searches["evaluations"].isin(CHECKPOINTS)]
    yield _row("Both: expected error within 1.4 at 30, 60 and 120 values", _within("expected_error"), at_checkpoints)


def porous_rows(searches: pd.DataFrame) -> Iterator[Row]:
    """The figures of the porous pools."""
    tens = searches[searches["top"] == 10]
    pools = tens[~tens["name"].isin(["th4", "cofs"])]
    yield _row("Porous, the best and the best ten: stops that are right", _right, searches, "must 90%")
    yield _row("`pools`: of the top ten, found within 100", _found_in_100, pools, "must 6.2, aim 9.2")
    yield _row("Best ten: expected less true finds at 30 / 60 / 120 values", _excess, tens)
    yield _row("Coverage of the other crystals at the end", _coverage, searches, "must 90%")


def design_rows(errors: pd.DataFrame) -> Iterator[Row]:
    """The figures of the stated errors."""
    counts = ", ".join(map(str, ERROR_COUNTS))
    yield _row(f"After designs of {counts}: expected error within 1.4", _within("expected_error"), errors, "must 85%")
    later = errors[errors["count"] > ERROR_COUNTS[0]]
    yield _row("The design's own forecast, made with half as many values", _within("forecast"), later)


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Measure every figure."""
    seeds = range(1 if quick else 5)
    cases = energy_cases(data)
    for is_given in (True, False):
        yield from energy_rows(pd.concat([energy_searches(case, is_given, seeds) for case in cases]))
    yield from design_rows(pd.concat([design_errors(case, True, seeds) for case in cases]))
    porous = [porous_searches(case, top, seeds) for case in porous_cases(data) for top in (1, 10)]
    yield from porous_rows(pd.concat(porous))
