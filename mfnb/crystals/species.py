"""What the crystals of a landscape are made of: species of molecule or ion, told apart by their bonding."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.crystals import elements
from mfnb.crystals.crystal import Crystal
from mfnb.errors import InputError
from mfnb.names import find_name

# Bonding that is this rare beside the usual one of the same formula is a distortion, such as a moved proton.
_RARE = 0.05
_Contents = tuple[tuple[int, int], ...]  # the label of each bond graph, rising, and its count in a formula unit


class _Kind(NamedTuple):
    """What a crystal is made of, before distortions are told from compounds."""

    ratios: tuple[int, ...]  # of its elements
    contents: _Contents


class Species(NamedTuple):
    """A kind of molecule or ion."""

    key: str  # of its bond graph, the same in any landscape
    name: str  # its formula; a second isomer is "C6H6O2 (2)"
    formula: str
    atoms: int


@dataclass(frozen=True, eq=False)
class Compositions:
    """The species of a landscape, and how many of each a formula unit of each crystal holds."""

    species: tuple[Species, ...]
    units: Floats  # (compositions, species) the counts in one formula unit; a row of zeros stands for frameworks
    of_crystal: Ints  # (crystals,) each crystal's row of `units`

    @classmethod
    def unknown(cls, count: int) -> Compositions:
        """For crystals without structures, which are all taken to have one composition."""
        return cls((), np.zeros((1, 0)), np.zeros(count, np.int64))

    @property
    def is_mixed(self) -> bool:
        """Whether the crystals differ in composition, so that their energies cannot be compared as they are."""
        return len(self.units) > 1

    @property
    def counts(self) -> Floats:
        """(crystals, species) the molecules in each crystal's formula unit."""
        return np.asarray(self.units[self.of_crystal])

    @cached_property
    def names(self) -> list[str]:
        """Of each composition, such as "C2H2O4 + 2 H2O"."""
        names = []
        for unit in self.units:
            present = sorted(np.flatnonzero(unit), key=lambda place: -self.species[place].atoms)
            parts = [_counted(unit[place], self.species[place].name) for place in present]
            names.append(" + ".join(parts) or "framework")
        return names

    @cached_property
    def keys(self) -> list[str]:
        """Of each composition, the same in any landscape. That of a pure compound is the key of its species."""
        keys = []
        for unit in self.units:
            parts = [_counted(unit[place], self.species[place].key) for place in np.flatnonzero(unit)]
            keys.append(" + ".join(sorted(parts)))
        return keys

    def species_named(self, name: str) -> Species:
        """The species meant by `name`, or `InputError`."""
        by_name = {species.name: species for species in self.species}
        return by_name[find_name(name, by_name, "species")]

    def composition_named(self, name: str) -> int:
        """The row of `units` meant by `name`, or `InputError`."""
        return self.names.index(find_name(name, self.names, "composition"))

    def select(self, rows: Ints) -> Compositions:
        """Those of some crystals alone."""
        used, of_crystal = np.unique(self.of_crystal[rows], return_inverse=True)
        present = np.flatnonzero(self.units[used].any(axis=0))
        species = tuple(self.species[place] for place in present)
        return Compositions(species, self.units[np.ix_(used, present)], of_crystal)

    def example(self, species: Species, crystals: Sequence[Crystal], order: Ints) -> tuple[int, Ints]:
        """The first row in `order` whose crystal holds an undistorted molecule of a species, and that one's atoms."""
        holds = self.units[:, self.species.index(species)] > 0
        for row in order[holds[self.of_crystal[order]]].tolist():
            crystal = crystals[row]
            for atoms, label in zip(crystal.molecules(), crystal.species().tolist(), strict=False):
                if species_key(label) == species.key:
                    return row, atoms
        raise InputError(f"No crystal holds a whole molecule of {species.name}. Check the structures.")


