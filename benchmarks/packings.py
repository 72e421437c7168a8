"""Comparing packings: what the screening misses, whether relaxations are traced, and speed beside other programs."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import spglib

import mfnb
from benchmarks.common import Row, duration, empty_cache, ratio, row
from benchmarks.datasets import strained_copies
from mfnb.crystals import symmetry
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import TWIN, compare_packings, prepare, rmsd_if_same
from mfnb.crystals.movement import closest_start, movement
from mfnb.crystals.twins import KEY_REACH, find_twins, packing_keys
from mfnb.descriptors import chemistry, descriptor

OXALIC_ACID = "oxalic-acid/structures.zip"
T2 = "t2/structures.zip"
WITH_TWINS = (OXALIC_ACID, "drugs/ly2624803/relaxed.zip", "drugs/blind-test-xxiv-salt-hydrate/structures.zip")
TIMED = (OXALIC_ACID, "drugs/tolfenamic-acid/relaxed.zip", "drugs/olanzapine/relaxed.zip")
STRAIN = 0.04  # the sd of the strains that make a large landscape from a small one
LARGE_CELL = 16_000  # atoms, at most
PAIRS = 20  # of twins, and as many of other crystals, that are timed on each landscape


def run(data: Path, quick: bool) -> Iterator[Row]:
    """Accuracy first, then speed."""
    for name in WITH_TWINS:
        yield _recall(name, _read(data / name).crystals[: 300 if quick else None])
    yield from _relaxations(data, quick)
    for name in (T2, OXALIC_ACID):
        yield from _clustering(name, strained_copies(_read(data / name).crystals, 3_000 if quick else 30_000, STRAIN))
    for name in (OXALIC_ACID, T2):
        yield from _against_spglib(name, _read(data / name).crystals[: 100 if quick else 1_000])
    yield _large_cell(_read(data / OXALIC_ACID).crystals[0])
    for name in TIMED:
        yield from _against_pymatgen(name, _read(data / name).crystals, 3 if quick else PAIRS)


@cache
def _read(path: Path) -> mfnb.Landscape:
    return mfnb.read_landscape(path)


def _fresh(crystal: Crystal) -> Crystal:
    """As it is just after reading: with its bonds, and nothing else known."""
    return Crystal.build(crystal.cell, crystal.positions, crystal.numbers)


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _recall(name: str, crystals: Sequence[Crystal]) -> Row:
    """Overlay every pair, and count the twins that the keys would have let through."""
    prepared = [prepare(crystal) for crystal in crystals]
    keys = np.array(packing_keys(crystals))[:, 1:]
    pairs = combinations(range(len(crystals)), 2)
    twins = [(i, j) for i, j in pairs if rmsd_if_same(prepared[i], prepared[j], TWIN) is not None]
    passed = sum(np.sqrt(np.mean((keys[i] - keys[j]) ** 2)) <= KEY_REACH for i, j in twins)
    packings = len(crystals) - len(find_twins(crystals))
    result = f"{passed} of {len(twins)}; {len(crystals):,} crystals are {packings:,} packings"
    return row(f"Pairs of twins that pass the screening, {name}", result, "98 %")


def _relaxations(data: Path, quick: bool) -> Iterator[Row]:
    flagged = 0
    moved = 0
    for path in sorted(data.glob("d*/*/relaxed.zip")):
        starts = _read(path.with_name("structures.zip"))
        ends = _read(path)
        names = ends.ids[: 20 if quick else None]
        flagged += sum(bool(movement(starts.crystal(name), ends.crystal(name)).problem) for name in names)
        moved += len(names)
        if path.is_relative_to(data / "dft-relaxed"):
            found = {name: starts.ids[closest_start(ends.crystal(name), starts.crystals)] for name in names}
            others = [f"; {name} to {start}" for name, start in found.items() if name != start]
            result = f"{len(names) - len(others)} of {len(names)}{''.join(others)}"
            yield row(f"Relaxed crystals traced to their own start, {path.parent.name}", result, "all")
    yield row("Relaxations flagged as damaged", f"{flagged} of {moved:,}", "0")


def _clustering(name: str, crystals: list[Crystal]) -> Iterator[Row]:
    find_twins([crystals[0], crystals[0]])  # loads the compiled code
    start = time.perf_counter()
    cpu_start = time.process_time()
    keys = packing_keys(crystals)
    twins = find_twins(crystals, keys)
    wall = time.perf_counter() - start
    result = f"{duration(wall)} ({duration(time.process_time() - cpu_start)} of CPU); {len(twins):,} twins"
    yield row(f"Cluster {len(crystals):,} strained copies, {name}", result, "120 s, aim 20 s")
    some = crystals[:5_000]
    each = _cpu_seconds(lambda: [find_twins(some, keys[: len(some)], np.array([new])) for new in range(50)]) / 50
    yield row(f"Place one new crystal among {len(some):,}, {name}", duration(each))


def _against_pymatgen(name: str, crystals: Sequence[Crystal], count: int) -> Iterator[Row]:
    from pymatgen.analysis.structure_matcher import StructureMatcher
    from pymatgen.core import Structure

    def structure(crystal: Crystal) -> Structure:
        return Structure(crystal.cell, crystal.numbers.tolist(), crystal.positions, coords_are_cartesian=True)

    kinds = {
        "twins": [(twin.row, twin.other) for twin in find_twins(crystals)[:count]],
        "other crystals": np.random.default_rng(0).choice(len(crystals), (count, 2), replace=False).tolist(),
    }
    compare_packings(crystals[0], crystals[1])  # loads the compiled code
    StructureMatcher().fit(structure(crystals[0]), structure(crystals[1]))
    for kind, rows in kinds.items():
        pairs = [(crystals[first], crystals[second]) for first, second in rows]
        peer = _per_pair(StructureMatcher().fit, structure, pairs)
        decision = _per_pair(lambda first, second: rmsd_if_same(prepare(first), prepare(second), TWIN), _fresh, pairs)
        overlay = _per_pair(compare_packings, _fresh, pairs)
        yield ratio(f"Decide on {kind}, over StructureMatcher.fit, {name}", peer, decision, "10, aim 50")
        yield ratio(f"Overlay {kind} in full, over StructureMatcher.fit, {name}", peer, overlay, "10, aim 50")


def _per_pair(compare: Callable, convert: Callable, pairs: list[tuple[Crystal, Crystal]]) -> float:
    """The CPU time of a comparison, without that of making the program's own objects."""
    converted = [(convert(first), convert(second)) for first, second in pairs]
    return _cpu_seconds(lambda: [compare(first, second) for first, second in converted]) / len(pairs)


