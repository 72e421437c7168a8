"""What one run of a simulation code came to, and the one rule that turns evidence into a status."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ase import Atoms

from mfnb.formats.codes.derivatives import voigt_stress, whole_forces
from mfnb.formats.codes.excerpt import Excerpt, Match, number

Status = Literal["converged", "unconverged", "cut off", "missing"]

SINGLE_POINT = "single point"
RELAXATION = "relaxation"
OTHER_TASK = "other"
SCF_FAILED = "The last self-consistent field cycle did not converge."
RELAXATION_FAILED = "The relaxation stopped before the geometry converged."
WRONG_TASK = "The run is neither a single point nor a relaxation, so it has no one energy."
NO_CORRECTION = "A dispersion or counterpoise correction was asked for, but the energy with it is not printed."


@dataclass(frozen=True)
class Output:
    """The reading of one output. Only a converged run carries an energy, forces, stress or a loading."""

    code: str
    path: Path
    status: Status
    reason: str = ""  # why it is not converged
    energy: float | None = None  # eV per computed cell, with all corrections, at zero smearing
    terms: dict[str, float] = field(default_factory=dict)  # eV; "dispersion" and "counterpoise", already in `energy`
    line_number: int | None = None  # counted from 1
    line: str = ""
    numbers: tuple[int, ...] = ()  # atomic numbers of the computed cell; empty if the output does not tell
    atoms: Atoms | None = None
    initial_atoms: Atoms | None = None
    settings: dict[str, str] = field(default_factory=dict)  # what must agree within one level
    cpu_hours: float | None = None
    warnings: tuple[str, ...] = ()
    loading: float | None = None  # absolute, cm3 STP per cm3 of crystal
    loading_error: float | None = None  # standard error
    excess_loading: float | None = None
    pressure: float | None = None  # bar
    forces: np.ndarray | None = field(default=None, compare=False)  # (atoms, 3) eV/Å, on `atoms` and in their frame
    stress: np.ndarray | None = field(default=None, compare=False)  # (6,) eV/Å³, in ASE's sign and Voigt order

    @property
    def is_relaxation(self) -> bool:
        """Whether the run moved the atoms towards a minimum."""
        return self.settings.get("task") == RELAXATION


def conclude(
    out: Excerpt,
    *,
    finished: bool,
    problems: Mapping[str, bool],
    source: Match | None,
    values: Mapping[str, float],
    terms: Mapping[str, float] | None = None,
    forces: np.ndarray | None = None,
    stress: np.ndarray | None = None,
    cpu_seconds: float = math.nan,
    **facts: Any,
) -> Output:
    """A run is converged if it finished, has none of `problems`, and all its `values` were read.

    `values` are the fields of the Output that only a converged run may have, and `source` is where they stand.
    `forces` (atoms, 3) in eV/Å and `stress` (3, 3) in eV/Å³, positive under tension, are dropped unless whole.
    """
    facts |= {"code": "", "path": out.path, "cpu_hours": cpu_seconds / 3600 if math.isfinite(cpu_seconds) else None}
    if not finished:
        return Output(status="cut off", reason="The output stops before the end of the run.", **facts)
    reason = next((sentence for sentence, applies in problems.items() if applies), "")
    if reason or source is None or not all(map(math.isfinite, values.values())):
        return Output(status="unconverged", reason=reason or "The final value is absent or not a number.", **facts)
    facts |= {name: float(value) for name, value in values.items()}
    begin = out.whole.rfind("\n", 0, source.start(1)) + 1
    return Output(
        status="converged",
        terms={name: float(value) for name, value in (terms or {}).items() if math.isfinite(value)},
        forces=whole_forces(forces, facts.get("atoms")),
        stress=voigt_stress(stress, facts.get("atoms")),
        line_number=out.whole.count("\n", 0, begin) + 1,
        line=out.whole[begin : source.end(1) + 200].partition("\n")[0].strip(),
        **facts,
    )


def cores(header: Excerpt, *patterns: str) -> float:
    """The product of the process and thread counts that `patterns` find."""
    return math.prod(number(header.setting(pattern, "1")) for pattern in patterns)
