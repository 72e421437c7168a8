"""Reading a batch folder, without opening again the jobs whose files have not changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mfnb.core.progress import track
from mfnb.errors import InputError
from mfnb.evaluators.assignment import LevelKey
from mfnb.evaluators.manifest import Entry, read_manifest
from mfnb.evaluators.readings import Reading, Status, StructureCheck, read_job
from mfnb.evaluators.slurm import QueueState, Stage, job_stage, queue_state
from mfnb.study.study import Study

TOPIC = "jobs read"  # a level's notes, by job: the stamp of its files when it was last read, and what they said
# Verdicts that rest on the job's files alone. The others depend on the study too, and are reached afresh.
_LASTING = (Status.CONVERGED, Status.UNCONVERGED, Status.CUT_OFF, Status.MISSING)
Notes = Mapping[LevelKey, dict[str, Any]]


class FoundJob(NamedTuple):
    """A job of a batch, as `collect` finds it."""

    reading: Reading
    token: str  # of its batch
    stamp: str  # of its files, from before they were read
    state: str | None  # "pending" or "failed" if the study is waiting for this very attempt

    @property
    def level(self) -> LevelKey:
        """Its level."""
        return _level(self.reading.entry)


def load_notes(study: Study) -> Notes:
    """What earlier collections found, by level."""
    levels = [LevelKey(name, level) for name, item in study.properties.items() for level in item.levels]
    return {level: study.level_notes(*level, TOPIC) for level in levels}


def save_notes(study: Study, level: LevelKey, jobs: list[FoundJob]) -> None:
    """Remember these jobs of a level, unless they are under way."""
    notes = {
        _note_key(job.token, job.reading.folder): {
            "stamp": job.stamp,
            "status": job.reading.status.value,
            "reason": job.reading.reason,
        }
        for job in jobs
        if not job.reading.is_under_way
    }
    study.set_level_notes(*level, TOPIC, notes)


def read_batch(study: Study, folder: Path, open_jobs: pd.DataFrame, notes: Notes | None) -> list[FoundJob]:
    """The jobs of a batch. Raises `InputError` if the folder is no batch of this study.

    Args:
        study: The study.
        folder: The batch's folder.
        open_jobs: The study's pending and failed jobs.
        notes: From `load_notes`, or None to read every job. With them, a batch that holds no news and for which
            nothing waits gives no jobs.
    """
    manifest = read_manifest(folder)
    entries = _under_present_names(study, folder, manifest.entries)
    states = _states(open_jobs, folder)
    queue = queue_state(folder) if "pending" in states.values() else QueueState.UNKNOWN
    wanted = _wanted_references(study, entries)
    stamps = {entry: _stamp(folder / entry.folder) for entry in entries}
    unchanged = {}
    for entry in entries:
        note = notes and notes[_level(entry)].get(_note_key(manifest.token, folder / entry.folder))
        if note and note["stamp"] == stamps[entry]:
            unchanged[entry] = note
    is_awaited = notes is None or bool(states) or bool(wanted)
    if len(unchanged) == len(entries) and not is_awaited:
        return []

    jobs = []
    for entry in track(entries, "Collecting", len(entries)):
        job_folder = folder / entry.folder
        state = None if entry.molecule else states.get((entry.property, entry.level, entry.id))
        note = unchanged.get(entry)
        is_needed = state == "pending" or (entry in wanted and note is not None and note["status"] == Status.CONVERGED)
        if note and note["status"] in _LASTING and not is_needed:
            reading = Reading(entry, job_folder, Stage.FINISHED, Status(note["status"]), note["reason"])
        else:
            reading = read_job(entry, job_folder, job_stage(job_folder, queue))
        jobs.append(FoundJob(reading, manifest.token, stamps[entry], state))
    has_news = any(job.reading.entry not in unchanged and job.reading.status is not Status.MISSING for job in jobs)
    if not has_news and not is_awaited:
        return []
    _check_structures(study, [job.reading for job in jobs])
    return jobs


def _level(entry: Entry) -> LevelKey:
    return LevelKey(entry.property, entry.level)


def _note_key(token: str, job_folder: Path) -> str:
    """Distinct for a batch and for a copy of it under another name."""
    return f"{token}/{job_folder.parent.name}/{job_folder.name}"


def _under_present_names(study: Study, folder: Path, entries: list[Entry]) -> list[Entry]:
    """Follow renamed levels, and leave out those that the study no longer has."""
    by_level: dict[LevelKey, list[Entry]] = {}
    for entry in entries:
        by_level.setdefault(_level(entry), []).append(entry)
    present = {}
    refusal = None
    for level, own in by_level.items():
        try:
            present[level] = study.job_keys(pd.DataFrame(own, columns=Entry._fields))[0]
        except InputError as error:
            refusal = error
    if refusal and not present:
        raise InputError(f"{folder} was written for another study. {refusal}")
    return [
        entry._replace(property=key.property, level=key.level)
        for entry in entries
        if (key := present.get(_level(entry)))
    ]


def _states(open_jobs: pd.DataFrame, folder: Path) -> dict[tuple[str, str, str], str]:
    """By property, level and id, the states of the open jobs that were written to this batch."""
    own = open_jobs[open_jobs["folder"] == str(folder)]
    return {(job.property, job.level, job.id): job.state for job in own.itertuples()}


def _wanted_references(study: Study, entries: list[Entry]) -> set[Entry]:
    """The gas-phase jobs whose species has no reference yet."""
    lacking = {level: study.species_without_reference(*level) for level in {_level(e) for e in entries if e.molecule}}
    return {entry for entry in entries if entry.molecule and entry.molecule in lacking[_level(entry)]}


def _stamp(folder: Path) -> str:
    """Changes whenever a file of the job does. Of its subfolders, only RASPA's hold outputs."""
    facts = []
    for parent, subfolders, files in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name.lower() == "output" or name.startswith("System_")]
        for name in files:
            with suppress(OSError):  # a running job removes files
                found = Path(parent, name).stat()
                facts.append((name, found.st_size, found.st_mtime_ns))
    return hashlib.sha256(repr(sorted(facts)).encode()).hexdigest()[:16]


def _check_structures(study: Study, readings: list[Reading]) -> None:
    from mfnb.evaluators.gas_phase import molecule_fault, species_of

    checks = {}
    for level in {_level(reading.entry) for reading in readings}:
        ids = [one.entry.id for one in readings if _level(one.entry) == level and not one.entry.molecule]
        checks[level] = StructureCheck(study, level.property, level.level, ids)
    sound = [reading for reading in readings if reading.is_sound]
    for reading in track(sound, "Checking structures", len(sound)):
        try:
            if not reading.entry.molecule:
                checks[_level(reading.entry)].apply(reading)
            elif fault := molecule_fault(study, species_of(study, reading.entry), reading.output):
                reading.refuse(Status.WRONG_STRUCTURE, fault)
        except InputError as error:
            reading.refuse(Status.WRONG_STRUCTURE, str(error))
