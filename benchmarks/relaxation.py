"""Relaxations with SevenNet-D3: calls against ASE's BFGS, and the potential's error against DFT."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from ase import Atoms
from ase.constraints import FixSymmetry
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from ase.stress import voigt_6_to_full_3x3_stress
from scipy.optimize import minimize

import mfnb
from benchmarks.common import Row, row
from benchmarks.datasets import EV
from mfnb.core.springs import Springs
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.symmetry import TOLERANCE
from mfnb.evaluators.calculators import Surface
from mfnb.evaluators.relaxation import elements_of, motions_of, moved, relax
from mfnb.evaluators.sevennet import sevennet_d3

CLOSE = 0.2  # kJ/mol
TIGHT = 1e-4  # kJ/mol, against the usual tolerance of 0.01
SETTLED_FORCE = 0.002  # eV/Å; BFGS has then found a minimum of its own
MOST_STEPS = 600
PER_MOLECULE = 2  # the crystals with the smallest cells
MOST_ATOMS = 120  # in the cells that are compared with DFT


class Arrived(Exception):
    """An optimiser is close to the minimum."""


class Relaxed(NamedTuple):
    """Energies are kJ/mol per molecule."""

    atoms: Atoms
    energy: float
    calls: int
    force: float  # the largest that keeps the symmetry, in eV/Å


def relaxed(calculator: Any, atoms: Atoms, **options: Any) -> Relaxed:
    """With mfnb's method."""
    surface = Surface(calculator, atoms)
    result = relax(surface, atoms, **options)
    energy = result.value * EV / Crystal.from_atoms(atoms).z
    forces = result.forces.copy()
    FixSymmetry(result.geometry, symprec=1e-4).adjust_forces(result.geometry, forces)
    return Relaxed(result.geometry, energy, surface.calls, np.linalg.norm(forces, axis=1).max())


def bfgs_calls(calculator: Any, start: Atoms, minimum: float) -> tuple[int, float]:
    """The calls after which BFGS, stopped with hindsight, is close to the `minimum` or to one of its own, and by how
    much that one is higher."""
    atoms = start.copy()
    atoms.set_constraint(FixSymmetry(atoms, symprec=TOLERANCE))
    atoms.calc = calculator
    molar = EV / Crystal.from_atoms(start).z
    energies = []
    for _ in BFGS(FrechetCellFilter(atoms), logfile=None).irun(SETTLED_FORCE, MOST_STEPS):
        energies.append(atoms.get_potential_energy() * molar)
        if energies[-1] < minimum + CLOSE:
            return len(energies), 0.0
    return int(np.argmax(np.array(energies) < min(energies) + CLOSE)) + 1, min(energies) - minimum


def with_springs(calculator: Any, start: Atoms, minimum: float) -> tuple[int, bool]:
    """The calls that SciPy's BFGS takes from mfnb's starting Hessian, with hindsight, and whether it gets close."""
    motions = motions_of(start)
    origin = np.zeros(motions.count)
    springs = Springs(motions, origin, elements_of(start.numbers))
    inverse = np.linalg.inv(springs.hessian(springs.measure(origin)))
    surface = Surface(calculator, start)
    molar = EV / Crystal.from_atoms(start).z

    def slope(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        point = surface(moved(start, motions, coordinates))
        if point.energy * molar < minimum + CLOSE:
            raise Arrived
        return point.energy, motions.gradient(coordinates, point.forces, voigt_6_to_full_3x3_stress(point.stress))

    try:
        minimize(slope, origin, jac=True, method="BFGS", options={"hess_inv0": (inverse + inverse.T) / 2})
    except Arrived:
        return surface.calls, True
    return surface.calls, False


def smallest(landscape: mfnb.Landscape) -> list[str]:
    """By the size of the cell, then by id."""
    return sorted(landscape.ids, key=lambda id: (len(landscape.crystal(id)), id))[:PER_MOLECULE]


def landscapes(data: Path) -> dict[str, mfnb.Landscape]:
    """The force-field crystals of each molecule."""
    folders = sorted((data / "dft-relaxed").iterdir())
    return {own.name: mfnb.read_landscape(own / "structures.zip", own / "energies.csv") for own in folders}


def calls(calculator: Any, sets: dict[str, mfnb.Landscape]) -> Iterator[Row]:
    """Of mfnb and of BFGS, on the smallest crystals of each molecule."""
    counts = []
    for molecule, landscape in sets.items():
        for id in smallest(landscape):
            own = relaxed(calculator, landscape[id])
            tight = relaxed(calculator, own.atoms, tolerance=TIGHT)
            peer, higher = bfgs_calls(calculator, landscape[id], tight.energy)
            counts.append((own.calls, peer))
            result = (
                f"{own.calls} calls, {own.energy - tight.energy:.4f} kJ/mol above a tight relaxation "
                f"(force {tight.force:.4f} eV/Å); BFGS {peer} calls"
            )
            ending = f", and it ends {higher:.2f} kJ/mol higher" if higher else ""
            yield row(f"Relax {molecule} {id}", result + ending, f"within {CLOSE}, in no more calls")
            steered, arrives = with_springs(calculator, landscape[id], tight.energy)
            yield row("SciPy's BFGS from the springs", f"{steered} calls" + ("" if arrives else ", and stops short"))
    own_calls, peer_calls = np.sum(counts, axis=0)
    yield row("Calls in all", f"{own_calls} against {peer_calls}: {own_calls / peer_calls:.2f}", "1; aim 0.33")


def errors(calculator: Any, sets: dict[str, mfnb.Landscape]) -> Iterator[Row]:
    """Mean absolute errors of each molecule's crystals, after taking off the mean difference."""
    misses = []
    gaps = []
    counts = []
    for molecule, landscape in sets.items():
        table = landscape.table.loc[landscape.table["n_atoms"] <= MOST_ATOMS, ["ff", "pbe_ts", "pbe_mbd"]].dropna()
        ends = [relaxed(calculator, landscape[id]) for id in table.index]
        gaps += [end.energy - relaxed(calculator, end.atoms, tolerance=TIGHT).energy for end in ends]
        counts += [end.calls for end in ends]
        table["potential"] = [end.energy for end in ends]
        centred = table - table.mean()
        pairs = [(cheap, dft) for dft in ("pbe_mbd", "pbe_ts") for cheap in ("potential", "ff")]
        misses.append(
            pd.DataFrame({f"{cheap} from {dft}": (centred[cheap] - centred[dft]).abs() for cheap, dft in pairs})
        )
        yield _error_row(molecule, misses[-1])
    yield _error_row("all molecules", pd.concat(misses))
    yield row("Calls for each of these", f"median {np.median(counts):g}, at most {max(counts)}")
    yield row("Their most above a tight relaxation", f"{max(gaps):.4f} kJ/mol", f"{CLOSE}")


def _error_row(title: str, misses: pd.DataFrame) -> Row:
    means = "; ".join(f"{pair} {mean:.2f}" for pair, mean in misses.mean().items())
    return row(f"Error in kJ/mol, {title} ({len(misses)} crystals)", means)


def run(data: Path, quick: bool) -> Iterator[Row]:
    """With `quick`, phthalimide alone."""
    calculator = sevennet_d3()
    sets = {molecule: own for molecule, own in landscapes(data).items() if molecule == "phthalimide" or not quick}
    yield from calls(calculator, sets)
    yield from errors(calculator, sets)
