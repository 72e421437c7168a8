"""What one job's folder holds, and whether it is a run of the job's own structure."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import SYMBOLS, formula
from mfnb.crystals.matching import KNOWN_FORM, compare_packings
from mfnb.crystals.movement import closest_start, is_same_geometry
from mfnb.crystals.packing import packing_distance, packing_fingerprint
from mfnb.errors import InputError
from mfnb.evaluators.manifest import Entry
from mfnb.evaluators.slurm import Stage
from mfnb.result import Result
from mfnb.study.study import Study

if TYPE_CHECKING:
    from mfnb.formats.codes import Output

_SUSPECTS = 5  # the nearest crystals, with which a strange structure is overlaid
_HEAVY_ATOMS = KNOWN_FORM._replace(hydrogen=np.inf)
# Å of mismatch that a relaxation may have reached when it is restarted. Of 55 whole DFT relaxations, 1 went further.
_RESTART = 1.5
_SAME_DENSITY = 1e-3  # as a share; the rounding of an output changes it by less
_QUOTED = 200  # characters of a log's last line
_KEEP_FILES = "Keep the job's other files beside it."


class Status(StrEnum):
    """What became of a job."""

    CONVERGED = "converged"
    FLAGGED = "flagged"  # stored, but kept out of the ranking
    UNCONVERGED = "unconverged"
    CUT_OFF = "cut off"
    MISSING = "missing"
    WRONG_STRUCTURE = "wrong structure"
    MIXED_SETTINGS = "mixed settings"
    REFUSED = "refused"  # by the study


@dataclass
class Reading:
    """One job. `outputs` has one for each pressure of an isotherm, and none if the folder was not read this time."""

    entry: Entry
    folder: Path
    stage: Stage
    status: Status
    reason: str = ""
    outputs: list[Output] = field(default_factory=list)
    is_on_latest_geometry: bool = True

    @property
    def output(self) -> Output:
        """The last output."""
        return self.outputs[-1]

    @property
    def is_sound(self) -> bool:
        """Whether it was read, and nothing speaks against its value."""
        return self.status is Status.CONVERGED and bool(self.outputs)

    @property
    def is_incomplete(self) -> bool:
        """Whether the program has not begun, or has not come to its end."""
        return self.status in (Status.MISSING, Status.CUT_OFF)

    @property
    def is_under_way(self) -> bool:
        """Whether its end may yet come."""
        is_unstarted = self.status is Status.MISSING and self.stage is Stage.WAITING
        return is_unstarted or (self.is_incomplete and self.stage is Stage.RUNNING)

    @property
    def settings(self) -> dict[str, str]:
        """What must agree within a level."""
        settings = {"code": self.output.code} | self.output.settings
        if self.output.energy is None:
            ends = self.outputs[-1:] if len(self.outputs) == 1 else [self.outputs[-1], self.outputs[0]]
            settings["pressures"] = " ".join(f"{end.pressure:g}" for end in ends)
        return settings

    def refuse(self, status: Status, reason: str) -> None:
        """Keep its value out."""
        self.status = status
        self.reason = reason

    def result(self, study: Study) -> Result:
        """What a sound crystal's job gives the `study`. Of several pressures, that is the capacity between the ends."""
        output = self.output
        terms = "".join(f" [{name} {value:.6f} eV]" for name, value in output.terms.items())
        source = f"{output.path}, line {output.line_number}: {output.line}{terms}"
        hours = sum(one.cpu_hours or 0 for one in self.outputs) or None
        if output.energy is None:
            value = output.loading or 0.0
            error = float(np.nan_to_num(output.loading_error or 0.0))
            if len(self.outputs) > 1:
                value -= self.outputs[0].loading or 0.0
                error = math.hypot(error, np.nan_to_num(self.outputs[0].loading_error or 0.0))
            return Result(value, error, cost=hours, source=source)
        geometry = output.atoms if self.is_on_latest_geometry else None
        return Result(
            output.energy / len(output.numbers),
            unit="eV/atom",
            total=True,
            cost=hours,
            source=source,
            geometry=geometry,
            forces=None if geometry is None else output.forces,
            stress=None if geometry is None else output.stress,
            relaxed=output.is_relaxation,
        )


def read_job(entry: Entry, folder: Path, stage: Stage) -> Reading:
    """Read the outputs in a job's `folder`, which the batch's script has brought to this `stage`."""
    from mfnb.formats.codes import read_results

    if not folder.is_dir():
        return Reading(entry, folder, stage, Status.MISSING, "The job's folder is not there.")
    try:
        outputs = read_results(folder)
    except InputError as error:
        return Reading(entry, folder, stage, Status.CUT_OFF, str(error))
    telling = next((output for output in outputs if output.status != "converged"), outputs[-1])
    reason = telling.reason or " ".join(telling.warnings)
    reading = Reading(entry, folder, stage, Status(telling.status), reason, outputs)
    if reading.is_incomplete:
        reading.reason = f"{reason} {_why_incomplete(reading)}".strip()
    elif reading.is_sound and not telling.numbers:
        reading.refuse(Status.WRONG_STRUCTURE, f"The output does not say which atoms were computed. {_KEEP_FILES}")
    return reading


