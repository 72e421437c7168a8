"""Which crystals are one packing, and which member stands for each. Nothing is deleted."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mfnb import units
from mfnb.core.arrays import Floats, Ints
from mfnb.errors import InputError
from mfnb.names import listed
from mfnb.study import crystals, definitions, geometries, jobs, values
from mfnb.study.contents import Contents
from mfnb.study.definitions import Place

DECISIONS = "packing"  # the topic of the user's splits and joins, in order
# kJ/mol. Two optimisations of one structure end within this, and polymorphs that close would be hard to tell apart.
_DISAGREEMENT = 1.0
_ERROR_BARS = 3  # values with error bars may also differ by this many of them


def standing(contents: Contents) -> Ints:
    """(crystals,) the row of the member that stands for each crystal's packing."""
    with contents.store.lock:
        return contents.kept("standing", contents.revision, lambda: _standing(contents))


def _standing(contents: Contents) -> Ints:
    count = len(crystals.landscape(contents))
    pairs = np.vstack([crystals.given_twins(contents), _relaxed_twins(contents)])
    decisions = list(contents.facts(DECISIONS).values())
    if not len(pairs) and not decisions:
        return np.arange(count)
    labels = _split_by_energy(contents, _connected(count, pairs))
    for decision in decisions:
        rows = crystals.landscape(contents).rows(decision["ids"])
        if decision["joins"]:
            labels[np.isin(labels, labels[rows])] = labels.max() + 1
        else:
            labels[rows] = labels.max() + 1 + np.arange(len(rows))
    order = _preference(contents)
    _, first = np.unique(labels[order], return_index=True)
    leader_of = np.zeros(labels.max() + 1, np.int64)
    leader_of[labels[order[first]]] = order[first]
    return np.asarray(leader_of[labels])


def _relaxed_twins(contents: Contents) -> Ints:
    """(pairs, 2) the rows of crystals that one level relaxed into one structure."""
    pairs = []
    for place in geometries.all_places(contents):
        first_of: dict[int, str] = {}  # by the geometry that a chain of twins leads to, which may since have gone
        for id, geometry in geometries.at_level(contents, place).items():
            while geometry.twin:
                geometry = contents.geometry(geometry.twin)
            if first_of.setdefault(geometry.serial, id) != id:
                pairs += [id, first_of[geometry.serial]]
    return crystals.landscape(contents).rows(pairs).reshape(-1, 2)


def _connected(count: int, pairs: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _split_by_energy(contents: Contents, labels: Ints) -> Ints:
    """Merging two polymorphs is worse than missing a twin, so members whose energies disagree are told apart.

    A packing is judged at the highest level at which two of its members have values.
    """
    judged = np.bincount(labels)[labels] == 1
    for place in reversed(geometries.all_places(contents)):
        if place.item.is_energy and not judged.all():
            level = values.level_values(contents, place)
            energies = level.everywhere(len(labels))
            errors = np.zeros(len(labels))
            errors[level.rows] = level.errors
            has_value = np.isfinite(energies) & ~judged
            is_decided = np.bincount(labels, has_value)[labels] >= 2
            rows = np.flatnonzero(has_value & is_decided)
            tolerances = _tolerance(contents, place, rows) + _ERROR_BARS * errors[rows]
            _cut(labels, rows, energies[rows], tolerances)
            judged |= is_decided
    return labels


def _tolerance(contents: Contents, place: Place, rows: Ints) -> Floats:
    unit = units.stated_unit(place.item.unit)
    per_formula_unit = _DISAGREEMENT * (units.molar_factor("kJ/mol", unit.name) if unit else 1.0)
    return per_formula_unit / values.basis_counts(crystals.landscape(contents), place.item, rows)


def _cut(labels: Ints, rows: Ints, energies: Floats, tolerances: Floats) -> None:
    """Going up each packing's energies, give a new label to a member that lies too far above the last one's start."""
    fresh = int(labels.max())
    old_label = label = -1
    start = 0.0
    for at in np.lexsort((energies, labels[rows])):
        if labels[rows[at]] != old_label:
            old_label = label = labels[rows[at]]
            start = energies[at]
        elif energies[at] - start > tolerances[at]:
            fresh = label = fresh + 1
            start = energies[at]
        labels[rows[at]] = label


def _preference(contents: Contents) -> Ints:
    """The rows, with the members that should stand for their packings first.

    Those are sound, have got furthest, have not failed, carry a known form's label, and are lowest.
    """
    landscape = crystals.landscape(contents)
    states = pd.DataFrame(
        [(job.slot, job.id, job.state) for job in jobs.open_jobs(contents)], columns=["slot", "id", "state"]
    )
    is_held = np.zeros(len(landscape), bool)
    progress = np.zeros(len(landscape))
    loss = np.zeros(len(landscape))
    for definition in reversed(definitions.definitions(contents).values()):
        reached = np.zeros(len(landscape))
        for height, place in enumerate(definition.places, 1):
            level = values.level_values(contents, place)
            own = states[states["slot"] == place.slot]
            reached[landscape.rows(own["id"][own["state"] != jobs.PENDING])] -= 0.25
            reached[landscape.rows(own["id"][own["state"] == jobs.PENDING])] = height - 0.5
            reached[level.rows] = height
            loss[level.rows] = definition.item.sign * level.values
            is_held[level.rows[~level.sound]] = True
        progress += reached
    is_labelled = landscape.ids.isin(list(crystals.known_forms(contents)))
    return np.lexsort((loss, ~is_labelled, -progress, is_held))


def decide(contents: Contents, names: Iterable[str], joins: bool) -> None:
    """Make some crystals' packings one, or make each of the crystals a packing of its own."""
    ids = list(dict.fromkeys(crystals.ids(contents, names)))
    landscape = crystals.landscape(contents)
    if joins and len(ids) < 2:
        raise InputError("Joining needs at least two crystals. Name them.")
    if joins and len(set(landscape.energy_groups[landscape.rows(ids)])) > 1:
        raise InputError(f"{listed(ids)} differ in composition, so they cannot be one packing. Check the ids.")
    with contents.store.writing(f"{'Joined' if joins else 'Split off'} {listed(ids, 3)}"):
        contents.set_facts(DECISIONS, {str(contents.store.counts()["facts"]): {"joins": joins, "ids": ids}})
