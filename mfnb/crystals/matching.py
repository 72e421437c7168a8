"""The one comparison of packings, for twins and known forms alike. docs/packings.md explains it."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.comparison import rmsd_within, worst_overlay
from mfnb.core.overlays import Tolerance
from mfnb.core.skeletons import Skeleton, build_skeleton, shared_depth, skeleton_atoms
from mfnb.core.superposition import apply, reverse
from mfnb.crystals.crystal import CLASS_DEPTH, Crystal

# Two minimisations that end in one minimum.
TWIN = Tolerance(rmsd=0.25, atom=0.35, hydrogen=0.5, every_hydrogen=True)
# A computed crystal and a measured one, which is warm and whose hydrogens are roughly placed.
KNOWN_FORM = Tolerance(rmsd=1.0, atom=1.3, hydrogen=1.0, every_hydrogen=False)


class Overlay(NamedTuple):
    """The cluster of molecules on which two crystals agree least. In a framework, atoms stand for molecules.

    The positions are those of paired heavy atoms, superimposed in the frame of the first crystal. The second's are
    mirrored if that fits better. Crystals of different heavy atoms give an empty cluster and an infinite rmsd.
    """

    matched: int  # the molecules that are in place
    size: int  # the molecules in the cluster
    rmsd: float  # over the heavy atoms, in Å
    same: bool  # whether the crystals are one packing
    mismatch: float  # in Å, for ranking: the rmsd if `same`, else one in which a uniform strain counts for less
    first_positions: Floats  # (atoms, 3) in Å
    second_positions: Floats  # (atoms, 3) in Å
    numbers: Ints  # (atoms,) atomic numbers
    molecules: Ints  # (atoms,) each atom's molecule, from 0 for the central one

    @property
    def rank(self) -> tuple[bool, float]:
        """Sorts overlays from the best to the worst."""
        return (not self.same, self.mismatch)


class Prepared(NamedTuple):
    """A crystal that is ready for many comparisons."""

    crystal: Crystal
    skeleton: Skeleton


def prepare(crystal: Crystal, loose_hydrogens: bool = True) -> Prepared:
    """Find the skeleton. With `loose_hydrogens`, those bonded to no heavy atom (H₂, a hydride) are part of it."""
    bonding = crystal.bonding
    bonds = (bonding.starts, bonding.atoms, bonding.vectors)
    kept = skeleton_atoms(crystal.numbers, bonding.starts, bonding.atoms, loose_hydrogens)
    similar = crystal.symmetry.similar
    skeleton = build_skeleton(crystal.cell, crystal.positions, crystal.numbers, bonds, similar, kept, CLASS_DEPTH)
    return Prepared(crystal, skeleton)


def compare_packings(first: Crystal, second: Crystal, tolerance: Tolerance = TWIN) -> Overlay:
    """Overlay two crystals, in any cells, atom orders and orientations. Swapping them changes no figure.

    Args:
        first: A crystal.
        second: Another. Hydrogens count only if both have them.
        tolerance: `TWIN` for two computed crystals, `KNOWN_FORM` if one is measured or from another method.
    """
    pair = _pair(prepare(first), prepare(second), tolerance)
    if pair.depth < 0:
        nowhere = np.empty((0, 3))
        nothing = np.empty(0, np.int64)
        return Overlay(0, 0, np.inf, False, np.inf, nowhere, nowhere, nothing, nothing)
    worst = worst_overlay(pair.first, pair.second, pair.depth, pair.tolerance, False)
    cluster = worst.cluster
    fit = worst.fit
    if worst.from_second:
        first_positions = fit.places
        second_positions = apply(fit.rigid, cluster.positions)
    else:
        first_positions = cluster.positions
        second_positions = apply(reverse(fit.rigid), fit.places)
    size = len(cluster.starts) - 1
    return Overlay(
        matched=fit.matched,
        size=size,
        rmsd=fit.rmsd,
        same=pair.may_match and fit.same,
        mismatch=fit.mismatch,
        first_positions=first_positions,
        second_positions=second_positions,
        numbers=(pair.second if worst.from_second else pair.first).numbers[cluster.atoms],
        molecules=np.repeat(np.arange(size), np.diff(cluster.starts)),
    )


def rmsd_if_same(first: Prepared, second: Prepared, tolerance: Tolerance) -> float | None:
    """The rmsd of `compare_packings` for crystals of one packing. For others None, which is found much sooner."""
    pair = _pair(first, second, tolerance)
    if not pair.may_match:
        return None
    rmsd = rmsd_within(pair.first, pair.second, pair.depth, pair.tolerance)
    return rmsd if rmsd < np.inf else None


class _Pair(NamedTuple):
    """What `worst_overlay` takes, and whether the compositions allow a match."""

    first: Skeleton
    second: Skeleton
    depth: int
    tolerance: Tolerance
    may_match: bool


def _pair(first: Prepared, second: Prepared, tolerance: Tolerance) -> _Pair:
    """Settle whether hydrogens count, and how finely atoms can be told apart."""
    first_hydrogens = first.crystal.composition.get(1, 0)
    second_hydrogens = second.crystal.composition.get(1, 0)
    same_formula = first.crystal.composition == second.crystal.composition
    depth = shared_depth(first.skeleton, second.skeleton)
    if same_formula and depth >= 0:
        return _Pair(first.skeleton, second.skeleton, depth, tolerance, may_match=True)
    first_skeleton = _heavy_skeleton(first)
    second_skeleton = _heavy_skeleton(second)
    depth = shared_depth(first_skeleton, second_skeleton)
    # A measured structure may lack some of its hydrogens; a computed one has all or none.
    lacks_hydrogens = not (first_hydrogens and second_hydrogens) or not (same_formula or tolerance.every_hydrogen)
    heavy_alone = tolerance._replace(hydrogen=np.inf)
    return _Pair(first_skeleton, second_skeleton, depth, heavy_alone, may_match=depth >= 0 and lacks_hydrogens)


def _heavy_skeleton(prepared: Prepared) -> Skeleton:
    if prepared.skeleton.numbers.min() > 1:
        return prepared.skeleton
    return prepare(prepared.crystal, loose_hydrogens=False).skeleton