def find_compositions(crystals: Sequence[Crystal]) -> tuple[Compositions, list[int | None]]:
    """The compositions, and each crystal's Z: its formula units in the cell, or None for a framework."""
    kinds = [_Kind(_element_ratios(crystal), _contents(crystal)) for crystal in crystals]
    frequency = Counter(kinds)
    examples = {kind: crystals[row] for row, kind in reversed(list(enumerate(kinds)))}
    usual: dict[tuple[int, ...], _Kind] = {}
    for kind, _ in frequency.most_common():
        usual.setdefault(kind.ratios, kind)

    species: dict[int, Species] = {}
    places: dict[_Contents, int] = {}
    taken_for: dict[_Kind, _Contents] = {}
    for kind in frequency:  # in the order in which they first come
        other = usual[kind.ratios]
        if not _is_distortion(examples[kind], examples[other], frequency[kind] / frequency[other]):
            other = kind
        taken_for[kind] = other.contents
        places.setdefault(other.contents, len(places))
        _add_species(species, examples[other])

    units = np.array([[dict(contents).get(label, 0) for label in species] for contents in places], float)
    of_crystal = np.array([places[taken_for[kind]] for kind in kinds])
    sizes = (units.reshape(len(places), -1) @ [one.atoms for one in species.values()]).astype(int)[of_crystal]
    z = [len(crystal) // size if size else None for crystal, size in zip(crystals, sizes.tolist(), strict=True)]
    return Compositions(tuple(species.values()), units.reshape(len(places), -1), of_crystal), z


def _is_distortion(crystal: Crystal, usual: Crystal, relative_frequency: float) -> bool:
    """Whether a crystal is a damaged form of the usual one of its elemental formula, and no compound of its own."""
    if relative_frequency >= 1:
        return False
    unit = _unit_size(crystal)
    usual_unit = _unit_size(usual)
    if usual_unit and unit and unit % usual_unit:
        return False
    if relative_frequency < _RARE:
        return not usual_unit or len(crystal) % usual_unit == 0
    skeletons, usual_skeletons = (_formulas(one, lightest=2) for one in (crystal, usual))
    some_protons_moved = skeletons == usual_skeletons and _formulas(crystal) != _formulas(usual)
    return some_protons_moved and unit > usual_unit


def _unit_size(crystal: Crystal) -> int:
    """The atoms in the smallest whole set of its molecules; 0 for a framework."""
    if not crystal.bonding.is_molecular:
        return 0
    return len(crystal) // math.gcd(*Counter(crystal.species().tolist()).values())


def _formulas(crystal: Crystal, lightest: int = 1) -> set[str]:
    """Of its molecules, without elements lighter than an atomic number."""
    numbers = (crystal.numbers[atoms] for atoms in crystal.molecules())
    return {elements.formula(own[own >= lightest]) for own in numbers}


def _counted(count: float, name: str) -> str:
    return name if count == 1 else f"{count:g} {name}"


def species_key(label: int) -> str:
    """The `key` of the species that has this `label` in `Crystal.species`."""
    return f"{label:016x}"


def _contents(crystal: Crystal) -> _Contents:
    if not crystal.bonding.is_molecular:
        return ()
    counts = Counter(crystal.species().tolist())
    z = math.gcd(*counts.values())
    return tuple((label, counts[label] // z) for label in sorted(counts))


def _element_ratios(crystal: Crystal) -> tuple[int, ...]:
    return tuple(number for pair in crystal.composition.items() for number in pair)


def _add_species(species: dict[int, Species], crystal: Crystal) -> None:
    for atoms, label in zip(crystal.molecules(), crystal.species().tolist(), strict=False):
        if label not in species:
            formula = elements.formula(crystal.numbers[atoms])
            isomers = sum(other.formula == formula for other in species.values())
            name = f"{formula} ({isomers + 1})" if isomers else formula
            species[label] = Species(key=species_key(label), name=name, formula=formula, atoms=len(atoms))
