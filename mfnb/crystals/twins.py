"""Find the crystals that are one packing: screen by a small key, then overlay. See docs/packings.md."""

import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.packing_keys import SHELLS, class_distances
from mfnb.core.progress import track
from mfnb.core.threads import each_in_blocks
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.matching import TWIN, Prepared, prepare, rmsd_if_same

KEY_VERSION = 1  # raise it whenever `packing_key` changes, so that stored keys are made again
KEY_REACH = 0.45  # Å; the keys of twins differ by less than this in every entry
_CLASSES = 4  # of atoms, in a key
_LABEL_BITS = 24  # a float32 holds whole numbers of this size exactly
_SPAN = 3  # entries of a key that are averaged into one axis of the search tree
_REMEMBERED = 4096  # crystals that are kept ready for another overlay


class Twin(NamedTuple):
    """The crystal in `row` is the same packing as that in `other`, which stands for it; `rmsd` is in Å."""

    row: int
    other: int
    rmsd: float


def packing_key(crystal: Crystal) -> Floats:
    """(49,) float32: a label of the composition, then distances in Å between like atoms of neighbouring molecules.

    It does not depend on the cell, the atom order or the orientation.
    """
    key = np.empty(1 + _CLASSES * SHELLS, np.float32)
    key[0] = zlib.crc32(repr(crystal.composition).encode()) % 2**_LABEL_BITS
    key[1:] = class_distances(prepare(crystal).skeleton, _CLASSES).ravel()
    return key


def packing_keys(crystals: Sequence[Crystal]) -> list[Floats]:
    """The `packing_key` of each of the `crystals`, on all cores and with progress."""
    return each_in_blocks(packing_key, crystals, "Describing packings")


def find_twins(
    crystals: Sequence[Crystal], keys: Sequence[Floats] | Floats | None = None, new: Ints | None = None
) -> list[Twin]:
    """Each crystal that repeats another, by rising row.

    A crystal joins the first standing crystal that it matches, and otherwise stands itself. No `other` is therefore
    the `row` of a twin, and no chain of small steps joins two polymorphs.

    Args:
        crystals: With `keys`, only the few that may have a twin are indexed, so they can be loaded lazily.
        keys: The `packing_key` of each, as a sequence or a (crystals, 49) array. By default they are computed.
        new: The rows to place; by default all. Every other row stands, whether earlier or later, so leave out the
            crystals that are already known to be twins.
    """
    table = np.asarray(packing_keys(crystals) if keys is None else keys)
    rows = np.arange(len(table)) if new is None else np.unique(np.asarray(new, np.int64))
    if not len(rows):
        return []
    is_open = np.zeros(len(table), bool)  # new, and neither standing nor joined yet
    is_open[rows] = True

    @lru_cache(_REMEMBERED)
    def prepared(row: int) -> Prepared:
        return prepare(crystals[row])

    twins = []
    for other, near in _neighbourhoods(table, is_open):
        for row in near:
            rmsd = rmsd_if_same(prepared(other), prepared(row), TWIN)
            if rmsd is not None:
                twins.append(Twin(row=row, other=other, rmsd=rmsd))
                is_open[row] = False
    return sorted(twins)


def _neighbourhoods(keys: Floats, is_open: Bools) -> Iterator[tuple[int, list[int]]]:
    """Each standing row in turn, with the open rows whose keys are near its own.

    When a row's turn comes it stands, unless the caller has closed it in `is_open`; so copies are never looked up.
    """
    from scipy.spatial import KDTree

    rows = np.flatnonzero(is_open)
    new_keys = keys[rows]
    is_near = (keys >= new_keys.min(axis=0) - KEY_REACH) & (keys <= new_keys.max(axis=0) + KEY_REACH)
    standing = np.flatnonzero(is_near.all(axis=1) & ~is_open)
    turns = np.concatenate([standing, rows])
    axes = _tree_axes(keys[turns])
    tree = KDTree(axes[len(standing) :])
    for turn in track(range(len(turns)), "Comparing packings", len(turns)):
        row = int(turns[turn])
        if turn >= len(standing) and not is_open[row]:
            continue
        is_open[row] = False
        near = rows[tree.query_ball_point(axes[turn], KEY_REACH, p=np.inf)]
        near = near[is_open[near]]
        if len(near):
            yield row, near[np.abs(keys[near] - keys[row]).max(axis=1) <= KEY_REACH].tolist()


def _tree_axes(keys: Floats) -> Floats:
    """Fewer numbers that differ by no more than the keys do, so that a search among them misses no pair."""
    means = keys[:, 1:].reshape(len(keys), -1, _SPAN).mean(axis=2)
    return np.column_stack([keys[:, 0], means])
