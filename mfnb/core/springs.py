"""A model of a structure's stiffness: springs on its bonds, angles and torsions, and soft ones on its contacts.

The springs follow the strain of the cell, so one Hessian covers the atoms and the cell alike. Only those around one
atom of each equivalent set are made, and they count for the whole set.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mfnb.core import internal_coordinates as internal
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.graphs import bond_graph
from mfnb.core.motions import Motions
from mfnb.core.neighbours import neighbour_list

CONTACT_CUTOFF = 5.0  # Å
_STRAIGHT = np.radians(160)  # past this, an angle is a bend, and carries no torsion
_MOST_BONDS = 4  # around an atom with more, such as a metal, contacts between its neighbours stand for the angles
_MOST_SQUEEZE = 1.2  # Å; a contact or a bond that is shorter than usual by more gets no stiffer
_MOST_DOUBLE = 0.2  # Å; the same for the torsions about a bond
_SAME_IMAGE = 1e-3  # Å


class _Law(NamedTuple):
    """A stiffness in eV/Å² or eV/rad² at the sum of two atoms' radii, and its `decay` with their distance, in 1/Å."""

    stiffness: float
    decay: float = 0.0

    def at(self, excess: Floats) -> Floats:
        return np.asarray(self.stiffness * np.exp(-self.decay * excess))


# These were fitted to SevenNet's Hessians of five crystals, and rounded. They only steer the steps.
_BOND = _Law(18.0, decay=4.8)
_BOND_TO_HYDROGEN = _Law(33.0, decay=4.8)
_TORSION = _Law(0.3, decay=12.5)  # shared among the torsions about one bond
_CONTACT = _Law(0.14, decay=3.7)
_CONTACT_OF_HYDROGEN = _Law(0.1, decay=2.6)
_ANGLE = 3.8
_ANGLE_OF_HYDROGEN = 2.5
_ACROSS_ANGLE = 2.4  # between two neighbours of one atom
_ACROSS_ANGLE_OF_HYDROGEN = 1.2
_PUCKER = 0.5
_ATOM_TIE = 0.003  # eV/Å²; ties each atom to its place, so that no motion is free
_STRAIN_TIE = 0.001  # eV/Å³; the same for the cell


class Elements(NamedTuple):
    """(atoms,) what the springs need to know of each atom. Lengths are in Å."""

    covalent_radii: Floats
    contact_radii: Floats
    bond_reach: Floats
    is_hydrogen: Bools


class _Links(NamedTuple):
    """Vectors (..., 3) from the atoms `tails` (...) to some image of the atoms `heads` (...)."""

    tails: Ints
    heads: Ints
    vectors: Floats

    def take(self, index: Ints) -> _Links:
        return _Links(self.tails[index], self.heads[index], self.vectors[index])

    def beyond(self, radii: Floats) -> Floats:
        """By how much each is longer than the sum of its atoms' radii."""
        excess = np.linalg.norm(self.vectors, axis=-1) - radii[self.tails] - radii[self.heads]
        return np.asarray(np.maximum(excess, -_MOST_SQUEEZE))


class _Group(NamedTuple):
    """Springs of one kind. Their `links` have the shape (springs, links of one spring)."""

    measure: Callable[[Floats], internal.Measured]
    links: _Links
    stiffness: Floats


class Measures(NamedTuple):
    """The springs' `values` (springs,), and their derivatives `slopes` (springs, coordinates)."""

    values: Floats
    slopes: sparse.csr_array


