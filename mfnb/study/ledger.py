"""The bookkeeping half of a study: its landscape, properties, values and jobs, always as the file has them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from mfnb import units
from mfnb.core.arrays import Floats
from mfnb.crystals.landscape import Landscape, as_numbers
from mfnb.errors import InputError, require_count
from mfnb.names import find_name, listed
from mfnb.study.property import DESCRIPTORS, STORED, Property
from mfnb.study.store import Job, Observation, Store

Values: TypeAlias = Mapping[Any, Any] | pd.Series
BATCH_COLUMNS = ["id", "property", "level", "cost"]


class Ledger:
    """See `Study`. Other processes may write to the same file; each read sees their changes."""

    def __init__(self, store: Store, landscape: Landscape | None = None) -> None:
        self.store = store
        self._landscape = landscape, store.setting("landscape revision")
        self._current: dict[tuple[str, str], dict[str, Observation]] = {}
        self._serial, self._rollbacks = 0, store.rollbacks

    @classmethod
    def create(
        cls, path: str | PathLike[str] | None, landscape: Landscape, properties: Iterable[Property], seed: int = 0
    ) -> Self:
        """Start a study in a new file, or in memory if `path` is None. Never overwrites."""
        with cls.creating(path, landscape, properties, seed) as study:
            return study

    @classmethod
    @contextmanager
    def creating(
        cls, path: str | PathLike[str] | None, landscape: Landscape, properties: Iterable[Property], seed: int = 0
    ) -> Iterator[Self]:
        """`create` as a block: if the block fails, no file is left."""
        with Store.creating(None if path is None else Path(path).expanduser().absolute()) as store:
            store.set_setting("seed", require_count(seed, "The seed", 0))
            store.set_landscape(landscape)
            study = cls(store, landscape)
            for item in [properties] if isinstance(properties, Property) else properties:
                if item.name in study.properties:
                    raise InputError(f"Two properties are called '{item.name}'. Rename one.")
                study.set_property(item)
            yield study

    @classmethod
    def open(cls, path: str | PathLike[str]) -> Self:
        """Open a study file."""
        return cls(Store.open(Path(path).expanduser().absolute()))

    def close(self) -> None:
        """Let go of the file. Everything is saved as it happens, so this is optional."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path | None:
        """The file, or None for a study in memory."""
        return self.store.path

    @property
    def seed(self) -> int:
        """With the recorded values, this fixes every random choice."""
        return int(self.store.setting("seed"))

    @property
    def revision(self) -> int:
        """Rises with every change to the file."""
        return int(self.store.setting("revision"))

    @property
    def landscape(self) -> Landscape:
        """The study's crystals."""
        landscape, seen = self._landscape
        if (revision := self.store.setting("landscape revision")) != seen or landscape is None:
            landscape = self.store.landscape()
            self._landscape = landscape, revision
        return landscape

    @property
    def properties(self) -> dict[str, Property]:
        """The properties by name."""
        return {item["name"]: Property(**item) for item in self.store.setting("properties", [])}

    def get_property(self, name: str) -> Property:
        """The property meant by `name`, or `InputError`."""
        properties = self.properties
        return properties[find_name(name, properties, "property")]

    def set_property(self, item: Property) -> None:
        """Add a property, or change the one of its name. Its unit and the levels that hold values must stay."""
        from mfnb.descriptors.choices import from_function

        landscape = self.landscape
        if item.descriptor in DESCRIPTORS:
            landscape.require_structures()
        elif isinstance(item.descriptor, tuple):
            item = replace(item, descriptor=[str(landscape.column(name).name) for name in item.descriptor])
        features = from_function(landscape, item.descriptor) if callable(item.descriptor) else None
        with self.store.writing():
            properties = self.properties
            old = properties.get(item.name)
            used = [level for level in (old.levels if old else ()) if self._observed(item.name, level)]
            if lost := [level for level in used if level not in item.levels]:
                raise InputError(f"Level {listed(lost)} of '{item.name}' holds values. Keep it among the levels.")
            if old and used and old.unit not in ("", item.unit):
                raise InputError(f"'{item.name}' holds values in {old.unit}. Keep that unit.")
            if item.descriptor == STORED and not (old and old.descriptor == STORED):
                raise InputError(f"This study has no stored descriptor for '{item.name}'. Give the function itself.")
            if features is not None:
                self.store.set_array(f"descriptor {item.name}", features)
            properties[item.name] = item
            self.store.set_setting("properties", [entry.to_json() for entry in properties.values()])
            gone = [job[:3] for job in self.store.jobs() if job.property == item.name and job.level not in item.levels]
            self.store.change_jobs(remove=gone)

    def add_crystals(self, more: Landscape, descriptors: Mapping[str, Any] | None = None) -> list[str]:
        """Add the crystals that the study lacks, and return their ids.

        `descriptors` gives the function again for each property that was described by one.
        """
        from mfnb.descriptors.choices import from_function

        with self.store.writing():
            start = len(self.landscape)
            grown = self.landscape.extended(more)
            added = grown.ids[start:].tolist()
            for name, item in self.properties.items():
                if added and item.descriptor == STORED:
                    if name not in (descriptors or {}):
                        raise InputError(f"'{name}' is described by a function. Pass descriptors={{'{name}': it}}.")
                    new = from_function(grown.select(added), (descriptors or {})[name])
                    self.store.set_array(f"descriptor {name}", np.vstack([self.store.array(f"descriptor {name}"), new]))
            if added:
                self.store.set_landscape(grown)
        return added

    def _observed(self, name: str, level: str) -> dict[str, Observation]:
        """The latest entry of each crystal that has a value, in the order of recording."""
        with self.store.lock:
            if self._rollbacks != self.store.rollbacks:
                self._current, self._serial, self._rollbacks = {}, 0, self.store.rollbacks
            for entry in self.store.observations(self._serial):
                entries = self._current.setdefault((entry.property, entry.level), {})
                entries[entry.id], self._serial = entry, entry.serial or 0
                if entry.value is None:
                    del entries[entry.id]
            return self._current.get((name, level), {})

    def record(
        self,
        name: str,
        level: str,
        values: Values,
        *,
        errors: Values | None = None,
        costs: Values | None = None,
        source: str | Mapping[str, str] = "",
        unit: str | None = None,
        total: bool | None = None,
    ) -> int:
        """Record values by id, all or none, and return how many were new or changed.

        Empty values are skipped and unknown ids refused. A changed value supersedes the old one, which stays in
        `history`. `errors` are standard errors and `costs` measured CPU hours. Energies in another `unit`, such as
        "eV/cell", are converted. `total` energies (by default, those per cell or per atom) are reported less the
        level's gas-phase reference.
        """
        item = self.get_property(name)
        level = item.level(level)
        numbers = _by_id(values, "The list of values").dropna()
        rows = self.landscape.rows(numbers.index)
        sds = _by_id(errors, "The list of errors").reindex(numbers.index).fillna(0.0)
        spent = _by_id(costs, "The list of costs").reindex(numbers.index)
        if (negative := (sds < 0) | (spent < 0)).any():
            raise InputError(f"{listed(numbers.index[negative])} has a negative error or cost. Correct it.")
        if unit and unit != item.unit:
            numbers, sds = (self._converted(column, unit, item, rows) for column in (numbers, sds))
        if total is None:
            stated = units.stated_unit(unit or "")
            total = bool(stated and stated.per in ("cell", "atom") and unit != item.unit)
        with self.store.writing():
            current, entries = self._observed(item.name, level), []
            for key, value, sd, cost in zip(numbers.index.tolist(), numbers, sds, spent, strict=True):
                old = current.get(key)
                if old and old.total == total and _same(old.value, value) and (errors is None or _same(old.error, sd)):
                    continue
                origin = source if isinstance(source, str) else source.get(key, "")
                supersedes = old.serial if old else None
                entries.append(Observation(None, item.name, level, key, value, sd, total, cost, origin, "", supersedes))
            self._check_one_zero(item, level, entries)
            self.store.append(entries)
            done = {(item.name, level, key) for key in numbers.index.tolist()}
            self.store.change_jobs(remove=[job[:3] for job in self.store.jobs() if job[:3] in done])
        return len(entries)

    def _converted(self, values: pd.Series, unit: str, item: Property, rows: Any) -> pd.Series:
        table = self.landscape.table.iloc[rows].reindex(columns=["z", "n_atoms"])
        z, atoms = table.to_numpy(float, na_value=np.nan).T
        converted = values * units.convert(np.ones(len(values)), unit, item.unit, z, atoms)
        if converted.isna().any():
            raise InputError(
                f"{listed(converted.index[converted.isna()])} has no Z or atom count, so {unit} cannot become "
                f"{item.unit}. Give the values in {item.unit}, or give the property a unit per atom."
            )
        return converted

    def _check_one_zero(self, item: Property, level: str, entries: list[Observation]) -> None:
        if not entries or self.reference(item.name, level) is not None:
            return
        fresh = {entry.id for entry in entries}
        if any(
            old.total != entries[0].total and key not in fresh for key, old in self._observed(item.name, level).items()
        ):
            raise InputError(
                f"Level '{level}' would mix total energies with lattice or relative ones. "
                "Set its gas-phase reference first, or give all of its values in one form."
            )

    def withdraw(self, name: str, level: str, ids: Iterable[str], reason: str = "") -> None:
        """Take values out of the model. They stay in `history`."""
        item = self.get_property(name)
        keys = self.landscape.ids[self.landscape.rows(ids)].unique()
        with self.store.writing():
            current = self._observed(item.name, item.level(level))
            old = [current[key] for key in keys if key in current]
            self.store.append(
                [e._replace(serial=None, value=None, cost=None, source=reason, supersedes=e.serial) for e in old]
            )

    def reference(self, name: str, level: str) -> float | None:
        """The gas-phase energy of one formula unit at a level, in the property's unit, if it is set."""
        history = self.store.setting("references", {}).get(name, {}).get(level)
        return history[-1] if history else None

    def set_reference(self, name: str, level: str, value: float, unit: str | None = None) -> None:
        """Set the gas-phase energy of one formula unit, which is subtracted from the level's total energies."""
        item = self.get_property(name)
        level = item.level(level)
        value = float(as_numbers(pd.Series({level: value}), "The reference").iloc[0])
        value *= units.molar_factor(unit, item.unit) if unit else 1
        with self.store.writing():
            if not _same(self.reference(item.name, level), value):
                references = self.store.setting("references", {})
                references.setdefault(item.name, {}).setdefault(level, []).append(value)
                self.store.set_setting("references", references)

    def is_relative(self, name: str, level: str) -> bool:
        """Whether the level holds total energies without a reference, and so reports them above its lowest."""
        with self.store.lock:
            first = next(iter(self._observed(name, level).values()), None)
        return bool(first and first.total and self.reference(name, level) is None)

    def arrays(self, name: str, level: str) -> tuple[list[str], Floats, Floats]:
        """The ids, values and errors of `values`."""
        with self.store.lock:
            entries = self._observed(name, level)
            ids, numbers = list(entries), np.array([entry[4:7] for entry in entries.values()], float).reshape(-1, 3)
        (values, errors, total), reference = numbers.T, self.reference(name, level)
        return ids, values - total * (values.min(initial=np.inf) if reference is None else reference), errors.copy()

    def value(self, name: str, level: str, id: str) -> float | None:
        """One crystal's value as `values` has it, or None."""
        entry = self._observed(name, level).get(id)
        return float(self.values(name, level)["value"][id]) if entry and entry.total else entry and entry.value

    def values(self, name: str, level: str) -> pd.DataFrame:
        """The level's present values, indexed by id in the order of recording: value, error, cost, source."""
        item = self.get_property(name)
        with self.store.lock:
            ids, values, errors = self.arrays(item.name, item.level(level))
            entries = list(self._observed(item.name, item.level(level)).values())[: len(ids)]
        costs, sources = np.array([entry.cost for entry in entries], float), [entry.source for entry in entries]
        columns = {"value": values, "error": errors, "cost": costs, "source": sources}
        return pd.DataFrame(columns, pd.Index(ids, name="id", dtype=str))

    def history(self) -> pd.DataFrame:
        """Every value ever recorded, indexed by serial number. A correction names the entry that it supersedes."""
        frame = pd.DataFrame(self.store.observations(), columns=Observation._fields).set_index("serial")
        return frame.astype({"value": float, "cost": float, "total": bool, "supersedes": "Int64"})

    def batch(self, name: str, level: str, ids: Iterable[str]) -> pd.DataFrame:
        """A batch of crystals of the user's own choice."""
        item, keys = self.get_property(name), self.landscape.ids[self.landscape.rows(ids)].unique()
        level = item.level(level)
        return pd.DataFrame(dict(zip(BATCH_COLUMNS, (keys, item.name, level, item.levels[level]), strict=True)))

    def job_keys(self, batch: pd.DataFrame) -> list[tuple[str, str, str]]:
        """The distinct (property, level, id) of a batch's rows, or `InputError`."""
        if missing := [column for column in BATCH_COLUMNS[:3] if column not in batch]:
            raise InputError(f"A batch needs the column {listed(missing)}. Take it from design or suggest.")
        ids = self.landscape.ids[self.landscape.rows(batch["id"])]
        kinds = list(zip(batch["property"], batch["level"], strict=True))
        named = {kind: (item := self.get_property(kind[0]), item.level(kind[1])) for kind in set(kinds)}
        return list(
            dict.fromkeys((named[kind][0].name, named[kind][1], key) for kind, key in zip(kinds, ids, strict=True))
        )

    def _mark(self, batch: pd.DataFrame, state: str, reason: str = "", folder: str = "") -> None:
        keys = self.job_keys(batch)
        with self.store.writing():
            jobs = {job[:3]: job for job in self.store.jobs()}
            observed = {kind: self._observed(*kind) for kind in {key[:2] for key in keys}}
            wanted = [
                Job(*key, state, reason, folder or (jobs[key].folder if key in jobs else ""))
                for key in keys
                if key[2] not in observed[key[:2]]
            ]
            self.store.change_jobs(put=[job for job in wanted if job != jobs.get(job[:3])])

    def submit(self, batch: pd.DataFrame, folder: str = "") -> None:
        """Mark the batch's rows as pending, so that plans allow for them. Failed rows become pending again."""
        self._mark(batch, "pending", folder=folder)

    def fail(self, batch: pd.DataFrame, reason: str) -> None:
        """Mark the rows as failed. Plans leave them out until they are released or submitted again."""
        self._mark(batch, "failed", reason)

    def drop(self, batch: pd.DataFrame) -> None:
        """Give up on the rows. Plans leave them out, and they no longer count as failed."""
        self._mark(batch, "dropped")

    def release(self, batch: pd.DataFrame) -> None:
        """Forget that the rows are pending, failed or dropped, so that plans may choose them again."""
        self.store.change_jobs(remove=self.job_keys(batch))

    def jobs(self, state: str | None = None) -> pd.DataFrame:
        """Calculations without a value, as a batch with the further columns state, reason and folder."""
        state = state and find_name(state, ("pending", "failed", "dropped"), "state")
        properties, jobs = self.properties, [job for job in self.store.jobs() if state in (None, job.state)]
        frame = pd.DataFrame(jobs, columns=Job._fields)
        frame["cost"] = np.array([properties[job.property].levels[job.level] for job in jobs], float)
        return frame[[*BATCH_COLUMNS, "state", "reason", "folder"]]

    def status(self) -> pd.DataFrame:
        """One row per level: its cost per crystal, counts of computed, pending and failed crystals, and cost spent.

        The cost spent is the measured one where that is known, else the declared one.
        """
        rows, jobs = [], self.store.jobs()
        for item in self.properties.values():
            for level, cost in item.levels.items():
                states = [job.state for job in jobs if job[:2] == (item.name, level)]
                with self.store.lock:
                    costs = [cost if e.cost is None else e.cost for e in self._observed(item.name, level).values()]
                rows.append(
                    (item.name, level, cost, len(costs), states.count("pending"), states.count("failed"), sum(costs))
                )
        return pd.DataFrame(rows, columns=["property", "level", "cost", "computed", "pending", "failed", "spent"])

    @property
    def known_forms(self) -> dict[str, str]:
        """The label of each crystal that is known from experiment, by id."""
        return dict(self.store.setting("known forms", {}))

    def mark_known(self, id: str, label: str | None) -> None:
        """Label a crystal as a known form or, with None, remove its label."""
        key = self.landscape.ids[self.landscape.rows([id])[0]]
        with self.store.writing():
            forms = self.known_forms | {key: label}
            self.store.set_setting("known forms", {name: text for name, text in forms.items() if text})


def _by_id(values: Values | None, what: str) -> pd.Series:
    """Floats indexed by distinct text ids."""
    if values is None:
        return pd.Series([], pd.Index([], dtype=str), float)
    if not isinstance(values, pd.Series | Mapping):
        raise InputError(f"{what} must be a Series or a mapping from id to number, not a {type(values).__name__}.")
    series = values if isinstance(values, pd.Series) else pd.Series(list(values.values()), list(values), object)
    numbers = as_numbers(series.set_axis(series.index.astype(str)), what)
    if numbers.index.has_duplicates:
        groups = numbers.groupby(level=0, sort=False)
        if (clashing := groups.nunique() > 1).any():
            raise InputError(f"{what} has different numbers for {listed(clashing.index[clashing])}. Keep one of them.")
        numbers = groups.first()
    return numbers


def _same(old: float | None, new: float) -> bool:
    return old is not None and abs(old - new) <= 1e-14 * abs(new)
