"""Collect finished job folders into a study. Only converged values of the right structure and settings enter it."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mfnb.core.progress import track
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.packing import packing_distance, packing_fingerprint
from mfnb.errors import InputError
from mfnb.evaluators.job_folders import FINISHED, STARTED, Entry, read_manifest
from mfnb.result import Result
from mfnb.study.results import Doubt
from mfnb.study.study import Study

if TYPE_CHECKING:
    from mfnb.formats.codes import Output

COLUMNS = ["id", "property", "level", "status", "value", "reason", "folder"]
_SAME, _RELAXED = 0.02, 0.4  # Å between fingerprints: one geometry, and one that a restarted relaxation may reach


@dataclass
class _Reading:
    """One job's folder. `value` is eV per the crystal's own cell, eV per molecule, or v STP/v."""

    entry: Entry
    folder: Path
    status: str
    reason: str = ""
    result: Output | None = None
    value: float = math.nan
    error: float = 0.0
    hours: float | None = None

    @property
    def is_under_way(self) -> bool:
        waiting = self.status == "missing" or (self.status == "cut off" and (self.folder / STARTED).exists())
        return waiting and not (self.folder / FINISHED).exists()

    def refuse(self, status: str, reason: str) -> None:
        self.status, self.reason, self.value = status, reason, math.nan


def collect(study: Study, folder: str | PathLike[str] | None = None) -> pd.DataFrame:
    """Read a batch folder or, by default, all that still have open jobs. Collecting again changes nothing.

    Returns one row per job: id, property, level, status, value (in the property's unit), reason, folder. The status
    is "converged", "unconverged", "cut off", "missing", "wrong structure" or "mixed settings". Jobs that have not
    begun or are still running stay pending; the other unconverged ones are marked as failed.
    """
    if folder is not None:
        folders = [Path(folder).expanduser().resolve()]
    else:
        open_jobs = set(study.jobs()["folder"])
        folders = [path for path in study.batch_folders() if str(path) in open_jobs or _awaits_gas(study, path)]
    rows = [row for path in folders for row in _collect_folder(study, path)]
    return pd.DataFrame(rows, columns=COLUMNS)


def tally(found: pd.DataFrame) -> str:
    """What `collect` found, in a sentence."""
    counts = ", ".join(f"{count:,} {status}" for status, count in found["status"].value_counts().items())
    return f"Jobs: {counts}." if counts else "No batch folder has open jobs."


def _awaits_gas(study: Study, folder: Path) -> bool:
    entries = read_manifest(folder) if folder.is_dir() else []
    return any(entry.molecule and study.species_without_reference(entry.property, entry.level) for entry in entries)


def _collect_folder(study: Study, folder: Path) -> list[tuple[object, ...]]:
    entries = read_manifest(folder)
    try:
        study.job_keys(pd.DataFrame(entries, columns=Entry._fields))
    except InputError as error:
        raise InputError(f"{folder} was written for another study. {error}") from None
    readings = [
        _read(study, entry, folder / entry.folder, entries) for entry in track(entries, "Collecting", len(entries))
    ]
    rows: list[tuple[object, ...]] = []
    with study.transaction(f"Collected {folder.name}"):
        for name, level in dict.fromkeys((entry.property, entry.level) for entry in entries):
            own = [reading for reading in readings if (reading.entry.property, reading.entry.level) == (name, level)]
            _check_settings(study, name, level, own)
            _store(study, name, level, own, folder)
            values = study.values(name, level)["value"]
            for reading in own:
                entry, is_used = reading.entry, reading.status == "converged" and not reading.entry.molecule
                label = f"gas-phase {entry.molecule}" if entry.molecule else entry.id
                value = values.get(entry.id, math.nan) if is_used else math.nan
                rows.append((label, name, level, reading.status, value, reading.reason, str(reading.folder)))
    return rows


def _read(study: Study, entry: Entry, folder: Path, batch: list[Entry]) -> _Reading:
    from mfnb.formats.codes import read_results

    if not folder.is_dir():
        return _Reading(entry, folder, "missing", "The job's folder is not there.")
    try:
        results = read_results(folder)
    except InputError as error:
        return _Reading(entry, folder, "cut off", str(error))
    result = next((result for result in results if result.status != "converged"), results[-1])
    reading = _Reading(entry, folder, result.status, result.reason or " ".join(result.warnings), result)
    if result.status != "converged":
        if reading.is_under_way and result.status == "cut off":
            reading.reason += " The job may still be running."
        return reading
    if fault := _structure_fault(study, entry, result, batch):
        reading.refuse("wrong structure", fault)
        return reading
    reading.hours = sum(result.cpu_hours or 0 for result in results) or None
    if result.energy is not None:
        reading.value = result.energy * (
            1 if entry.molecule else len(study.landscape.crystal(entry.id)) / len(result.numbers)
        )
    else:  # one pressure gives a loading; several, the deliverable capacity between the ends
        ends = [results[-1], *results[:1][: len(results) - 1]]
        reading.value = sum(sign * (end.loading or 0.0) for sign, end in zip((1, -1), ends, strict=False))
        reading.error = math.hypot(*(np.nan_to_num(end.loading_error or 0.0) for end in ends))
        result.settings["pressures"] = " ".join(f"{end.pressure:g}" for end in ends)
    return reading


def _structure_fault(study: Study, entry: Entry, result: Output, batch: list[Entry]) -> str:
    """Why the output is not that of the job's structure, or "" if it is."""
    if not result.numbers:
        return "The output does not say which atoms were computed. Keep the job's other files beside it."
    crystal, numbers = study.landscape.crystal(entry.id), np.array(result.numbers)
    if entry.molecule:
        return (
            "" if formula(numbers) == entry.molecule else f"The output is of {formula(numbers)}, not {entry.molecule}."
        )
    counts = [np.bincount(own, minlength=119) for own in (numbers, crystal.numbers)]
    if (counts[0] * len(crystal) != counts[1] * len(numbers)).any():
        return f"The output is of {formula(numbers)}, and the crystal is {formula(crystal.numbers)}."
    atoms = result.initial_atoms or result.atoms
    if atoms is None:
        return ""
    try:
        computed = packing_fingerprint(Crystal.from_atoms(atoms), by_element=True)
    except InputError as error:
        return f"The output's structure is no crystal. {error}"

    def gap(id: str) -> float:
        return packing_distance(computed, packing_fingerprint(study.landscape.crystal(id), by_element=True))

    if (own := gap(entry.id)) <= _SAME:
        return ""
    nearest, other = min((gap(id), id) for id in {job.id for job in batch})
    if result.settings.get("task") == "relaxation" and own <= _RELAXED and own <= nearest:
        return ""
    return f"Its distances are up to {own:.2f} Å off those of the crystal." + f" It is that of '{other}'." * (
        nearest <= _SAME
    )


def _check_settings(study: Study, name: str, level: str, readings: list[_Reading]) -> None:
    """Refuse results whose settings differ from the level's, which the first results collected set by majority."""
    found = [(r, {"code": r.result.code} | r.result.settings) for r in readings if r.result and r.status == "converged"]
    stored = study.level_notes(name, level, "level settings")
    agreed = dict(stored) if len(study.values(name, level)) else {}
    for key in dict.fromkeys(key for _, settings in found for key in settings if key not in agreed):
        votes = Counter[str]()
        for reading, settings in found:
            if key in settings:
                votes[settings[key]] += 1 if reading.entry.molecule else 3
        (first, most), *rest = votes.most_common()
        agreed[key] = first if not rest or rest[0][1] < most else None
    for reading, settings in found:
        for key in (key for key in settings if settings[key] != agreed[key]):
            others = "other jobs of this batch differ" if agreed[key] is None else f"level '{level}' has {agreed[key]}"
            reading.refuse(
                "mixed settings", f"Its {key} is {settings[key]}, and {others}. Rerun it, or use another level."
            )
    if any(reading.status == "converged" for reading, _ in found):
        study.set_level_notes(name, level, "level settings", dict.fromkeys(stored) | agreed)


def _store(study: Study, name: str, level: str, readings: list[_Reading], folder: Path) -> None:
    gas = [reading for reading in readings if reading.entry.molecule]
    if gas and all(reading.status == "converged" for reading in gas) and study.species_without_reference(name, level):
        study.set_reference(name, level, sum(reading.value * reading.entry.copies for reading in gas), "eV")

    # A result enters once: collecting it again must not undo a later correction or withdrawal.
    entered = study.level_notes(name, level, "collected")
    crystals = {reading.entry.id: reading for reading in readings if not reading.entry.molecule}
    new = {id: r for id, r in crystals.items() if r.status == "converged" and r.value not in entered.get(id, [])}
    if new:
        results = {
            id: Result(
                reading.value,
                reading.error,
                unit=None if reading.result.energy is None else "eV/cell",
                cost=reading.hours,
                source=_source(reading.result),
            )
            for id, reading in new.items()
            if reading.result
        }
        study.book(name, level, results, Doubt.HOLD)
        study.set_level_notes(name, level, "collected", {id: [*entered.get(id, []), new[id].value] for id in new})

    jobs = study.jobs()
    for job in jobs[(jobs["property"] == name) & (jobs["level"] == level) & (jobs["state"] != "dropped")].itertuples():
        reading = crystals.get(job.id)
        was_moved = Path(job.folder) in study.batch_folders() and not Path(job.folder).exists()
        is_this_attempt = job.folder == str(folder) or was_moved
        if reading and is_this_attempt and reading.status != "converged" and not reading.is_under_way:
            study.fail(jobs.loc[[job.Index]], f"{reading.status}: {reading.reason}")


def _source(result: Output) -> str:
    terms = "".join(f" [{name} {value:.6f} eV]" for name, value in result.terms.items())
    return f"{result.path}, line {result.line_number}: {result.line}{terms}"