class Springs:
    """The springs of a structure at some `coordinates` of its `motions`. They can be measured at any others."""

    def __init__(self, motions: Motions, coordinates: Floats, elements: Elements) -> None:
        self._motions = motions
        self._displacements = motions.displacements(coordinates)
        self._undeformed = np.linalg.inv(motions.deformation(coordinates))
        self._groups = _Builder(motions, coordinates, elements).groups()
        self.stiffness: Floats = np.concatenate([group.stiffness for group in self._groups])
        self._is_torsion = np.concatenate(
            [np.full(len(group.stiffness), group.measure is internal.torsions) for group in self._groups]
        )
        self.ties: Floats = np.full(motions.count, _ATOM_TIE)  # springs on the coordinates themselves
        self.ties[motions.shifts.shape[1] :] = _STRAIN_TIE * abs(np.linalg.det(motions.cell))

    def measure(self, coordinates: Floats) -> Measures:
        """The lengths and angles at these coordinates."""
        motions = self._motions
        deformation = motions.deformation(coordinates)
        moves = motions.displacements(coordinates) - self._displacements
        values = []
        along_strains = []
        entries = []
        columns = []
        widths = []
        for measure, links, _ in self._groups:
            unstrained = links.vectors @ self._undeformed + moves[links.heads] - moves[links.tails]
            measured = measure(unstrained @ deformation)
            values.append(measured.values)
            along_strains.append(np.tensordot(unstrained.swapaxes(1, 2) @ measured.slopes, motions.strains.T, 2))
            along_heads = measured.slopes @ deformation
            entries.append(np.hstack([along_heads, -along_heads]).ravel())
            columns.append((3 * np.hstack([links.heads, links.tails])[:, :, None] + np.arange(3)).ravel())
            widths.append(np.full(len(unstrained), 6 * unstrained.shape[1]))
        starts = np.concatenate([[0], np.concatenate(widths).cumsum()])
        shape = (len(self.stiffness), moves.size)
        along_atoms = sparse.csr_array((np.concatenate(entries), np.concatenate(columns), starts), shape)
        slopes = sparse.hstack([along_atoms @ motions.shifts, sparse.csr_array(np.vstack(along_strains))], "csr")
        return Measures(np.concatenate(values), slopes)

    def difference(self, values: Floats, start: Floats) -> Floats:
        """(springs,) `values` less `start`, with torsions taken the short way round."""
        change = values - start
        return np.where(self._is_torsion, (change + np.pi) % (2 * np.pi) - np.pi, change)

    def hessian(self, measures: Measures) -> Floats:
        """(coordinates, coordinates) positive definite, in eV."""
        weighted = sparse.diags_array(self.stiffness) @ measures.slopes
        return np.asarray((measures.slopes.T @ weighted).toarray() + np.diag(self.ties))


