"""A distance fingerprint that ignores the choice of cell."""

import numpy as np

from mfnb.core.arrays import Floats
from mfnb.core.neighbours import neighbour_list, padded_squares
from mfnb.crystals.cells import volume
from mfnb.crystals.crystal import Crystal

NEIGHBOURS = 200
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