def _why_incomplete(reading: Reading) -> str:
    if reading.stage is Stage.FINISHED and reading.status is Status.MISSING:
        for log in sorted(reading.folder.glob("*.log")):
            if said := log.read_text("utf-8", errors="replace").strip().rpartition("\n")[2]:
                return f"{log.name} ends with {said[:_QUOTED]!r}."
    sentences = {
        Stage.RUNNING: "The job may still be running.",
        Stage.TIMED_OUT: "It reached its time limit.",
        Stage.INTERRUPTED: "Its task was cancelled or lost. Submit the batch again, or let plans choose it anew.",
    }
    return sentences.get(reading.stage, "")


class StructureCheck:
    """Tells whether outputs belong to the crystals of their jobs, at one level of one batch."""

    def __init__(self, study: Study, name: str, level: str, ids: list[str]) -> None:
        self._study = study
        self._name = name
        self._level = level
        self._ids = ids

    def apply(self, reading: Reading) -> None:
        """Refuse a sound reading unless it began at its crystal."""
        if fault := self._fault(reading):
            reading.refuse(Status.WRONG_STRUCTURE, fault)

    def _start(self, id: str) -> Crystal:
        return Crystal.from_atoms(self._study.starting_structure(self._name, self._level, id))

    def _fault(self, reading: Reading) -> str:
        output = reading.output
        id = reading.entry.id
        start = self._start(id)
        numbers = np.array(output.numbers)
        computed_counts = np.bincount(numbers, minlength=len(SYMBOLS))
        own_counts = np.bincount(start.numbers, minlength=len(SYMBOLS))
        if (computed_counts * len(start) != own_counts * len(numbers)).any():
            return f"The output is of {formula(numbers)}, and the crystal is {formula(start.numbers)}."
        if output.is_relaxation and output.atoms is None:
            return f"The output does not give the relaxed geometry. {_KEEP_FILES}"
        atoms = output.initial_atoms or output.atoms
        if atoms is None:
            return ""
        try:
            computed = Crystal.from_atoms(atoms)
        except InputError as error:
            return f"The output's structure is no crystal. {error}"
        if is_same_geometry(start, computed):
            return ""
        if not self._was_once(id, computed):
            return self._stranger(id, start, computed, may_be_a_restart=output.is_relaxation)
        if relaxation := self._study.get_property(self._name).relaxation_for(self._level):
            return f"It is on another geometry of the crystal than the latest {relaxation} one. Write the job again."
        reading.is_on_latest_geometry = output.is_relaxation
        return ""

    def _was_once(self, id: str, computed: Crystal) -> bool:
        """Whether this is the crystal's geometry at any level, since a relaxation may have come after the job."""
        study = self._study
        geometries = [
            Crystal.from_atoms(study.structure(id, level, name))
            for name, item in study.properties.items()
            for level in item.levels
            if id in study.ids_with_geometry(name, level)
        ]
        return any(is_same_geometry(geometry, computed) for geometry in [study.landscape.crystal(id), *geometries])

    @cached_property
    def _fingerprints(self) -> dict[str, Floats]:
        return {id: packing_fingerprint(self._start(id), by_element=True) for id in self._ids}

    def _of_equal_density(self, computed: Crystal) -> dict[str, Crystal]:
        """The given crystals, in any batch, that may be this very one."""
        landscape = self._study.landscape
        gaps = (landscape.survey.columns["density"] / computed.density - 1).abs().nsmallest(_SUSPECTS)
        return {id: landscape.crystal(id) for id in gaps.index[gaps < _SAME_DENSITY]}

    def _stranger(self, id: str, start: Crystal, computed: Crystal, may_be_a_restart: bool) -> str:
        """Why a structure that mfnb never wrote for this crystal is not its own, or "" if it is part-way relaxed."""
        fingerprint = packing_fingerprint(computed, by_element=True)
        gaps = {other: packing_distance(fingerprint, own) for other, own in self._fingerprints.items()}
        nearest = sorted(gaps.keys() - {id}, key=lambda other: (gaps[other], other))[:_SUSPECTS]
        suspects = {other: self._start(other) for other in nearest}
        for other, crystal in (self._of_equal_density(computed) | suspects).items():
            if is_same_geometry(crystal, computed):
                return f"Its structure is not the crystal's. It is that of '{other}'."
        overlay = compare_packings(start, computed, _HEAVY_ATOMS)
        if not may_be_a_restart or overlay.mismatch > _RESTART:
            return f"Its structure is not the crystal's: they overlay at {overlay.rmsd:.2f} Å."
        closest = [id, *suspects][closest_start(computed, [start, *suspects.values()])]
        if closest == id or compare_packings(start, suspects[closest]).same:
            return ""
        return f"The relaxation began nearer to '{closest}' than to the crystal."
