"""The settings of the two searches, and where their files go."""

from dataclasses import dataclass
from pathlib import Path

import ase.io
from ase import Atoms

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Example:
    name: str
    molecule_name: str
    id_prefix: str
    columns: tuple[str, ...]
    batches: dict[str, int]  # of random starts, for each space group
    cutoff: float  # of the real-space sum, Å
    pressures: tuple[float, ...]  # GPa; the starts take turns in being squeezed by these before they relax
    window: float  # kJ/mol above the lowest minimum
    most_crystals: int | None = None  # the lowest are kept

    @property
    def molecule_file(self) -> Path:
        return ROOT / "scripts" / "molecules" / f"{self.molecule_name}.xyz"

    @property
    def structures_file(self) -> Path:
        return ROOT / "mfnb" / "examples" / self.name / "structures.res"

    @property
    def table_file(self) -> Path:
        return self.structures_file.with_name("table.csv")

    def forces_file(self, level: str) -> Path:
        return self.structures_file.with_name(f"{level}.extxyz")

    @property
    def scratch(self) -> Path:
        return ROOT / "workspace" / "examples" / self.name

    def molecule(self) -> Atoms:
        return ase.io.read(self.molecule_file)


OXALIC_ACID = Example(
    name="oxalic-acid",
    molecule_name="oxalic-acid",
    id_prefix="ox",
    columns=("id", "ff", "xtb", "pbe", "ff_seconds", "xtb_seconds", "pbe_seconds", "known_form"),
    # Groups with at most four molecules in the primitive cell.
    batches={"P21/c": 50, "C2/c": 20, "P212121": 8, "Pna21": 8, "Pca21": 8, "P-1": 4, "P21": 3, "Cc": 3, "C2": 3}
    | {"Pc": 3, "P1": 1, "P21212": 3, "P2/c": 3, "Fdd2": 3, "P41": 3, "P31": 2, "R3": 2, "Iba2": 2, "I-4": 2},
    cutoff=9.0,
    pressures=(0.0, 0.5),
    window=25.0,
    most_crystals=210,
)

POROUS = Example(
    name="porous",
    molecule_name="t2",
    id_prefix="t2",
    columns=("id", "ff", "ff_seconds", "capacity", "capacity_error", "capacity_seconds"),
    batches={"P21/c": 12, "C2/c": 10, "P-1": 4, "P212121": 2, "P21": 2, "Pbca": 2, "Pna21": 1, "Cc": 1, "C2": 1}
    | {"R-3": 2, "Pbcn": 1, "Pccn": 1, "I41/a": 1, "P42/n": 1, "P61": 1, "P31": 1},
    cutoff=11.0,
    pressures=(0.0,),
    window=100.0,
)

EXAMPLES = {example.name: example for example in (OXALIC_ACID, POROUS)}
