"""The forces and stress that a level's results have, read from the study's file when a fit needs them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mfnb import units
from mfnb.beliefs.forces import Pulls
from mfnb.cache import Key
from mfnb.core.arrays import Floats, Ints
from mfnb.core.makeup import Makeup
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import Landscape
from mfnb.properties import Kind
from mfnb.study import crystals, geometries, values
from mfnb.study.contents import Contents
from mfnb.study.definitions import Place
from mfnb.study.store import encoding
from mfnb.study.store.rows import GeometryRow


@dataclass(frozen=True, eq=False)
class LevelForces:
    """`beliefs.forces.Forces` for a level of a study."""

    contents: Contents
    place: Place
    landscape: Landscape
    makeup: Makeup | None
    stored: Mapping[str, Mapping[str, GeometryRow]]  # by level, this one then the lower ones downwards, and by id

    @cached_property
    def _ids(self) -> list[str]:
        """A relaxed crystal's forces belong to another geometry than the one that its level's features describe."""
        own = self.stored[self.place.level]
        return [id for id, row in own.items() if _has_pulls(row) and not row.is_relaxed]

    @cached_property
    def rows(self) -> Ints:
        """The crystals that have forces or stress, on the geometry that the level's features describe."""
        return np.asarray(self.landscape.ids.get_indexer(self._ids))

    @cached_property
    def key(self) -> str:
        """Equal for equal forces at this level and below."""
        rows = [(level, by_id.get(id)) for id in self._ids for level, by_id in self.stored.items()]
        return Key.of("forces", 1, self.place.item.unit, *(level + self._tag(row) for level, row in rows if row))

    def _tag(self, row: GeometryRow) -> str:
        tags: dict[GeometryRow, str] = self.contents.kept("tags of forces", None, dict)
        if row not in tags:
            arrays = [self._array(serial) for serial in (row.forces, row.stress)]
            tags[row] = Key.of(row.fingerprint, 1, *("" if array is None else array for array in arrays))
        return tags[row]

    def units(self, rows: Ints) -> Floats:
        """What turns each row's energy per atom in eV into its value per unit of size; NaN if nothing does."""
        item = self.place.item
        if not item.converts or item.kind is not Kind.LATTICE_ENERGY or not self.landscape.crystals:
            return np.full(len(rows), np.nan)
        factors = units.convert(np.ones(len(rows)), "eV/atom", item.unit, *values.cell_counts(self.landscape, rows))
        return factors / self.makeup.sizes[rows] if self.makeup else factors

    def geometry(self, row: int) -> Crystal:
        """The structure that a calculation of this level starts from."""
        before = geometries.places_before(self.contents, self.place)
        return geometries.crystal_of(self.contents, self.landscape.ids[row], before)[0]

    def pulls(self, row: int) -> dict[str, Pulls]:
        """By level, those of this level and of lower ones on the same geometry."""
        found = {}
        for level, by_id in self.stored.items():
            stored = by_id.get(self.landscape.ids[row])
            if stored and _has_pulls(stored):
                crystal = geometries.load(self.contents, stored)
                found[level] = Pulls(crystal, forces=self._array(stored.forces), stress=self._array(stored.stress))
            if stored and stored.is_relaxed:
                break
        return found

    def _array(self, serial: int | None) -> Floats | None:
        return None if serial is None else encoding.get_array(self.contents.store, serial)


def _has_pulls(row: GeometryRow) -> bool:
    return row.forces is not None or row.stress is not None


def level_forces(contents: Contents, place: Place, makeup: Makeup | None) -> LevelForces:
    """A level's forces as they stand."""
    with contents.store.lock:
        stored = {one.level: _stored(contents, one) for one in [place, *reversed(place.below)]}
        return LevelForces(contents, place, crystals.landscape(contents), makeup, stored)


def _stored(contents: Contents, place: Place) -> dict[str, GeometryRow]:
    def read() -> dict[str, GeometryRow]:
        results = contents.results(place.slot).items()
        return {id: contents.geometry(result.geometry) for id, result in results if result.geometry}

    return contents.kept(("stored geometries", place.slot), contents.stamp([place.slot]), read)
