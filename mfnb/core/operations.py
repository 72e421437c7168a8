"""Find the symmetry operations of a periodic structure, and the atoms that they make equivalent."""

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.neighbours import inverse

EXACT = 2e-5  # Å; an operation that holds this well may stand in for a calculation
CLEARLY = 1e-3  # Å; one that holds this well counts towards the space group
NEARLY = 0.04  # Å; no operation that misses by more could count towards the space group


@inlined
def _product(metric: Floats, a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += a[i] * metric[i, j] * b[j]
    return total


@compiled
def _lattice_rotations(metric: Floats) -> tuple[Floats, Floats]:
    """Integer matrices (n, 3, 3) that nearly keep a reduced lattice's metric, and by how much each misses (Å)."""
    steps = np.empty((27, 3))
    for s in range(27):
        steps[s, 0], steps[s, 1], steps[s, 2] = s // 9 - 1, s // 3 % 3 - 1, s % 3 - 1
    miss = np.empty((27, 3))
    for s in range(27):
        for k in range(3):
            miss[s, k] = abs(np.sqrt(_product(metric, steps[s], steps[s])) - np.sqrt(metric[k, k]))
    rotations, misses, found = np.empty((96, 3, 3)), np.empty(96), 0
    for a in range(27):
        for b in range(27 if miss[a, 0] < NEARLY else 0):
            for c in range(27 if miss[b, 1] < NEARLY else 0):
                worst = max(miss[a, 0], miss[b, 1], miss[c, 2])
                if worst >= NEARLY:
                    continue
                for s, t, i, j in ((a, b, 0, 1), (a, c, 0, 2), (b, c, 1, 2)):
                    shear = abs(_product(metric, steps[s], steps[t]) - metric[i, j])
                    worst = max(worst, shear / np.sqrt(max(metric[i, i], metric[j, j])))
                if worst < NEARLY and found < len(misses):
                    for k in range(3):
                        rotations[found, k, 0], rotations[found, k, 1] = steps[a, k], steps[b, k]
                        rotations[found, k, 2] = steps[c, k]
                    misses[found] = worst
                    found += 1
    return rotations[:found], misses[:found]


@compiled
def _rarest(kinds: Ints) -> Ints:
    """The atoms of the rarest kind among the first few hundred atoms'."""
    rarest, fewest = 0, len(kinds) + 1
    for i in range(min(len(kinds), 256)):
        count = 0
        for kind in kinds:
            count += kind == kinds[i]
        if count < fewest:
            rarest, fewest = i, count
    atoms, found = np.empty(fewest, np.int64), 0
    for i in range(len(kinds)):
        if kinds[i] == kinds[rarest]:
            atoms[found], found = i, found + 1
    return atoms


@compiled
def find_operations(basis: Floats, positions: Floats, kinds: Ints) -> tuple[Floats, Floats, Ints, bool]:
    """The operations x -> R x + t, in fractions of the reduced `basis`, that map atoms onto atoms of their kind.

    Returns R (n, 3, 3) and t (n, 3) of the operations that clearly hold, each atom's lowest-numbered equivalent
    (atoms,) by those that are exact, and whether some other operation nearly holds.
    """
    count, anchors = len(positions), _rarest(kinds)
    reciprocal = inverse(basis)
    metric = np.zeros((3, 3))
    fractions = np.zeros((count, 3))
    for i in range(3):
        for j in range(3):
            for k in range(3):
                metric[i, j] += basis[i, k] * basis[j, k]
            for n in range(count):
                fractions[n, i] += positions[n, j] * reciprocal[j, i]

    # Chain the atoms by slab along the longest axis, so that a look-up visits few of them.
    axis = 0
    for k in range(3):
        axis = k if metric[k, k] > metric[axis, axis] else axis
    margin = NEARLY * np.sqrt(reciprocal[0, axis] ** 2 + reciprocal[1, axis] ** 2 + reciprocal[2, axis] ** 2)
    slabs = max(1, min(count, int(0.5 / margin)))
    head, following = np.full(slabs, -1, np.int64), np.empty(count, np.int64)
    for n in range(count):
        slab = int(np.floor(fractions[n, axis] * slabs)) % slabs
        following[n], head[slab] = head[slab], n

    candidates, lattice_misses = _lattice_rotations(metric)
    capacity = len(candidates) * len(anchors)
    rotations, translations, found = np.empty((capacity, 3, 3)), np.empty((capacity, 3)), 0
    equivalent, image = np.arange(count), np.empty(count, np.int64)
    moved, gap, doubtful = np.empty(3), np.empty(3), False
    origin = fractions[anchors[0]]
    for r in range(len(candidates)):
        rotation = candidates[r]
        for anchor in anchors:
            shift = translations[found]
            for k in range(3):
                shift[k] = fractions[anchor, k]
                for j in range(3):
                    shift[k] -= rotation[k, j] * origin[j]
            worst = lattice_misses[r] ** 2
            for n in range(count - 1, -1, -1):
                for k in range(3):
                    moved[k] = shift[k]
                    for j in range(3):
                        moved[k] += rotation[k, j] * fractions[n, j]
                best = np.inf
                low, high = np.floor((moved[axis] - margin) * slabs), np.floor((moved[axis] + margin) * slabs)
                for slab in range(int(low), int(high) + 1):
                    other = head[slab % slabs]
                    while other >= 0:
                        if kinds[other] == kinds[n]:
                            for k in range(3):
                                gap[k] = moved[k] - fractions[other, k]
                                gap[k] -= np.rint(gap[k])
                            square = _product(metric, gap, gap)
                            if square < best:
                                best, image[n] = square, other
                        other = following[other]
                worst = max(worst, best)
                if worst > NEARLY**2:
                    break
            if worst < CLEARLY**2:
                for n in range(count if worst < EXACT**2 else 0):
                    equivalent[n] = min(equivalent[n], image[n])
                for k in range(9):
                    rotations[found, k // 3, k % 3] = rotation[k // 3, k % 3]
                found += 1
            else:
                doubtful |= worst <= NEARLY**2
    return rotations[:found].copy(), translations[:found].copy(), equivalent, doubtful
