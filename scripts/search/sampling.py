"""Minimise random starts in seeded batches. Each batch is saved, so that an interrupted search goes on."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gemmi
import numpy as np
from ase import units

from scripts.examples import Example
from scripts.forcefield.energy import lattice_energy
from scripts.forcefield.minimise import minimise
from scripts.forcefield.packing import Packing, make_packing
from scripts.forcefield.parameters import KJ_PER_MOL_PER_EV
from scripts.forcefield.potential import Potential, build_potential
from scripts.search.starts import empty_packing, random_start

SEED = 0
STARTS_PER_BATCH = 200
SQUEEZE_TOLERANCE = 1.0  # kJ/mol/Å
TOLERANCE = 0.002


class Minimum(NamedTuple):
    energy: float  # kJ/mol per molecule
    seconds: float  # CPU time from the random start to the minimum
    packing: Packing


def run_search(example: Example) -> None:
    potential = build_potential(example.molecule(), example.cutoff)
    example.scratch.mkdir(parents=True, exist_ok=True)
    minimise(potential, random_start(potential, empty_packing("P1"), np.random.default_rng(SEED)), 1.0)  # compiles
    for group, batch, path in _batches(example):
        if path.exists():
            continue
        began = time.process_time()
        rng = np.random.default_rng([SEED, gemmi.SpaceGroup(group).number, batch])
        minima = list(_minimise_starts(potential, empty_packing(group), example.pressures, rng))
        seconds = time.process_time() - began
        _save(path, minima, seconds)
        lowest = min(minimum.energy for minimum in minima)
        print(f"{group}, batch {batch}: {len(minima)} converged in {seconds:.1f} s, lowest {lowest:.2f} kJ/mol")


def load_minima(example: Example) -> list[Minimum]:
    """Every converged start of the search, duplicates included."""
    minima = []
    for _, _, path in _batches(example):
        with np.load(path) as saved:
            rows = zip(*(saved[name] for name in ("energy", "seconds", *Packing._fields)), strict=True)
            minima += [Minimum(energy, seconds, make_packing(*fields)) for energy, seconds, *fields in rows]
    return minima


def search_seconds(example: Example) -> float:
    """CPU time of the whole search, failed starts included."""
    return sum(float(np.load(path)["batch_seconds"]) for _, _, path in _batches(example))


def _batches(example: Example) -> Iterator[tuple[str, int, Path]]:
    for batch in range(max(example.batches.values())):
        for group, count in example.batches.items():
            if batch < count:
                yield group, batch, example.scratch / f"{gemmi.SpaceGroup(group).number:03}-{batch:03}.npz"


def _minimise_starts(
    potential: Potential, empty: Packing, pressures: tuple[float, ...], rng: np.random.Generator
) -> Iterator[Minimum]:
    for pressure in np.resize(pressures, STARTS_PER_BATCH) * units.GPa * KJ_PER_MOL_PER_EV:
        began = time.process_time()
        packing = random_start(potential, empty, rng)
        if pressure:
            packing = minimise(potential, packing, SQUEEZE_TOLERANCE, pressure) or packing
        if packing := minimise(potential, packing, TOLERANCE):
            yield Minimum(lattice_energy(potential, packing), time.process_time() - began, packing)


def _save(path: Path, minima: list[Minimum], batch_seconds: float) -> None:
    energies, seconds, packings = zip(*minima, strict=True)
    fields = dict(zip(Packing._fields, zip(*packings, strict=True), strict=True))
    unfinished = path.with_suffix(".part.npz")
    np.savez(unfinished, energy=energies, seconds=seconds, batch_seconds=batch_seconds, **fields)
    unfinished.replace(path)
