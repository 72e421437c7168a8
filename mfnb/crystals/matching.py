"""Find an experimental structure in a landscape by overlaying clusters of molecules, without their hydrogens."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mfnb.core.arrays import Floats, Ints
from mfnb.core.neighbours import neighbour_list
from mfnb.core.progress import track
from mfnb.core.threads import thread_map
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.landscape import Landscape
from mfnb.crystals.packing import packing_fingerprint
from mfnb.errors import InputError

CLUSTER = 15  # molecules
MATCH_RMSD = 0.7  # Å
_MOLECULE_RMSD = 1.2  # Å; a molecule that lies farther off is not matched
_SHORTLIST = 40
_ELEMENT_GAP = 100.0  # a fourth coordinate keeps different elements apart


def without_hydrogens(crystal: Crystal) -> Crystal:
    """The heavy atoms alone."""
    heavy = crystal.numbers > 1
    return Crystal(crystal.cell, crystal.positions[heavy], crystal.numbers[heavy])


def match_structure(landscape: Landscape, observed: Crystal) -> pd.DataFrame:
    """The closest crystals, best first, indexed by id: molecules matched out of 15, their rmsd in Å, and match."""
    landscape.require_structures()
    observed = without_hydrogens(observed)
    composition, reference = _composition(observed), _scaled_fingerprint(observed)

    def gap(crystal: Crystal) -> float:
        heavy = without_hydrogens(crystal)
        return np.abs(_scaled_fingerprint(heavy) - reference).mean() if _composition(heavy) == composition else np.inf

    gaps = np.array(thread_map(gap, landscape.crystals, "Comparing packings"))
    if np.isinf(gaps).all():
        raise InputError(f"No crystal has the heavy atoms {composition}. Check for solvent or another compound.")
    rows, cluster = np.argsort(gaps)[: min(_SHORTLIST, np.isfinite(gaps).sum())], _cluster(observed)
    fits = [
        _overlay(*cluster, without_hydrogens(landscape.crystals[row])) for row in track(rows, "Overlaying", len(rows))
    ]
    table = pd.DataFrame(fits, landscape.ids[rows], ["molecules", "rmsd"])
    table["match"] = (table["molecules"] == CLUSTER) & (table["rmsd"] <= MATCH_RMSD)
    return table.sort_values(["match", "rmsd"], ascending=[False, True])


def _composition(crystal: Crystal) -> str:
    return formula(crystal.numbers, int(np.gcd.reduce(np.bincount(crystal.numbers)))) if len(crystal) else ""


def _scaled_fingerprint(crystal: Crystal) -> Floats:
    """Far distances in units of the atoms' spacing, so that thermal expansion does not count."""
    spacing = (volume(crystal.cell) / len(crystal)) ** (1 / 3)
    return packing_fingerprint(crystal, by_element=True)[:, 4:120] / spacing


def _around(crystal: Crystal, centre: int, radius: float) -> tuple[Ints, Floats]:
    """An atom and its neighbours, nearest first: their indices and their positions relative to it."""
    _, atoms, vectors = neighbour_list(crystal.cell, crystal.positions, np.array([centre]), radius)
    order = np.argsort(np.linalg.norm(vectors, axis=1))
    return np.r_[centre, atoms[order]], np.vstack([np.zeros(3), vectors[order]])


