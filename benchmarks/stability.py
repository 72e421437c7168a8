"""The hull of a real cocrystal system, and searches for the lowest free energies."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mfnb
from benchmarks.common import Row, row
from mfnb.views.overview import crystal_flags

SOUGHT = 5
BATCH = 4
VIBRATION_COST = 50  # CPU hours; any number would do, since it is the only level that costs
OFFSETS = {"as given": (0, 0), "with all-electron offsets": (-2.5e6, -1.1e6)}  # kJ/mol per molecule of each species


def hulls(folder: Path) -> Iterator[Row]:
    """The best crystal of each cocrystal, with and without an offset for each species."""
    landscape = mfnb.read_landscape(sorted(folder.glob("*.zip")), sorted(folder.glob("*.csv")))
    energies = landscape.table["energy (kJ/mol)"]
    for name, offsets in OFFSETS.items():
        study = mfnb.Study.create(None, landscape, [mfnb.Property("energy", unit="kJ/mol", levels={"given": 1})])
        study.record("energy", "given", energies + landscape.compositions.counts @ np.array(offsets))
        table = study.hull("energy").compositions.query("formation != 0").sort_values("formation")
        found = [f"{own.formation:+.3f} ({own.above_hull:.3f})" for own in table.itertuples()]
        yield row(f"Formation energy (above the hull) of cannabinol 1:2, 1:1 and 2:1, {name}", ", ".join(found))


def free_energy_study(landscape: mfnb.Landscape, seed: int) -> mfnb.Study:
    """A study whose lattice energies are all known, and whose vibrational terms are not."""
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"low": 0})
    study = mfnb.start_study(None, landscape, energy, {"low": "low"}, "kJ/mol", seed=seed)
    levels = {"harmonic": mfnb.Level(VIBRATION_COST, relaxes=False)}
    study.set_property(mfnb.Property("vibration", unit="kJ/mol", levels=levels, kind="energy term"))
    study.set_property(mfnb.Property("free energy", sum_of=["energy", "vibration"]))
    return study


def free_energies(folder: Path, seeds: range, target: str) -> Iterator[Row]:
    """The terms that are flagged when all are recorded, then searches among the other crystals."""
    landscape = mfnb.read_landscape(folder / "structures.zip", folder / "energies.csv")
    terms = (landscape.table["free"] - landscape.table["low"]).dropna()
    study = free_energy_study(landscape, 0)
    study.record("vibration", "harmonic", terms)
    flagged = terms[list(crystal_flags(study.predict("free energy")))]
    yield row(f"Flagged vibrational terms, {folder.name}", ", ".join(f"{term:.1f}" for term in flagged) or "none")

    landscape = landscape.select(terms.index.drop(flagged.index))
    counts = []
    right = 0
    for seed in seeds:
        study = free_energy_study(landscape, seed)
        mfnb.search(study, {"harmonic": terms}, VIBRATION_COST * len(landscape), top=SOUGHT, batch=BATCH)
        outlook = study.outlook(SOUGHT)
        packings = study.packings()
        truth = landscape.table["free"].groupby(packings).min().nsmallest(SOUGHT).index
        right += outlook.settled() and set(truth) == set(packings.iloc[outlook.leaders])
        counts.append(len(study.values("vibration", "harmonic")))
    result = f"{min(counts)} to {max(counts)} of {len(landscape)}; right in {right} of {len(seeds)}"
    yield row(f"Terms until a search for the five lowest free energies stops, {folder.name}", result, target)


def run(data: Path, quick: bool) -> Iterator[Row]:
    """Each search plays back the data set's own values, in batches of four."""
    yield from hulls(data / "cannabinol")
    seeds = range(2 if quick else 6)
    yield from free_energies(data / "drugs" / "desloratadine", seeds, "30")
    yield from free_energies(data / "drugs" / "flufenamic-acid", seeds, "")
