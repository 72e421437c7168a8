"""What a level above a relaxation gains from the relaxed crystals, and what following them costs."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import mfnb
from benchmarks.common import Row, duration, row

SETS = ("tolfenamic-acid", "olanzapine", "blind-test-xxiii", "dichloronitrobenzene-23", "lactide")
TOP_VALUES = 40
LEVELS = {"low": 0, "high": mfnb.Level(1, relaxes=True), "top": mfnb.Level(2, relaxes=False)}


def error(study: mfnb.Study, truth: pd.Series, seeds: range) -> float:
    """The mean error of `top` from random sets of values, which are the same for any study."""
    errors = []
    for seed in seeds:
        recorded = study.record("energy", "top", truth.sample(TOP_VALUES, random_state=seed))
        errors.append(study.predict("energy").score(truth)["mae"])
        study.undo(recorded.change)
    return float(np.mean(errors))


def run(data: Path, quick: bool = False) -> Iterator[Row]:
    """Three studies of each set: one that follows the relaxations, one of the relaxed crystals, one of the starts."""
    energy = mfnb.Property("energy", unit="kJ/mol", levels=LEVELS)
    seeds = range(3 if quick else 10)
    for name in SETS:
        folder = data / "drugs" / name
        starts = mfnb.read_landscape(folder / "structures.zip", folder / "energies.csv")
        relaxed = mfnb.read_landscape(folder / "relaxed.zip", folder / "energies.csv")
        table = starts.table
        following = mfnb.start_study(None, starts, energy, {"low": "low"}, "kJ/mol")
        packings_before = following.packings().nunique()
        began = time.perf_counter()
        following.record("energy", "high", table["high"], structures=relaxed)
        each = (time.perf_counter() - began) / len(relaxed)
        given = {"low": "low", "high": "high"}
        others = [mfnb.start_study(None, landscape, energy, given, "kJ/mol") for landscape in (relaxed, starts)]
        errors = [error(study, table["top"].dropna(), seeds) for study in (following, *others)]
        result = " / ".join(f"{value:.3f}" for value in errors)
        yield row(
            f"{name}: MAE following / relaxed as the landscape / starts alone", result, "the first two within 5 %"
        )
        counts = f"{len(starts)} / {packings_before} / {following.packings().nunique()} / {len(following.flagged())}"
        yield row(
            "Crystals / packings / packings once relaxed / flagged; time to record each", f"{counts}; {duration(each)}"
        )