def _cluster(crystal: Crystal) -> tuple[Floats, Ints, Ints]:
    """Positions, atomic numbers and molecule labels of the 15 molecules around an atom of the largest molecule.

    The centre comes first. In a framework, shells of ten atoms stand for molecules.
    """
    molecule = crystal.bonding.molecule
    largest = np.flatnonzero(molecule == np.bincount(molecule).argmax())
    middle = crystal.positions[largest] - crystal.positions[largest].mean(axis=0)
    centre = largest[np.linalg.norm(middle, axis=1).argmin()]
    size = len(largest) if crystal.bonding.is_molecular else 10
    radius = (2 * CLUSTER * size * volume(crystal.cell) / len(crystal) / 4.19) ** (1 / 3)
    atoms, vectors = _around(crystal, centre, radius + 3)
    if not crystal.bonding.is_molecular:
        kept = np.arange(min(10 * CLUSTER, len(atoms)))
        return vectors[kept], crystal.numbers[atoms[kept]], kept // 10
    shifts = vectors - crystal.positions[atoms]  # shared by the atoms of one image of a molecule
    images = np.column_stack([molecule[atoms], np.rint((shifts - shifts[0]) @ np.linalg.inv(crystal.cell))])
    first = np.sort(np.unique(images + 0.0, axis=0, return_index=True)[1])[:CLUSTER]
    members = [np.flatnonzero(molecule == molecule[atoms[i]]) for i in first]
    positions = np.vstack([crystal.positions[own] + shifts[i] for own, i in zip(members, first, strict=True)])
    order = np.argsort(np.linalg.norm(positions, axis=1))
    labels = np.repeat(np.arange(len(first)), [len(own) for own in members])
    return positions[order], crystal.numbers[np.concatenate(members)][order], labels[order]


def _rotation(source: Floats, target: Floats) -> Floats:
    """The rotation or reflection that best turns the rows of `source` into those of `target`."""
    left, _, right = np.linalg.svd(source.T @ target)
    return np.asarray(left @ right)


def _starts(points: Floats, numbers: Ints, vectors: Floats, elements: Ints) -> Iterator[Floats]:
    """Rotations and reflections that put two of the centre's neighbours onto like neighbours in the other crystal."""
    sines = np.linalg.norm(np.cross(points[1], points[2:12]), axis=1) / np.linalg.norm(points[2:12], axis=1)
    anchors = [1, 2 + int((sines > 0.5 * np.linalg.norm(points[1])).argmax())]
    own, lengths = points[anchors], np.linalg.norm(vectors, axis=1)
    options = [
        vectors[(elements == numbers[i]) & (np.abs(lengths / np.linalg.norm(points[i]) - 1) < 0.15)] for i in anchors
    ]
    for (a, b), hand in product(product(*options), (1, -1)):
        if abs(np.linalg.norm(a - b) / np.linalg.norm(own[0] - own[1]) - 1) < 0.15:
            yield _rotation(np.vstack([own, np.cross(*own)]), np.vstack([a, b, hand * np.cross(a, b)]))


def _overlay(points: Floats, numbers: Ints, labels: Ints, crystal: Crystal) -> tuple[int, float]:
    """The molecules matched and the rmsd of the best overlay, found by iterating closest points outwards."""
    best, fourth = (0, np.inf), _ELEMENT_GAP * numbers
    sites = crystal.sites()[0]
    for centre in sites[crystal.numbers[sites] == numbers[0]]:
        atoms, vectors = _around(crystal, centre, float(np.linalg.norm(points[-1])) + 3)
        tree = KDTree(np.column_stack([vectors, _ELEMENT_GAP * crystal.numbers[atoms]]))
        for rotation in _starts(points, numbers, vectors, crystal.numbers[atoms]):
            moved = points @ rotation
            for share in (0.1, 0.25, 0.5, 1, 1, 1):
                count = max(int(share * len(points)), min(6, len(points)))
                gaps, nearest = tree.query(np.column_stack([moved, fourth])[:count])
                if gaps.mean() > 2 * _MOLECULE_RMSD:
                    break
                source, target = points[:count].mean(axis=0), vectors[nearest].mean(axis=0)
                moved = (points - source) @ _rotation(points[:count] - source, vectors[nearest] - target) + target
            squares = tree.query(np.column_stack([moved, fourth]))[0] ** 2
            if (rmsd := float(np.sqrt(squares.mean()))) < best[1]:
                best = int((np.bincount(labels, squares) < _MOLECULE_RMSD**2 * np.bincount(labels)).sum()), rmsd
    return best
