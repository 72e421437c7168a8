"""What was done to a study, and undoing it. An undo is itself a change, so nothing is ever erased."""

from __future__ import annotations

import pandas as pd

from mfnb.errors import InputError
from mfnb.names import listed
from mfnb.study import crystals, definitions, incoming, packings
from mfnb.study.contents import Contents
from mfnb.study.store.rows import ChangeRow, FactRow, ResultRow

_WHOLE_FACTS = (crystals.TOPIC, definitions.TOPIC)  # each of these holds all that came before it, too
_RESULT_COLUMNS = ["property", "level", "id", "value", "error", "total", "cost", "source", "time", "supersedes"]


def results_table(facts: list[FactRow], results: list[ResultRow], undone: frozenset[int]) -> pd.DataFrame:
    """Every value ever recorded, indexed by serial number."""
    names = dict(definitions.past_names(facts))
    frame = pd.DataFrame(results, columns=ResultRow._fields).set_index("serial")
    frame["property"] = [names.get(result.slot, ("?", "?"))[0] for result in results]
    frame["level"] = [names.get(result.slot, ("?", result.slot))[1] for result in results]
    frame["total"] = [incoming.is_total(result.zero) for result in results]
    frame["undone"] = frame["change"].isin(undone)
    types = {"value": float, "error": float, "cost": float, "total": bool, "supersedes": "Int64"}
    return frame[[*_RESULT_COLUMNS, "change", "undone"]].astype(types)


def changes_table(contents: Contents) -> pd.DataFrame:
    """Every change, indexed by its number: time, description, undone."""
    frame = pd.DataFrame(contents.log(ChangeRow), columns=ChangeRow._fields).set_index("change")
    return frame[["time", "description"]].assign(undone=frame.index.isin(contents.undone))


def undo(contents: Contents, number: int | None) -> str:
    """Undo a change, by default the last that still counts, and return its description."""
    with contents.store.lock:
        change = _chosen(contents, number)
        with contents.store.writing(f"Undid: {change.description}", undoes=change.serial):
            _require_nothing_built_on(contents, change)
            slots_before = set(definitions.places(contents))
            contents.store.change()
            _require_consistent(contents, change, slots_before)
    return change.description


def _chosen(contents: Contents, number: int | None) -> ChangeRow:
    changes = contents.log(ChangeRow)[1:]  # the first made the study
    undone = contents.undone
    if number is None:
        left = [change for change in changes if change.serial not in undone and not change.undoes]
        if not left:
            raise InputError("There is no change to undo.")
        return left[-1]
    if number in undone:
        raise InputError(f"Change {number} is already undone.")
    for change in changes:
        if change.serial == number:
            return change
    raise InputError(f"There is no change {number!r} that can be undone. Choose one from the list of changes.")


def _require_nothing_built_on(contents: Contents, change: ChangeRow) -> None:
    for fact in contents.log(FactRow):
        if fact.change == change.serial and fact.topic in _WHOLE_FACTS:
            latest = contents.fact_row(fact.topic, fact.key)
            if latest and latest.change != change.serial:
                raise InputError(f"Change {latest.change} builds on change {change.serial}. Undo that one first.")


def _require_consistent(contents: Contents, change: ChangeRow, slots_before: set[str]) -> None:
    """After an undo, no value, job or label may be left without its crystal or its level."""
    known = set(crystals.landscape(contents).ids)
    places = definitions.places(contents)
    named = [
        *crystals.known_forms(contents),
        *(id for _, id in contents.jobs()),
        *(id for slot in places for id in contents.results(slot)),
        *(id for decision in contents.facts(packings.DECISIONS).values() for id in decision["ids"]),
    ]
    removes_property = any(fact.value is None for fact in _facts_of(contents, change.undoes, definitions.TOPIC))
    orphans = [slot for slot in slots_before - set(places) if contents.results(slot) and not removes_property]
    if orphans or not known.issuperset(named):
        raise InputError(f"Later changes use what change {change.serial} added. Undo those first.")
    if len(definitions.definitions(contents)) < len(contents.facts(definitions.TOPIC)):
        raise InputError("Two properties would then have one name. Rename the present one first.")
    for definition in definitions.definitions(contents).values():
        if lost := set(definition.item.sum_of) - set(definitions.definitions(contents)):
            raise InputError(f"'{definition.item.name}' is a sum with {listed(lost)}. Undo or remove that sum first.")
    for place in places.values():
        if mixture := incoming.mixed_zeros(contents, place, []):
            raise InputError(f"Change {change.serial} cannot be undone alone. {mixture}")


def _facts_of(contents: Contents, change: int | None, topic: str) -> list[FactRow]:
    return [fact for fact in contents.log(FactRow) if fact.change == change and fact.topic == topic]
