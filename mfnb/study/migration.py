"""Bring a study file of format 1 to the present format, in one transaction."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mfnb.crystals.landscape import COMPUTED_COLUMNS, Landscape, Origin, Survey
from mfnb.properties import Kind, Level, Property
from mfnb.study import crystals, definitions, incoming, jobs, references, values
from mfnb.study.contents import Contents
from mfnb.study.definitions import Definition, Place
from mfnb.study.store import files, format1
from mfnb.study.store.database import FORMAT_VERSION, Store
from mfnb.study.store.format1 import OldJob, OldStudy
from mfnb.study.store.rows import JobRow, Owner, ResultRow, Zero

_RUNNING = re.compile(r"running as process (\d+) on (.*)")
_LEVEL_NOTES = ("level settings", "collected")
Slots = dict[tuple[str, str], str]  # by the names of property and level


def migrate(store: Store) -> Contents:
    """The contents of a file of any released format."""
    if files.format_version(store) == FORMAT_VERSION:
        return Contents(store)
    with files.writable(store), store.writing("Converted the study from format 1"):
        if files.format_version(store) == FORMAT_VERSION:  # another process was quicker
            return Contents(store)
        old = format1.take_all(store)
        store.create_tables()
        contents = Contents(store)
        try:
            _write(contents, old)
        except (KeyError, IndexError, TypeError) as error:
            raise store.damaged(f"{type(error).__name__}: {error}") from error
    return contents


def _write(contents: Contents, old: OldStudy) -> None:
    contents.set_facts("seed", {"": old.settings["seed"]})
    crystals.save(contents, _landscape(old))
    contents.set_facts(crystals.KNOWN_FORMS, old.settings.get("known forms", {}))
    slots: Slots = {}
    for saved in old.settings.get("properties", []):
        slots |= _write_property(contents, old, saved)
    contents.store.append(_results(contents, old, slots))
    contents.store.append([_job(contents, job, slots) for job in old.jobs])
    folders = [_folder(contents, folder) for folder in old.settings.get("batch folders", [])]
    contents.set_facts(jobs.BATCHES, {folder: {} for folder in folders})
    for place in definitions.places(contents).values():
        for topic in _LEVEL_NOTES:
            notes = old.settings.get(topic, {}).get(place.item.name, {}).get(place.level, {})
            contents.set_facts(f"{topic} {place.slot}", notes)
        for energy in old.settings.get("references", {}).get(place.item.name, {}).get(place.level, []):
            contents.set_facts(references.TOPIC, {place.slot: {_reference_key(contents, place, energy): energy}})


def _landscape(old: OldStudy) -> Landscape:
    """The values were stored per the old formula units, so those stay."""
    facts = dict(old.settings["landscape"])
    fingerprint = facts.pop("fingerprint")
    facts["origins"] = {name: Origin(*origin) for name, origin in facts["origins"].items()}
    if not fingerprint:
        return Landscape(old.table, **facts)
    landscape = Landscape(old.table.drop(columns=list(COMPUTED_COLUMNS)), old.crystals, **facts)
    if landscape.fingerprint != fingerprint:
        raise TypeError("its structures have changed")
    fresh = landscape.survey
    old_units_in_new = (old.table["z"] / fresh.columns["z"]).to_numpy(float, na_value=1.0)
    _, examples = np.unique(fresh.compositions.of_crystal, return_index=True)
    compositions = replace(fresh.compositions, units=fresh.compositions.units / old_units_in_new[examples, None])
    landscape.known_survey = Survey(fresh.columns.assign(**old.table[list(COMPUTED_COLUMNS)]), compositions)
    return landscape


def _write_property(contents: Contents, old: OldStudy, saved: dict[str, Any]) -> Slots:
    name = saved["name"]
    own = [value for value in old.values if value.property == name]
    has_totals = any(value.total for value in own) or name in old.settings.get("references", {})
    item = Property(**saved, kind=Kind.LATTICE_ENERGY if has_totals else None)
    # A level whose values were all withdrawn could be removed, and is still in the history.
    removed = {value.level: Level(0) for value in own if value.level not in item.levels}
    first: Definition = definitions.store_definition(contents, replace(item, levels={**removed, **item.levels}), None)
    definitions.store_definition(contents, item, first)
    if f"descriptor {name}" in old.arrays:
        definitions.set_descriptor_values(contents, first, old.arrays[f"descriptor {name}"])
    return {(name, level): slot for level, slot in first.slots.items()}


def _results(contents: Contents, old: OldStudy, slots: Slots) -> list[ResultRow]:
    """Format 1 took totals per molecule for lattice energies. They show as before, and a reference now applies."""
    landscape = crystals.landscape(contents)
    z, atoms = values.cell_counts(landscape, landscape.rows(value.id for value in old.values))
    items = {name: definition.item for name, definition in definitions.definitions(contents).items()}
    by_level: dict[tuple[str, str], list[int]] = {}
    for at, value in enumerate(old.values):
        if value.value is not None and not value.total:
            by_level.setdefault((value.property, value.level), []).append(at)
    zeros = [Zero.TOTAL if value.total else Zero.AS_GIVEN for value in old.values]
    for (name, _), members in by_level.items():
        numbers = np.array([old.values[at].value for at in members])
        zero = incoming.zero_of(items[name], None, None, numbers, z[members], atoms[members])
        for at in members:
            zeros[at] = zero
    return [
        ResultRow(
            slot=slots[value.property, value.level],
            id=value.id,
            value=value.value,
            error=value.error,
            zero=zero,
            cost=value.cost,
            source=value.source,
            time=value.time,
            supersedes=value.supersedes,
        )
        for value, zero in zip(old.values, zeros, strict=True)
    ]


def _job(contents: Contents, job: OldJob, slots: Slots) -> JobRow:
    row = JobRow(slots[job.property, job.level], job.id, job.state, job.reason)
    running = _RUNNING.fullmatch(job.folder)
    if running and job.state == jobs.PENDING:
        contents.store.put_owner(Owner(token=job.folder, host=running[2], pid=int(running[1]), heartbeat=time.time()))
        return row._replace(owner=job.folder)
    return row._replace(folder=_folder(contents, job.folder)) if job.folder and not running else row


def _folder(contents: Contents, written: str) -> str:
    """Format 1 kept absolute paths. In a project that was moved or copied, the folder now lies beside the study."""
    folder = Path(written)
    home = (contents.store.path or folder).parent
    endings = [Path(*folder.parts[-count:]) for count in range(len(folder.parts) - 1, 0, -1)]
    moved = next((home / ending for ending in endings if (home / ending / "manifest.json").is_file()), folder)
    return jobs.relative_to_study(contents, folder if folder.is_relative_to(home) and folder.is_dir() else moved)


def _reference_key(contents: Contents, place: Place, energy: float) -> str:
    """Format 1 had one reference for all. It is that of the composition whose totals lie closest to it."""
    landscape = crystals.landscape(contents)
    results = [result for result in contents.results(place.slot).values() if incoming.is_total(result.zero)]
    if not results:
        return landscape.compositions.keys[np.bincount(landscape.energy_groups).argmax()]
    closest = min(results, key=lambda result: abs((result.value or 0.0) - energy))
    return landscape.compositions.keys[landscape.energy_groups[landscape.rows([closest.id])[0]]]
