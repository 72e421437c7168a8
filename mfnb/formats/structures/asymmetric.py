"""A crystal as a tabulated space group and an asymmetric unit of whole molecules."""

import warnings
from collections import deque
from functools import cache
from typing import Any, NamedTuple

import gemmi
import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import inverse
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal
from mfnb.formats.structures.blocks import SAME_SITE
from mfnb.formats.structures.operators import group_operators

TOLERANCE = 1e-3  # Å; no atom moves further than about this to gain its symmetry
_STEPS = gemmi.Op.DEN  # a tabulated translation is a multiple of 1/24
_SETTINGS = 530  # in spglib's table


class SymmetricCell(NamedTuple):
    """The crystal's `atoms` (sites,) at `fractions` (sites, 3) of `cell`, from which the `group` makes the rest.

    `cells` is how many of the crystal's own cells this one holds.
    """

    group: gemmi.SpaceGroup
    cell: Floats
    atoms: Ints
    fractions: Floats
    cells: float


def symmetric_cell(crystal: Crystal) -> SymmetricCell:
    """The crystal in its own cell if that is a tabulated setting, else in the conventional one, else in P1."""
    cell = crystal.cell if np.linalg.det(crystal.cell) > 0 else -crystal.cell  # a left-handed cell would mirror it
    fractions = crystal.positions @ inverse(cell)
    masses = np.zeros(len(crystal)) if crystal.masses is None else crystal.masses
    kinds = np.unique(np.column_stack([crystal.numbers, masses]), axis=0, return_inverse=True)[1].ravel()
    dataset = _dataset((cell, fractions, kinds))
    if dataset is not None and len(dataset.rotations) > 1:
        group = _tabulated(dataset.rotations, dataset.translations, cell)
        if group is None:
            group = gemmi.get_spacegroup_reference_setting(dataset.number)
            dataset = _dataset((cell, fractions, kinds), hall_number=_hall_numbers()[group.xhm()])
            found = _conventional(crystal, group, dataset, cell, fractions) if dataset else None
        else:
            found = _reduced(crystal, group, dataset, cell, fractions, cells=1)
        if found:
            return found
    return SymmetricCell(gemmi.SpaceGroup("P 1"), cell, np.arange(len(crystal)), fractions, cells=1)


def _dataset(structure: Any, hall_number: int = 0) -> Any:
    """None on failure, under both of spglib's ways of reporting one."""
    import spglib

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            return spglib.get_symmetry_dataset(structure, TOLERANCE, hall_number=hall_number)
        except spglib.SpglibError:
            return None


def _tabulated(rotations: Ints, translations: Floats, cell: Floats) -> gemmi.SpaceGroup | None:
    """The setting that has these operators, if there is one that other programs read rightly."""
    steps = np.rint(translations * _STEPS)
    if np.abs((translations - steps / _STEPS) @ cell).max() > TOLERANCE:
        return None
    operators = []
    for rotation, step in zip(rotations, steps.astype(int) % _STEPS, strict=True):
        operator = gemmi.Op()
        operator.rot = (rotation * _STEPS).tolist()
        operator.tran = step.tolist()
        operators.append(operator)
    group = gemmi.find_spacegroup_by_ops(gemmi.GroupOps(operators))
    if group is None or len(group.operations()) != len(operators):
        return None
    has_centre_at_origin = any(operator.triplet() == "-x,-y,-z" for operator in operators)
    return group if has_centre_at_origin or not group.is_centrosymmetric() else None  # ASE assumes one there


@cache
def _hall_numbers() -> dict[str, int]:
    import spglib

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        types: list[Any] = [spglib.get_spacegroup_type(number) for number in range(_SETTINGS, 0, -1)]
    groups = [gemmi.find_spacegroup_by_ops(gemmi.symops_from_hall(each.hall_symbol)) for each in types]
    return {group.xhm(): each.hall_number for group, each in zip(groups, types, strict=True) if group}


def _conventional(
    crystal: Crystal, group: gemmi.SpaceGroup, dataset: Any, cell: Floats, fractions: Floats
) -> SymmetricCell | None:
    moved = fractions @ dataset.transformation_matrix.T + dataset.origin_shift
    cells = volume(dataset.std_lattice) / volume(cell)
    return _reduced(crystal, group, dataset, dataset.std_lattice, moved, cells)


def _reduced(
    crystal: Crystal, group: gemmi.SpaceGroup, dataset: Any, cell: Floats, fractions: Floats, cells: float
) -> SymmetricCell | None:
    """The asymmetric unit, or None if the group does not give back as many atoms as there were."""
    operators = group_operators(group.operations())
    orbits = dataset.crystallographic_orbits
    sites = []
    places = []
    count = 0
    for part in _connected_parts(crystal, orbits):
        shift = np.floor(fractions[part].mean(axis=0))  # brings the molecule's centre into the cell
        for atom in part:
            offsets = operators[:, :, :3] @ fractions[atom] + operators[:, :, 3] - fractions[atom]
            offsets -= np.rint(offsets)
            own = offsets[np.linalg.norm(offsets @ cell, axis=1) < SAME_SITE]
            sites.append(atom)
            places.append(fractions[atom] + own.mean(axis=0) - shift)  # exactly on its special position
            count += len(operators) // len(own)
    if abs(count - cells * len(crystal)) > 0.5:
        return None
    return SymmetricCell(group, cell, np.array(sites), np.array(places), count / len(crystal))


def _connected_parts(crystal: Crystal, orbits: Ints) -> list[list[int]]:
    """One atom of each orbit, chosen along bonds, so that each part is a molecule or its independent share."""
    starts = crystal.bonding.starts
    neighbours = crystal.bonding.atoms
    covered = set()
    parts = []
    for first in range(len(crystal)):
        part = []
        waiting = deque([first])
        while waiting:
            atom = waiting.popleft()
            if orbits[atom] not in covered:
                covered.add(orbits[atom])
                part.append(atom)
                waiting.extend(neighbours[starts[atom] : starts[atom + 1]].tolist())
        if part:
            parts.append(sorted(part))
    return parts
