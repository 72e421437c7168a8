"""A study at one moment, as the rows and arrays that models and plans work on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mfnb.beliefs.chain import Chain, Fit, Path
from mfnb.beliefs.pool import Pool
from mfnb.core.autoregressive import Values
from mfnb.core.designs import sample_rows
from mfnb.core.makeup import Makeup
from mfnb.crystals.landscape import Landscape
from mfnb.descriptors.descriptor import Geometries
from mfnb.descriptors.registry import descriptors
from mfnb.models import features
from mfnb.models.model import Features
from mfnb.models.registry import models
from mfnb.properties import STORED, Kind, Property
from mfnb.study import crystals, definitions, geometries, jobs, packings, values
from mfnb.study.contents import Contents
from mfnb.study.definitions import Definition, Place

_POROSITY_SAMPLE = 64  # crystals that tell whether a landscape is porous
_POROUS_SHARE = 0.1  # of the crystals; with fewer that have channels, pores explain little


def pool(contents: Contents) -> Pool:
    """The crystals, their labels and their packings."""
    with contents.store.lock:
        return Pool(crystals.landscape(contents), crystals.known_forms(contents), packings.standing(contents))


def chain(contents: Contents, name: str) -> Chain:
    """A property's levels as they stand."""
    with contents.store.lock:
        definition = definitions.find(contents, name)
        crystal_pool = pool(contents)
        levels = {place.level: values.level_values(contents, place) for place in definition.places}
        open_jobs = jobs.open_jobs(contents)
        describers = {place.level: _describer(contents, place) for place in definition.places}
        fits: dict[Path, Fit] = contents.kept(("fits", definition.key), contents.fact_row(crystals.TOPIC), dict)

    makeup = _makeup(crystal_pool.landscape, definition.item)
    data = {}
    pending = {}
    barred = {}
    vouched = {}
    for level, found in levels.items():
        everything = Values(len(crystal_pool), found.rows, found.values, found.errors, makeup)
        data[level] = everything.subset(found.sound)
        own = [job for job in open_jobs if job.slot == definition.slots[level]]
        pending[level] = crystal_pool.mask(job.id for job in own if job.state == jobs.PENDING)
        barred[level] = crystal_pool.mask(job.id for job in own if job.state != jobs.PENDING)
        barred[level][found.rows[~found.sound]] = True
        vouched[level] = crystal_pool.mask(result.id for result in found.results if result.accepted)
    return Chain(
        property=definition.item,
        pool=crystal_pool,
        data=data,
        pending=pending,
        barred=barred,
        vouched=vouched,
        relative=frozenset(level for level, found in levels.items() if found.is_relative),
        held=_held(levels),
        features=lambda level: describers[level](),
        fits=fits,
        is_lasting=bool(contents.store.path),
    )


def _makeup(landscape: Landscape, item: Property) -> Makeup | None:
    """For an energy over several compositions, the molecules that each crystal's value is for."""
    if not item.is_energy or not landscape.compositions.is_mixed:
        return None
    compositions = landscape.compositions
    per_formula_unit = np.nan_to_num(values.basis_counts(landscape, item, np.arange(len(landscape))), nan=1.0)
    atoms = np.array([species.atoms for species in compositions.species])
    return Makeup.of_counts(compositions.of_crystal, compositions.counts / per_formula_unit[:, None], atoms)


def _held(levels: dict[str, values.LevelValues]) -> dict[int, str]:
    """By row, why a crystal is kept out of the ranking. An absurd value matters no more once a higher one is sound."""
    held: dict[int, str] = {}
    absurd: dict[int, str] = {}
    for level, found in levels.items():
        absurd = {row: reason for row, reason in absurd.items() if row not in found.rows[found.sound]}
        for at, reason in found.held.items():
            (held if found.results[at].problem else absurd)[int(found.rows[at])] = f"{level}: {reason}"
    return absurd | held


def _describer(contents: Contents, place: Place) -> Callable[[], Features]:
    """What gives a level's features when they are first needed. Levels on the same geometries share them."""
    definition = place.definition
    item = definition.item
    sources = [one for one in geometries.places_before(contents, place) if geometries.at_level(contents, one)]
    slots = tuple(one.slot for one in sources)
    stamp = (
        contents.stamp(slots, topics=[crystals.TOPIC]),
        (item.descriptor, item.model, item.kind),
        definitions.descriptor_stamp(contents, definition),
    )

    def prepare() -> Callable[[], Features]:
        return cache(partial(_features, contents, definition, geometries.as_geometries(contents, sources)))

    if isinstance(item.descriptor, tuple):
        for column in item.descriptor:
            crystals.saved_column(contents, column)
    return contents.kept(("features", definition.key, slots), stamp, prepare)


def _features(contents: Contents, definition: Definition, structures: Geometries) -> Features:
    item = definition.item
    model = models()[item.model]
    landscape = structures.given
    choice = _default_descriptor(landscape, item) if item.descriptor is None else item.descriptor
    if choice == STORED:
        return features.of_columns(model, definitions.descriptor_values(contents, definition), "descriptor columns")
    if isinstance(choice, tuple):
        columns = [landscape.column(name) for name in choice] or [np.zeros(len(landscape))]
        return features.of_columns(model, np.column_stack(columns), "descriptor columns")
    return features.of_structures(model, descriptors()[str(choice)], structures)


def _default_descriptor(landscape: Landscape, item: Property) -> str | tuple[()]:
    """Pore geometry for an amount over open structures; else chemistry, if there are structures."""
    from mfnb.descriptors.pores import share_with_channels

    if not landscape.crystals:
        return ()
    if own_choice := models()[item.model].default_descriptor:
        return own_choice
    if item.kind is not Kind.AMOUNT:
        return "chemistry"
    sample = landscape.select(landscape.ids[sample_rows(len(landscape), _POROSITY_SAMPLE)])
    return "pores" if share_with_channels(sample) >= _POROUS_SHARE else "chemistry"