class _Builder:
    """Finds the springs of one geometry."""

    def __init__(self, motions: Motions, coordinates: Floats, elements: Elements) -> None:
        self._sites = motions.sites
        self._elements = elements
        self._cell = motions.cell_at(coordinates)
        self._positions = motions.positions_at(coordinates)
        self._weights = np.zeros(len(self._positions))
        self._weights[motions.sites] = motions.multiplicities
        starts, heads, vectors, _ = bond_graph(self._cell, self._positions, elements.bond_reach, elements.is_hydrogen)
        self._starts = starts
        self._degrees = np.diff(starts)
        self._bonds = _Links(np.repeat(np.arange(len(self._degrees)), self._degrees), heads, vectors)

    def groups(self) -> list[_Group]:
        return [self._stretches(), *self._angles(), self._puckers(), self._torsions(), self._contacts()]

    def _bonds_of(self, atom: int) -> range:
        return range(self._starts[atom], self._starts[atom + 1])

    def _around_sites(self, count: int, degrees: range) -> _Links:
        """Each choice of `count` bonds of a site that has one of these numbers of bonds."""
        centres = [site for site in self._sites if self._degrees[site] in degrees]
        chosen = [choice for site in centres for choice in combinations(self._bonds_of(site), count)]
        return self._bonds.take(np.array(chosen, np.int64).reshape(-1, count))

    def _has_hydrogen(self, links: _Links) -> Bools:
        return np.asarray((self._elements.is_hydrogen[links.tails] | self._elements.is_hydrogen[links.heads]).any(1))

    def _stretches(self) -> _Group:
        links = self._bonds.take(np.flatnonzero(self._weights[self._bonds.tails])[:, None])
        excess = links.beyond(self._elements.covalent_radii)[:, 0]
        stiffness = np.where(self._has_hydrogen(links), _BOND_TO_HYDROGEN.at(excess), _BOND.at(excess))
        return _Group(internal.lengths, links, stiffness * self._weights[links.tails[:, 0]] / 2)

    def _angles(self) -> list[_Group]:
        links = self._around_sites(2, range(_MOST_BONDS + 1))
        weights = self._weights[links.tails[:, 0]]
        has_hydrogen = self._has_hydrogen(links)
        stiffness = weights * np.where(has_hydrogen, _ANGLE_OF_HYDROGEN, _ANGLE)
        is_straight = internal.angles(links.vectors).values > _STRAIGHT
        groups = [_Group(internal.angles, links.take(~is_straight), stiffness[~is_straight])]
        for axis in range(3 if is_straight.any() else 0):
            groups.append(_Group(partial(internal.bends, axis=axis), links.take(is_straight), stiffness[is_straight]))
        across = _Links(links.heads[:, :1], links.heads[:, 1:], np.diff(links.vectors, axis=1))
        stiffness = weights * np.where(has_hydrogen, _ACROSS_ANGLE_OF_HYDROGEN, _ACROSS_ANGLE)
        return [*groups, _Group(internal.lengths, across, stiffness)]

    def _puckers(self) -> _Group:
        links = self._around_sites(3, range(3, 4))
        return _Group(internal.puckers, links, _PUCKER * self._weights[links.tails[:, 0]])

    def _torsions(self) -> _Group:
        bonds = self._bonds
        is_ordinary = self._degrees <= _MOST_BONDS
        middles = np.flatnonzero((self._weights * is_ordinary)[bonds.tails] * is_ordinary[bonds.heads])
        chains = [
            chain
            for middle in middles
            for chain in product(self._bonds_of(bonds.tails[middle]), [middle], self._bonds_of(bonds.heads[middle]))
        ]
        index = np.array(chains, np.int64).reshape(-1, 3)
        links = bonds.take(index)
        links.tails[:, 0] = bonds.heads[index[:, 0]]  # the first bond is walked towards the middle one
        links.heads[:, 0] = bonds.tails[index[:, 0]]
        links.vectors[:, 0] *= -1
        # A chain that turns back along its middle bond counts as straight too.
        sines = np.sin([internal.angles(links.vectors[:, pair]).values for pair in ([0, 1], [1, 2])])
        is_bent = sines.min(axis=0, initial=1) > np.sin(_STRAIGHT)
        links = links.take(is_bent)
        middles = index[is_bent, 1]
        excess = bonds.take(middles).beyond(self._elements.covalent_radii)
        stiffness = _TORSION.at(np.maximum(excess, -_MOST_DOUBLE)) / np.bincount(middles)[middles]
        return _Group(internal.torsions, links, stiffness * self._weights[links.tails[:, 1]] / 2)

    def _contacts(self) -> _Group:
        starts, heads, vectors = neighbour_list(self._cell, self._positions, self._sites, CONTACT_CUTOFF)
        is_contact = np.ones(len(heads), bool)
        for place, site in enumerate(self._sites):
            own = slice(starts[place], starts[place + 1])
            misses = np.abs(vectors[own, None] - self._held_from(site)).max(axis=-1)
            is_contact[own] = misses.min(axis=1, initial=1) > _SAME_IMAGE
        pairs = _Links(np.repeat(self._sites, np.diff(starts)), heads, vectors)
        links = pairs.take(np.flatnonzero(is_contact)[:, None])
        excess = links.beyond(self._elements.contact_radii)[:, 0]
        stiffness = np.where(self._has_hydrogen(links), _CONTACT_OF_HYDROGEN.at(excess), _CONTACT.at(excess))
        return _Group(internal.lengths, links, stiffness * self._weights[links.tails[:, 0]] / 2)

    def _held_from(self, site: int) -> Floats:
        """(n, 3) the vectors from a site to the atoms that a bond or an angle ties to it."""
        bonds = self._bonds
        held = [bonds.vectors[self._bonds_of(site)]]
        for bond in self._bonds_of(site):
            if self._degrees[bonds.heads[bond]] <= _MOST_BONDS:
                held.append(bonds.vectors[bond] + bonds.vectors[self._bonds_of(bonds.heads[bond])])
        return np.vstack(held)
