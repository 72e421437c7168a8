"""Gas-phase energies, by species. They turn a level's total energies into lattice energies."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from mfnb import units
from mfnb.core.arrays import Floats
from mfnb.crystals.species import Compositions
from mfnb.errors import InputError
from mfnb.names import listed
from mfnb.properties import Kind
from mfnb.study import crystals
from mfnb.study.contents import Contents
from mfnb.study.definitions import Place

TOPIC = "references"  # by slot: the energy under the key of each species, or of a whole formula unit
_SAME = 1e-14  # as a share; a reference that is read again changes nothing


def by_composition(contents: Contents, place: Place) -> Floats:
    """(compositions,) the gas-phase energy of a formula unit in the property's unit, NaN where some is missing."""
    stored = contents.fact(TOPIC, place.slot, {})
    compositions = crystals.landscape(contents).compositions
    of_species = np.array([stored.get(species.key, np.nan) for species in compositions.species])
    energies = []
    for key, unit in zip(compositions.keys, compositions.units, strict=True):
        present = unit > 0
        summed = unit[present] @ of_species[present] if present.any() else np.nan
        energies.append(stored.get(key, summed))
    return np.array(energies, float)


def by_species(contents: Contents, place: Place) -> dict[str, float]:
    """The gas-phase energies that are set, by the name of the species or of the formula unit."""
    stored = contents.fact(TOPIC, place.slot, {})
    compositions = crystals.landscape(contents).compositions
    names = dict(zip(compositions.keys, compositions.names, strict=True))
    names |= {species.key: species.name for species in compositions.species}
    return {names[key]: energy for key, energy in stored.items() if key in names}


def set_reference(contents: Contents, place: Place, value: float, unit: str | None, species: str | None) -> None:
    """Set the gas-phase energy of a species or, in a study of one composition, of its formula unit."""
    item = place.item
    if item.kind is not Kind.LATTICE_ENERGY:
        raise InputError(f"'{item.name}' has no gas-phase reference. If it needs one, give it kind='lattice energy'.")
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"The reference is {value!r}, which is not a finite number. Correct it.")
    compositions = crystals.landscape(contents).compositions
    if species is None and compositions.is_mixed:
        names = listed((one.name for one in compositions.species), 40)
        raise InputError(f"The crystals differ in composition, so each species has its own reference. Name {names}.")
    key = compositions.keys[0] if species is None else compositions.species_named(species).key
    own_unit = units.stated_unit(item.unit)
    energy = float(value) * (units.molar_factor(unit, own_unit.name if own_unit else item.unit) if unit else 1)
    with contents.store.writing(f"Set the gas-phase reference of {place.level}"):
        stored = contents.fact(TOPIC, place.slot, {})
        if key in stored and math.isclose(stored[key], energy, rel_tol=_SAME):
            return
        stored[key] = energy
        if species is not None:
            stored = _without_superseded_units(stored, compositions)
        contents.set_facts(TOPIC, {place.slot: stored})


def _without_superseded_units(stored: dict[str, float], compositions: Compositions) -> dict[str, float]:
    """Drop the energy of a whole formula unit once each of its species has its own."""
    superseded = set()
    for key, counts in zip(compositions.keys, compositions.units, strict=True):
        parts = [species.key for species, count in zip(compositions.species, counts, strict=True) if count]
        if key not in parts and all(part in stored for part in parts):
            superseded.add(key)
    return {key: energy for key, energy in stored.items() if key not in superseded}


def lacking(contents: Contents, place: Place) -> list[str]:
    """The names of the species without a reference in the compositions that have none."""
    compositions = crystals.landscape(contents).compositions
    stored = contents.fact(TOPIC, place.slot, {})
    needed = compositions.units[np.isnan(by_composition(contents, place))].any(axis=0)
    return [
        one.name
        for one, is_needed in zip(compositions.species, needed, strict=True)
        if is_needed and one.key not in stored
    ]