def _spglib_group(crystal: Crystal) -> int:
    structure = (crystal.cell, crystal.positions @ np.linalg.inv(crystal.cell), crystal.numbers)
    return spglib.get_symmetry_dataset(structure, symmetry.TOLERANCE).number


def _against_spglib(name: str, crystals: Sequence[Crystal]) -> Iterator[Row]:
    """Whole tasks, against the same with one call of spglib for each crystal in place of mfnb's own search."""
    start = time.process_time()
    numbers = [_spglib_group(crystal) for crystal in crystals]
    peer = time.process_time() - start
    _start_study(mfnb.Landscape.from_atoms({"first": crystals[0].to_atoms(), "copy": crystals[0].to_atoms()}))
    fresh = [_fresh(crystal) for crystal in crystals]
    search = _cpu_seconds(lambda: [crystal.symmetry for crystal in fresh])
    naming = _cpu_seconds(lambda: [crystal.space_group for crystal in fresh])
    clustering = _cpu_seconds(lambda: find_twins(fresh))
    rest = _cpu_seconds(lambda: _start_study(mfnb.Landscape(pd.DataFrame(index=range(len(fresh))), fresh)))
    agreeing = sum(crystal.space_group == number for crystal, number in zip(fresh, numbers, strict=True))
    yield row(f"Space groups that are spglib's, {name}", f"{agreeing:,} of {len(crystals):,}", "all")
    yield ratio(f"Cluster {len(fresh):,} crystals, over spglib, {name}", peer + clustering, search + clustering)
    yield ratio(f"Their table, descriptors and packings, over spglib, {name}", peer + rest, search + naming + rest)


def _start_study(landscape: mfnb.Landscape) -> object:
    with empty_cache():
        blocks = chemistry.DESCRIPTOR.blocks(descriptor.Geometries(landscape))
    return landscape.table, blocks, find_twins(landscape.crystals)


def _large_cell(crystal: Crystal) -> Row:
    atoms = crystal.to_atoms().repeat(int((LARGE_CELL / len(crystal)) ** (1 / 3)))
    landscape = mfnb.Landscape.from_atoms({"large": atoms})
    peer = _cpu_seconds(lambda: _spglib_group(landscape.crystals[0]))
    own = _cpu_seconds(lambda: landscape.table)
    return ratio(f"The table of one cell of {len(atoms):,} atoms, over spglib", peer, own)
