"""Methane adsorption against RASPA 2 (`simulate`), RASPA 3 (`raspa3`) and published loadings.

DATA holds `t2` (Pulido et al. 2017; github.com/dwiddo/Dissertation), `cofs` (github.com/SimonEnsemble) and
`mfi-methane` (github.com/iRASPA/RASPA2). The peers are found on PATH. All times are CPU seconds on one thread.
"""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from ase import Atoms
from ase.data import atomic_masses, atomic_numbers
from scipy import stats
from threadpoolctl import threadpool_limits

import mfnb
from benchmarks.common import Row, row
from mfnb.core.porosity.adsorption import STP_DENSITY
from mfnb.core.porosity.grids import cell_heights
from mfnb.core.porosity.time_series import correlated_average
from mfnb.evaluators.methane import UFF_TRAPPE, MethaneCapacity, MethaneEstimate
from mfnb.evaluators.uff_trappe import METHANE_CRITICAL_POINT
from mfnb.result import Measurement

UNBLOCKED = MethaneCapacity(block_pockets=False)  # RASPA is given no blocking spheres
OPEN_CRYSTAL, NARROW_CRYSTAL = "job_00120", "job_00220"

# RASPA's settings: energy grids, configurational-bias swaps and few translations were the fastest that were tried.
COARSE_GRID, FINE_GRID = 0.4, 0.2  # Å: for wide and for narrow pores
RASPA_TRANSLATIONS = 0.2
RASPA_INITIAL_CYCLES = 200
RASPA_PRINT_EVERY = 5
RASPA_T = 2.776  # its error bars are 95 % intervals from five blocks


class Job(NamedTuple):
    """One run of RASPA."""

    atoms: Atoms
    model: MethaneCapacity
    bar: float
    cycles: int
    least_moves: int = 20  # in a cycle; only RASPA 2 can be told

    @property
    def repeats(self) -> list[int]:
        return np.ceil(2 * self.model.cutoff / cell_heights(self.atoms.cell.array)).astype(int).tolist()

    @property
    def types(self) -> dict[str, tuple[float, float]]:
        table = dict(self.model.parameters or UFF_TRAPPE)
        return {name: table[name] for name in [*sorted(set(self.atoms.symbols)), "CH4"]}


Driver = Callable[[Path, Job], np.ndarray]


def run(data: Path, quick: bool = False) -> list[Row]:
    """Measure every figure. `quick` uses fewer crystals and shorter runs."""
    t2 = mfnb.read_landscape(data / "t2" / "structures.zip")
    MethaneEstimate()(t2[OPEN_CRYSTAL])  # compile
    sample = [t2[name] for name in np.random.default_rng(0).choice(sorted(t2.ids), 10 if quick else 100, replace=False)]
    with threadpool_limits(1):
        return [
            *mfi_rows(data / "mfi-methane", quick),
            *raspa_rows(OPEN_CRYSTAL, t2[OPEN_CRYSTAL], {"RASPA 3": 5000, "RASPA 2": 800}, COARSE_GRID, quick),
            *raspa_rows(NARROW_CRYSTAL, t2[NARROW_CRYSTAL], {"RASPA 3": 12000}, FINE_GRID, quick),
            cof_row(data / "cofs", 5 if quick else 50),
            *sample_rows(sample),
        ]


def mfi_rows(folder: Path, quick: bool) -> list[Row]:
    """Loadings in MFI, with the force field that RASPA's outputs list.

    RASPA samples once a cycle, and by default a cycle is max(20, molecules) moves. Full boxes are thus sampled too
    seldom, which lowers a mean of over 20 molecules by up to one. The last run is repeated with cycles of one length.
    """
    landscape = mfnb.read_landscape(folder / "MFI_SI.cif")
    zeolite, rows = landscape[landscape.ids[0]], []
    for path in sorted(folder.glob("output_*.data")):
        text = path.read_text()
        types = re.findall(r" (\w+) - +\1 \[LENNARD_JONES\] p_0/k_B: +(\S+) \[K\], p_1: (\S+)", text)
        parameters = {name: (float(epsilon), float(sigma)) for name, epsilon, sigma in types}
        model = replace(UNBLOCKED, temperature=300, parameters=parameters, shifted=True, tail_correction=False)
        bar = float(path.stem.split("_")[-1]) / 1e5
        mean, interval = re.findall(r"loading absolute \[cm\^3 \(STP\)/cm\^3 framework\] +(\S+) \+/- +(\S+)", text)[0]
        ours = replace(model, tolerance=0.01).loading(zeolite, bar)
        theirs = Measurement(float(mean), float(interval) / RASPA_T)
        rows.append(agreement_row(f"Methane in MFI at {bar:g} bar against the stored RASPA 2 run", ours, theirs))
    if shutil.which("simulate"):
        job = Job(zeolite, replace(model, spacing=FINE_GRID), bar, cycles=3000 if quick else 15000, least_moves=60)
        (theirs,), _ = run_peer(raspa2, [job])
        rows.append(agreement_row(f"Methane in MFI at {bar:g} bar against RASPA 2, cycles of 60 moves", ours, theirs))
    return rows


