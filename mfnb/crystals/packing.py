"""Compare packings: a distance fingerprint that ignores the choice of cell, and the duplicates that it shows."""

import numpy as np
import pandas as pd

from mfnb.core.arrays import Floats
from mfnb.core.neighbours import neighbour_list, padded_squares
from mfnb.core.threads import each_in_blocks
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.landscape import Landscape

NEIGHBOURS = 200
DUPLICATE_TOLERANCE = 0.025  # Å
_MOST_CLASSES = 6


def packing_fingerprint(crystal: Crystal, by_element: bool = False) -> Floats:
    """(groups, NEIGHBOURS) sorted distances in Å to the nearest atoms, averaged over each group of atoms.

    The groups are up to six classes of equivalent atoms or, with `by_element`, the elements.
    """
    centres, sizes = crystal.sites()
    labels = (crystal.numbers if by_element else crystal.atom_classes)[centres]
    groups = np.array(sorted(set(labels.tolist()))[: None if by_element else _MOST_CLASSES], labels.dtype)
    used = labels <= groups[-1]
    cutoff = 1.15 * (NEIGHBOURS * volume(crystal.cell) / len(crystal) / 4.19) ** (1 / 3)
    while True:
        starts, _, vectors = neighbour_list(crystal.cell, crystal.positions, centres[used], cutoff)
        if (starts[1:] - starts[:-1]).min() >= NEIGHBOURS:
            break
        cutoff *= 1.2
    nearest = np.sqrt(np.sort(padded_squares(starts, vectors))[:, :NEIGHBOURS])
    shares = (labels[used] == groups[:, None]) * sizes[used]
    return np.asarray(shares / shares.sum(axis=1, keepdims=True) @ nearest)


def packing_distance(first: Floats, second: Floats) -> float:
    """The largest difference in Å between two fingerprints."""
    return float(np.abs(first - second).max()) if first.shape == second.shape else np.inf


def find_duplicates(landscape: Landscape, tolerance: float = DUPLICATE_TOLERANCE) -> pd.DataFrame:
    """Crystals that repeat an earlier one: id, same_as, and the largest difference in their distances (Å)."""
    from scipy.spatial import KDTree

    landscape.require_structures()
    prints = each_in_blocks(
        lambda c: packing_fingerprint(c).astype(np.float32), landscape.crystals, "Comparing packings"
    )
    # Means over stretches of a fingerprint differ by no more than it does, so the tree misses no pair.
    coarse = np.array([own.reshape(len(own), 10, -1).sum(axis=(0, 2)) * (10 / own.size) for own in prints])
    tree, is_repeat, found = KDTree(coarse), np.zeros(len(prints), bool), []
    for row in np.flatnonzero(tree.query_ball_point(coarse, tolerance, p=np.inf, return_length=True) > 1):
        for other in [] if is_repeat[row] else tree.query_ball_point(coarse[row], tolerance, p=np.inf):
            if (
                other > row
                and not is_repeat[other]
                and (gap := packing_distance(prints[row], prints[other])) <= tolerance
            ):
                is_repeat[other] = True
                found.append((landscape.ids[other], landscape.ids[row], gap))
    return pd.DataFrame(found, columns=["id", "same_as", "difference"])
