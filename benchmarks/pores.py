"""Pore geometry against Zeo++ (`network`).

DATA holds `t2` (Pulido et al. 2017; github.com/dwiddo/Dissertation) and `cofs` (github.com/SimonEnsemble), whose
zeopp.csv has the published values. Zeo++ is found on PATH. All times are CPU seconds on one thread.
"""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ase import Atoms
from threadpoolctl import threadpool_limits

import mfnb
from benchmarks.common import Row, row
from mfnb.descriptors.pores import pore_features, pore_geometry

COF_PROBE, T2_PROBE = 0.31, 1.2  # Å

# Without -ha, Zeo++ approximates unequal spheres by a radical Voronoi diagram. The second setting is its cheapest.
ACCURATE = f"-ha -res -sa {T2_PROBE} {T2_PROBE} 2000 -vol {T2_PROBE} {T2_PROBE} 50000"
ROUGH = f"-res -sa {T2_PROBE} {T2_PROBE} 500 -vol {T2_PROBE} {T2_PROBE} 10000"

# Zeo++'s name: the field of PoreGeometry, the absolute tolerance and the relative tolerance.
QUANTITIES = {
    "Di_A": ("included_sphere", 0.2, 0),
    "Df_A": ("free_sphere", 0.2, 0),
    "Dif_A": ("included_sphere_on_path", 0.2, 0),
    "AV_Volume_fraction": ("accessible_fraction", 0.02, 0),
    "NAV_Volume_fraction": ("enclosed_fraction", 0.02, 0),
    "ASA_m^2/g": ("accessible_area", 50, 0.05),
    "NASA_m^2/g": ("enclosed_area", 50, 0.05),
}


def run(data: Path, quick: bool = False) -> list[Row]:
    """Measure every figure. `quick` uses fewer crystals."""
    published = pd.read_csv(data / "cofs" / "zeopp.csv", index_col="id")[:: 10 if quick else 1]
    cofs = mfnb.read_landscape(data / "cofs" / "structures.zip")
    t2 = mfnb.read_landscape(data / "t2" / "structures.zip")
    sample = [t2[name] for name in np.random.default_rng(0).choice(sorted(t2.ids), 5 if quick else 60, replace=False)]
    with threadpool_limits(1):
        rows = agreement_rows("COFs", geometries([cofs[name] for name in published.index], COF_PROBE), published)
        return rows + t2_rows(sample)


def t2_rows(crystals: list[Atoms]) -> list[Row]:
    """Agreement with Zeo++, and the time for all 28 features against its time for one probe."""
    if shutil.which("network") is None:
        return [row("Pores of T2 against Zeo++", "not measured: network is not on PATH")]
    pore_features(crystals[0].cell.array, crystals[0].positions, crystals[0].numbers)  # compile
    start = time.process_time()
    for atoms in crystals:
        pore_features(atoms.cell.array, atoms.positions, atoms.numbers)
    own_seconds = (time.process_time() - start) / len(crystals)
    (accurate, seconds), (rough, rough_seconds) = zeo(crystals, ACCURATE), zeo(crystals, ROUGH)
    rough_share = np.mean(within(rough["Di_A"], accurate, "Di_A") & within(rough["Df_A"], accurate, "Df_A"))
    return [
        *agreement_rows("T2 crystals", geometries(crystals, T2_PROBE), accurate),
        row(
            f"Pore features of T2, speed over Zeo++ {ACCURATE}",
            f"{seconds / own_seconds:.0f} x ({1000 * own_seconds:.1f} ms against {seconds:.2f} s each)",
            "must 15 x, aim 50 x",
        ),
        row(
            f"Pore features of T2, speed over Zeo++ {ROUGH}",
            f"{rough_seconds / own_seconds:.0f} x ({rough_seconds:.2f} s each; its included and free spheres "
            f"are then within 0.2 Å of those with -ha on {100 * rough_share:.0f} %)",
        ),
    ]


def geometries(crystals: list[Atoms], probe: float) -> pd.DataFrame:
    return pd.DataFrame([pore_geometry(atoms.cell.array, atoms.positions, atoms.numbers, probe) for atoms in crystals])


def within(values: pd.Series, reference: pd.DataFrame, column: str) -> np.ndarray:
    _, absolute, relative = QUANTITIES[column]
    expected = reference[column].to_numpy()
    return np.abs(values.to_numpy() - expected) <= np.maximum(absolute, relative * expected)


def agreement_rows(name: str, ours: pd.DataFrame, reference: pd.DataFrame) -> list[Row]:
    rows = []
    for column, (field, absolute, relative) in QUANTITIES.items():
        tolerance = f"{100 * relative:g} % or {absolute} m²/g" if relative else f"{absolute}"
        largest = np.abs(ours[field].to_numpy() - reference[column].to_numpy()).max()
        rows.append(
            row(
                f"{field} of {len(ours)} {name} within {tolerance} of Zeo++",
                f"{100 * within(ours[field], reference, column).mean():.1f} % (largest gap {largest:.3g})",
                "95 %",
            )
        )
    return rows


def zeo(crystals: list[Atoms], options: str) -> tuple[pd.DataFrame, float]:
    """Zeo++'s values for each crystal, and its seconds per crystal."""
    records, before = [], os.times()
    for atoms in crystals:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            atoms.write(folder / "crystal.cif")
            subprocess.run(["network", *options.split(), "crystal.cif"], cwd=folder, check=True, capture_output=True)
            record = dict(zip(("Di_A", "Df_A", "Dif_A"), (folder / "crystal.res").read_text().split()[1:], strict=True))
            for suffix in ("sa", "vol"):
                record.update(re.findall(r"(\S+): (\S+)", (folder / f"crystal.{suffix}").read_text().splitlines()[0]))
        records.append(record)
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return pd.DataFrame(records)[list(QUANTITIES)].astype(float), seconds / len(crystals)
