"""What the planner spends to answer a question about energies."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.common import Row, row
from mfnb.backtests import encounters, learning_curve, replay_search

SHARES = (0.5, 0.75, 1.0, 1.25, 1.5, 1.8, 2.1)  # per cent of PBE0 for all


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Measure every figure."""
    oxalic = datasets.oxalic_acid(data)
    found = encounters(replay_search(oxalic, range(3 if quick else 10), top=10, most=2000))
    order = oxalic.values["energy", "low"][oxalic.pool].sort_values().index
    plain = encounters(replay_search(oxalic, [0], top=10, most=2000, order=order))
    result = f"{found['evaluations']:.1f} ({plain['evaluations']:.0f} in force-field order)"
    yield row("oxalic-acid: PBE runs until the lowest ten are computed, batches of 10", result, "must 45, aim 30")

    replay, seeds = datasets.three_levels(data), range(5 if quick else 20)
    full = 184 * len(replay.pool)
    errors = learning_curve(replay, [share / 100 * full for share in SHARES], seeds, 0).groupby("plan")["mae"].mean()
    lasting = [share for place, share in enumerate(SHARES) if (errors[place:] < 1).all()]
    result = f"{lasting[0]}%" if lasting else "not reached"
    yield row("three levels: least budget from which the PBE0 MAE stays below 1 kJ/mol", result, "must 2.1%, aim 1.5%")
    yield row(f"MAE at budgets of {', '.join(map(str, SHARES))}%", ", ".join(f"{error:.2f}" for error in errors))
    found = encounters(replay_search(replay, seeds, top=3, most=2000))
    yield row(
        "three levels: cost until the lowest three have PBE0, batches of 10",
        f"{found['cost'] / full:.2%}",
        "must 2.1%, aim 1.5%",
    )