def raspa_rows(name: str, atoms: Atoms, cycles: dict[str, int], spacing: float, quick: bool) -> list[Row]:
    """Agreement with each peer, and the time to reach the error that the more efficient peer reached."""
    rows, runs = [], {}
    precise = replace(UNBLOCKED, tolerance=0.25)(atoms)
    for peer, count in cycles.items():
        program, driver = PEERS[peer]
        test = f"Methane capacity of T2 {name} against {peer}"
        if shutil.which(program) is None:
            rows.append(row(test, f"not measured: {program} is not on PATH"))
            continue
        runs[peer] = peer_capacity(driver, atoms, spacing, count // 5 if quick else count)
        rows.append(agreement_row(test, precise, runs[peer][0]))
    if runs:
        faster = min(runs, key=lambda peer: runs[peer][0].error ** 2 * runs[peer][1])
        target, seconds = runs[faster]
        ours, own_seconds = timed([replace(UNBLOCKED, tolerance=target.error, seed=seed) for seed in range(8)], [atoms])
        peers = "; ".join(
            f"{peer} with grids {spent:.0f} s to ± {got.error:.2f}" for peer, (got, spent) in runs.items()
        )
        rows.append(
            row(
                f"Methane on T2 {name}, speed to the same error over {faster}",
                f"{seconds / own_seconds:.0f} x ({own_seconds:.2f} s to ± {ours[:, 1].mean():.2f}; {peers})",
                "must 10 x, aim 50 x",
            )
        )
    return rows


def cof_row(folder: Path, count: int) -> Row:
    """Capacities of random open COFs against the published ones."""
    published = pd.read_csv(folder / "methane.csv", index_col="id")["dc_vSTP_v"]
    free_sphere = pd.read_csv(folder / "zeopp.csv", index_col="id")["Df_A"]
    published = published[free_sphere.reindex(published.index) > 6].dropna().sample(count, random_state=0)
    cofs = mfnb.read_landscape(folder / "structures.zip")
    ours, seconds = timed([MethaneCapacity()], [cofs[name] for name in published.index])
    deviation = 100 * np.abs(ours[:, 0] / published.to_numpy() - 1)
    return row(
        f"Methane capacity of {count} COFs with a free sphere over 6 Å, median deviation",
        f"{np.median(deviation):.2f} % (largest {deviation.max():.1f} %; {seconds:.2f} s each)",
        "under 5 %",
    )


def sample_rows(crystals: list[Atoms]) -> list[Row]:
    """The cheap level against the full one, and each level's error bars against a change of seed."""
    values, seconds, rows = {}, {}, []
    for level in (MethaneCapacity, MethaneEstimate):
        values[level], seconds[level] = timed([level()], crystals)
        again, _ = timed([level(seed=1)], crystals)
        errors = np.hypot(values[level][:, 1], again[:, 1])
        scores = (values[level][:, 0] - again[:, 0])[errors > 0] / errors[errors > 0]
        rows.append(
            row(
                f"{level.__name__}, difference between two seeds over its standard error, root mean square",
                f"{np.sqrt(np.mean(scores**2)):.2f} on {len(scores)} porous T2 crystals",
                "near 1",
            )
        )
    full, cheap = values[MethaneCapacity][:, 0], values[MethaneEstimate][:, 0]
    correlation = row(
        f"MethaneEstimate against MethaneCapacity on {len(crystals)} T2 crystals",
        f"Pearson {stats.pearsonr(full, cheap)[0]:.3f}, Spearman {stats.spearmanr(full, cheap)[0]:.3f}, "
        f"mean absolute difference {np.abs(full - cheap).mean():.1f} v STP/v; "
        f"{seconds[MethaneEstimate]:.3f} s against {seconds[MethaneCapacity]:.2f} s each",
    )
    return [*rows, correlation]


def timed(evaluators: list[MethaneCapacity], crystals: list[Atoms]) -> tuple[np.ndarray, float]:
    """The value and error (calls, 2) from each evaluator on each crystal, and the seconds per call."""
    start = time.process_time()
    results = np.array([evaluator(atoms) for evaluator in evaluators for atoms in crystals])
    return results, (time.process_time() - start) / len(results)


def agreement_row(test: str, ours: Measurement, theirs: Measurement) -> Row:
    apart = abs(ours.value - theirs.value) / math.hypot(ours.error, theirs.error)
    values = " against ".join(f"{value:.2f} ± {error:.2f}" for value, error in (ours, theirs))
    return row(test, f"{apart:.1f} standard errors ({values} v STP/v)", "within 3")


def peer_capacity(driver: Driver, atoms: Atoms, spacing: float, cycles: int) -> tuple[Measurement, float]:
    """A peer's capacity and its seconds."""
    model = replace(UNBLOCKED, spacing=spacing)
    jobs = [Job(atoms, model, model.low_pressure, cycles // 2), Job(atoms, model, model.high_pressure, cycles)]
    (low, high), seconds = run_peer(driver, jobs)
    return Measurement(high.value - low.value, math.hypot(high.error, low.error)), seconds


def run_peer(driver: Driver, jobs: list[Job]) -> tuple[list[Measurement], float]:
    """Loadings of one crystal, and the seconds in all. Errors come from the printed counts, by mfnb's estimator."""
    volume = jobs[0].atoms.get_volume() * math.prod(jobs[0].repeats)
    before = os.times()
    with tempfile.TemporaryDirectory() as name:
        write_cif(Path(name) / "crystal.cif", jobs[0].atoms)
        averages = [correlated_average(driver(Path(name), job) / (volume * STP_DENSITY)) for job in jobs]
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return [Measurement(average.mean, average.error) for average in averages], seconds


def write_cif(path: Path, atoms: Atoms) -> None:
    """A P1 CIF whose labels are the elements, which RASPA takes as atom types."""
    keys = ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"]
    lines = [
        "data_crystal",
        *(f"_cell_{key} {value:.6f}" for key, value in zip(keys, atoms.cell.cellpar(), strict=True)),
    ]
    lines += ["_symmetry_space_group_name_H-M 'P 1'", "_symmetry_Int_Tables_number 1"]
    lines += ["loop_", "_symmetry_equiv_pos_as_xyz", "'x,y,z'", "loop_"]
    lines += [f"_atom_site_{key}" for key in ("label", "type_symbol", "fract_x", "fract_y", "fract_z")]
    for symbol, (x, y, z) in zip(atoms.symbols, atoms.get_scaled_positions(), strict=True):
        lines.append(f"{symbol} {symbol} {x:.7f} {y:.7f} {z:.7f}")
    path.write_text("\n".join(lines) + "\n")


def mass(name: str) -> float:
    return 16.04246 if name == "CH4" else float(atomic_masses[atomic_numbers[name]])


def execute(program: str, folder: Path) -> None:
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RASPA_DIR": str(folder)}
    subprocess.run([program], cwd=folder, env=environment, check=True, capture_output=True)


def printed_counts(output: Path, pattern: str) -> np.ndarray:
    """The number of molecules at each production cycle that was printed."""
    cycles = re.split(r"^Current cycle:", output.read_text(), flags=re.MULTILINE)[1:]
    output.unlink()
    return np.array([float(re.findall(pattern, cycle)[0]) for cycle in cycles])


def raspa3(folder: Path, job: Job) -> np.ndarray:
    model, types, pascal = job.model, job.types, 1e5 * job.bar
    force_field = {
        "MixingRule": "Lorentz-Berthelot",
        "TruncationMethod": "shifted" if model.shifted else "truncated",
        "TailCorrections": model.tail_correction,
        "CutOffFrameworkVDW": model.cutoff,
        "CutOffMoleculeVDW": model.cutoff,
        "PseudoAtoms": [
            {
                "name": name,
                "framework": name != "CH4",
                "element": name.removesuffix("H4"),
                "mass": mass(name),
                "charge": 0,
            }
            for name in types
        ],
        "SelfInteractions": [{"name": name, "type": "lennard-jones", "parameters": types[name]} for name in types],
        "UseInterpolationGrids": ["CH4"],
        "SpacingVDWGrid": model.spacing,
        "SpacingCoulombGrid": 5.0,  # always built, never used
        "NumberOfGridTestPoints": 100,
        "InterpolationScheme": 3,
    }
    system = {"Type": "Framework", "Name": "crystal", "NumberOfUnitCells": job.repeats, "ChargeMethod": "None"}
    simulation = {
        "SimulationType": "MonteCarlo",
        "NumberOfCycles": job.cycles,
        "NumberOfInitializationCycles": RASPA_INITIAL_CYCLES,
        "PrintEvery": RASPA_PRINT_EVERY,
        "RandomSeed": 1,
        "Systems": [{**system, "ExternalTemperature": model.temperature, "ExternalPressure": pascal}],
        "Components": [{"Name": "methane", "TranslationProbability": RASPA_TRANSLATIONS, "SwapProbability": 1.0}],
    }
    methane = {
        "CriticalTemperature": METHANE_CRITICAL_POINT.temperature,
        "CriticalPressure": 1e5 * METHANE_CRITICAL_POINT.pressure,
        "AcentricFactor": METHANE_CRITICAL_POINT.acentric_factor,
        "Type": "rigid",
        "pseudoAtoms": [["CH4", [0.0, 0.0, 0.0]]],
    }
    for name, content in (("force_field", force_field), ("simulation", simulation), ("methane", methane)):
        (folder / f"{name}.json").write_text(json.dumps(content))
    execute("raspa3", folder)
    return printed_counts(next(folder.glob("output/*.txt")), r"absolute adsorption: +(\S+) molecules")


def raspa2(folder: Path, job: Job) -> np.ndarray:
    def write(name: str, *sections: object) -> None:
        (folder / name).write_text("".join(f"#\n{section}\n" for section in sections))

    model, types, pascal = job.model, job.types, 1e5 * job.bar
    potentials = "\n".join(f"{name} lennard-jones {types[name][0]} {types[name][1]}" for name in types)
    rules = "shifted" if model.shifted else "truncated", "yes" if model.tail_correction else "no"
    write("force_field_mixing_rules.def", *rules, len(types), potentials, "Lorentz-Berthelot")
    atoms = "\n".join(f"{name} yes C C 0 {mass(name)} 0 0 1 1 0 0 relative 0" for name in types)
    write("pseudo_atoms.def", len(types), atoms)
    kelvin, bar, acentric = METHANE_CRITICAL_POINT
    write("methane.def", f"{kelvin}\n{1e5 * bar}\n{acentric}", 1, 1, "flexible", 1, "0 CH4", "0 " * 18, 0)
    crystal = (
        f"Forcefield Local\nCutOffVDW {model.cutoff}\nChargeMethod None\nFramework 0\nFrameworkName crystal\n"
        f"UnitCells {' '.join(map(str, job.repeats))}\nNumberOfGrids 1\nGridTypes CH4\nSpacingVDWGrid {model.spacing}\n"
    )
    if not (grids := folder / "share" / "raspa" / "grids").exists():
        grids.mkdir(parents=True)
        (folder / "simulation.input").write_text(f"SimulationType MakeGrid\n{crystal}")
        execute("simulate", folder)
    (folder / "simulation.input").write_text(
        f"SimulationType MonteCarlo\nNumberOfCycles {job.cycles}\nNumberOfInitializationCycles {RASPA_INITIAL_CYCLES}\n"
        f"PrintEvery {RASPA_PRINT_EVERY}\nRandomSeed 1\nMinimumInnerCycles {job.least_moves}\n"
        f"{crystal}UseTabularGrid yes\n"
        f"ExternalTemperature {model.temperature}\nExternalPressure {pascal:.0f}\n"
        "Component 0 MoleculeName methane\nMoleculeDefinition Local\n"
        f"TranslationProbability {RASPA_TRANSLATIONS}\nSwapProbability 1.0\n"
    )
    execute("simulate", folder)
    return printed_counts(next(folder.glob(f"Output/System_0/*_{pascal:g}.data")), r"reaction molecules: (\d+)/")


PEERS = {"RASPA 2": ("simulate", raspa2), "RASPA 3": ("raspa3", raspa3)}
