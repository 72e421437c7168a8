"""What a study holds now: the rows of its file, less those of changes that were undone, folded together."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mfnb.study.store.database import Store
from mfnb.study.store.rows import TABLES, ChangeRow, FactRow, GeometryRow, JobRow, ResultRow

Kept = TypeVar("Kept")
_LOGGED = (ChangeRow, FactRow, ResultRow, JobRow, GeometryRow)  # the small rows, which are all kept in memory


@dataclass
class _State:
    """The latest row of each key, in the order in which the keys first came."""

    facts: dict[str, dict[str, FactRow]] = field(default_factory=lambda: defaultdict(dict))  # by topic
    results: dict[str, dict[str, ResultRow]] = field(default_factory=lambda: defaultdict(dict))  # by slot
    jobs: dict[tuple[str, str], JobRow] = field(default_factory=dict)  # by slot and id
    withdrawn: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    latest_result: dict[str, int] = field(default_factory=dict)  # a serial number by slot

    def add_fact(self, row: FactRow) -> None:
        self.facts[row.topic][row.key] = row
        if row.value is None:
            del self.facts[row.topic][row.key]

    def add_result(self, row: ResultRow) -> None:
        results = self.results[row.slot]
        self.latest_result[row.slot] = row.serial
        if row.value is not None:
            results[row.id] = row
        elif (old := results.pop(row.id, None)) and old.value is not None:
            self.withdrawn[row.slot, row.id].append(old.value)

    def add_job(self, row: JobRow) -> None:
        self.jobs.pop((row.slot, row.id), None)
        if row.state is not None:
            self.jobs[row.slot, row.id] = row


class Contents:
    """Other processes may write to the same file. Each question first reads what they have added."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._generation = 0  # rises when rows vanish, through a rollback or an undo
        self._forget()

    def _forget(self) -> None:
        self._rows: dict[type[Any], list[Any]] = {kind: [] for kind in _LOGGED}
        self._state = _State()
        self._kept: dict[Hashable, tuple[Any, Any]] = {}
        self._undone: frozenset[int] = frozenset()
        self._rollbacks = self.store.rollbacks
        self._generation += 1

    def _present(self) -> _State:
        with self.store.lock:
            if self._rollbacks != self.store.rollbacks:
                self._forget()
            counts = self.store.counts()
            new = {
                kind: self.store.read(kind, range(len(rows) + 1, counts[TABLES[kind]] + 1))
                for kind, rows in self._rows.items()
                if counts[TABLES[kind]] > len(rows)
            }
            for kind, rows in new.items():
                self._rows[kind] += rows
            if any(change.undoes for change in new.get(ChangeRow, ())):
                self._undone = undone_changes(self._rows[ChangeRow])
                self._state = _State()
                self._generation += 1
                new = self._rows
            self._fold(new)
            return self._state

    def _fold(self, rows: Mapping[type[Any], list[Any]]) -> None:
        state = self._state
        adders: dict[type[Any], Callable[[Any], None]] = {
            FactRow: state.add_fact,
            ResultRow: state.add_result,
            JobRow: state.add_job,
        }
        for kind, add in adders.items():
            for row in rows.get(kind, ()):
                if row.change not in self._undone:
                    add(row)

    def log(self, kind: type[Kept]) -> list[Kept]:
        """Every row of a kind that was ever written, oldest first."""
        with self.store.lock:
            self._present()
            return list(self._rows[kind])

    @property
    def undone(self) -> frozenset[int]:
        """The serial numbers of the changes that no longer count."""
        self._present()
        return self._undone

    @property
    def revision(self) -> int:
        """The number of changes so far."""
        return self.store.counts()[TABLES[ChangeRow]]

    def fact_row(self, topic: str, key: str = "") -> FactRow | None:
        """The row that holds a fact."""
        return self._present().facts[topic].get(key)

    def fact(self, topic: str, key: str = "", default: Any = None) -> Any:
        """One JSON value."""
        row = self.fact_row(topic, key)
        return json.loads(row.value) if row and row.value else default

    def facts(self, topic: str) -> dict[str, Any]:
        """The JSON values of a topic, by key."""
        with self.store.lock:
            rows = self._present().facts[topic]
            return {key: json.loads(row.value) for key, row in rows.items() if row.value}

    def set_facts(self, topic: str, values: Mapping[str, Any]) -> None:
        """Inside a transaction, store JSON values by key. None removes one, and one that is unchanged is skipped."""
        present = self._present().facts[topic]
        rows = []
        for key, value in values.items():
            text = None if value is None else json.dumps(value)
            if text != (present[key].value if key in present else None):
                rows.append(FactRow(topic, key, text))
        self.store.append(rows)

    def results(self, slot: str) -> Mapping[str, ResultRow]:
        """The present result of each crystal at a level. Hold the store's lock while you go through it."""
        return self._present().results[slot]

    def withdrawn(self) -> Mapping[tuple[str, str], list[float]]:
        """By slot and id, the values that the user has taken out."""
        return self._present().withdrawn

    def jobs(self) -> Mapping[tuple[str, str], JobRow]:
        """By slot and id. Hold the store's lock while you go through it."""
        return self._present().jobs

    def geometry(self, serial: int) -> GeometryRow:
        """The geometry that a present result names."""
        row: GeometryRow = self._rows[GeometryRow][serial - 1]
        return row

    def stamp(self, slots: Iterable[str] = (), topics: Iterable[str] = ()) -> Hashable:
        """Something that changes whenever the results in these slots or the facts of these topics do."""
        with self.store.lock:
            state = self._present()
            results = tuple(state.latest_result.get(slot) for slot in slots)
            return self._generation, results, tuple(tuple(state.facts[topic].values()) for topic in topics)

    def kept(self, name: Hashable, stamp: object, compute: Callable[[], Kept]) -> Kept:
        """What `compute` gave last time under this name, unless the stamp has changed since."""
        entry = self._kept.get(name)
        if entry is None or entry[0] != stamp:
            entry = self._kept[name] = stamp, compute()
        value: Kept = entry[1]
        return value


def undone_changes(changes: list[ChangeRow]) -> frozenset[int]:
    """The serial numbers of the changes that are undone. An undo that was itself undone undoes nothing."""
    undone = set()
    for change in reversed(changes):
        if change.undoes and change.serial not in undone:
            undone.add(change.undoes)
    return frozenset(undone)
