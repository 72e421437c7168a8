"""The public landscapes as replays. docs/benchmarks.md gives each one's origin."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

import mfnb
from mfnb.backtests import Replay
from mfnb.crystals.crystal import Crystal

TWO_LEVELS = mfnb.Property("energy", unit="kJ/mol", levels={"low": 0, "high": 1})
EV = 96.48533212331  # kJ/mol


@cache
def oxalic_acid(data: Path) -> Replay:
    """Force field and PBE, with the authors' folds."""
    folder = data / "oxalic-acid"
    landscape = mfnb.read_landscape(folder / "structures.zip", [folder / "structures.csv", folder / "pbe.csv"])
    return Replay(landscape, [TWO_LEVELS], {"low": "energy", "high": "pbe"})


@cache
def other_molecules(data: Path) -> dict[str, Replay]:
    """The landscapes on which the default model must hold its own."""

    def cposs(name: str, table: str, high: int) -> Replay:
        landscape = mfnb.read_landscape(data / name, data / name / table)
        return Replay(
            landscape, [TWO_LEVELS], {"low": "Lattice Energy 1 /kJmol-1", "high": f"Lattice Energy {high} /kJmol-1"}
        )

    aspirin = mfnb.read_landscape(data / "aspirin", data / "aspirin" / "aspirin.csv")
    per_molecule = {
        level: aspirin.table[name] * EV / aspirin.table["z"].astype(float)
        for level, name in (("low", "MACE-OFF23(L)(eV)"), ("high", "PBE+MBD(eV)"))
    }
    bundled = mfnb.load_example("oxalic-acid")
    return {
        "blind-test-xvi": cposs("blind-test-xvi", "BTXVIA.xlsx", 3),
        "succinic-acid": cposs("succinic-acid", "SuccinicAcidC.xlsx", 2),
        "aspirin": Replay(aspirin, [TWO_LEVELS], per_molecule),
        "bundled oxalic-acid": Replay(bundled, [TWO_LEVELS], {"low": "ff", "high": bundled.table["pbe"]}),  # no forces
    }


def three_levels(data: Path) -> Replay:
    """The first paper's own energies, without structures."""
    landscape = mfnb.read_landscape(
        data / "oxalic-acid-three-levels/oxalic_acid_ff_minima_energies.txt", id="1|Structure_ID"
    )
    energy = mfnb.Property("energy", unit="kJ/mol", levels={"ff": 0, "pbe": 0.84, "pbe0": 184})
    return Replay(landscape, [energy], dict(zip(energy.levels, landscape.table, strict=True)))


def th4(data: Path) -> Replay:
    """Low energy and high surface area, each from its own columns."""
    landscape = mfnb.read_landscape(data / "th4" / "th4.csv", id="Name")
    shared = ["Density (g/cm^3)", "Largest included sphere (Ang)", "Largest free sphere (Ang)", "Pore dimensionality"]
    bonding = ["No. of hydrogen bonds", "No. of parallel pi-pi stacking modes"]
    energy = mfnb.Property("energy", levels={"ff": 1}, descriptor=bonding + shared)
    area = mfnb.Property(
        "area",
        goal="max",
        levels={"zeo": 1},
        descriptor=[*shared, "Largest included sphere along free sphere path (Ang)"],
    )
    return Replay(
        landscape, [energy, area], {"ff": "Relative lattice energy (kJ/mol)", "zeo": "Accessible surface area (m^2/g)"}
    )


def cof_selectivity(data: Path) -> Replay:
    """Xe/Kr selectivity at two levels, with their mean costs in hours."""
    landscape = mfnb.read_landscape(data / "cofs" / "cof_xekr.csv")
    table = landscape.table
    levels = {level: table[f"time_{level}_min"].mean() / 60 for level in ("low", "high")}
    item = mfnb.Property(
        "selectivity", goal="max", levels=levels, descriptor=list(table.loc[:, "pore_diameter_A":"frac_metals"])
    )
    return Replay(landscape, [item], {level: f"selectivity_{level}" for level in levels})


@cache
def drug(data: Path, name: str) -> Replay:
    """One of the landscapes that `drugs/index.csv` lists, at its `low` and `high` levels."""
    folder = data / "drugs" / name
    return Replay(mfnb.read_landscape(folder / "structures.zip", folder / "energies.csv"), [TWO_LEVELS])


def porous_pool(data: Path, name: str) -> Replay:
    """A table of frameworks whose last column is to be maximised, with the others as its descriptor."""
    landscape = mfnb.read_landscape(data / "pools" / f"{name}.csv")
    *descriptor, uptake = landscape.table
    item = mfnb.Property("uptake", goal="max", levels={"simulation": 1}, descriptor=descriptor)
    return Replay(landscape, [item], {"simulation": uptake})


def strained_copies(crystals: Sequence[Crystal], count: int, size: float, shears: bool = True) -> list[Crystal]:
    """Each crystal many times over, with rigid molecules, in cells with random strains whose sd is `size`.

    With `shears`, most lose their symmetry.
    """
    generator = np.random.default_rng(0)
    copies = []
    for place in range(count):
        crystal = crystals[place % len(crystals)]
        strain = generator.normal(0, size, (3, 3))
        strain = (strain + strain.T) / 2 if shears else np.diag(strain.diagonal())
        positions = crystal.positions.copy()
        for atoms in crystal.molecules():
            positions[atoms] += positions[atoms].mean(axis=0) @ strain
        copy = Crystal(crystal.cell + crystal.cell @ strain, positions, crystal.numbers)
        copy.__dict__["bonding"] = crystal.bonding  # as reading would have found it, even where molecules now touch
        copies.append(copy)
    return copies
