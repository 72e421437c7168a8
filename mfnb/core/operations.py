"""Find the symmetry operations of a periodic structure, and the atoms that they make equivalent."""

from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Floats, Ints
from mfnb.core.jit import compiled, inlined
from mfnb.core.neighbours import heights, inverse
from mfnb.core.superposition import product

EXACT = 2e-5  # Å; an operation that holds this well may stand in for a calculation
CLEARLY = 1e-3  # Å; one that holds this well counts towards the space group
NEARLY = 0.04  # Å; no operation that misses by more could count towards the space group
_MOST_ROTATIONS = 96  # a cube has 48; more can nearly hold in a very thin cell
_AXES = (14, 16, 22)  # which of the 27 short lattice vectors are the three axes


class Operations(NamedTuple):
    """The operations x -> R x + t that clearly hold, in fractions of a reduced basis.

    The last three arrays are (atoms,), and give each atom's lowest-numbered equivalent.
    """

    rotations: Floats  # (n, 3, 3) each R once
    translations: Floats  # (n, 3) one t for each
    centrings: Floats  # (m, 3) pure translations, whose sums give all the others
    doubtful: bool  # whether some other operation nearly holds
    equivalent: Ints  # by the operations that are exact
    similar: Ints  # by all of them
    translated: Ints  # by the pure translations


class _Slabs(NamedTuple):
    """The atoms, chained by slab along the cell's longest axis so that a look-up visits few of them."""

    fractions: Floats  # (atoms, 3)
    kinds: Ints
    metric: Floats
    axis: int
    margin: float  # NEARLY as a fraction of that axis
    head: Ints  # (slabs,) the first atom of each, or -1
    following: Ints  # (atoms,) the next in its slab, or -1


@inlined
def _product(metric: Floats, a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += a[i] * metric[i, j] * b[j]
    return total


@compiled
def _lattice_rotations(metric: Floats) -> tuple[Floats, Floats]:
    """Integer matrices (n, 3, 3) that nearly keep a reduced lattice's metric, and by how much each misses (Å).

    The identity comes first.
    """
    steps = np.empty((27, 3))  # the lattice vectors with components -1, 0 and 1
    miss = np.empty((27, 3))  # how much each differs in length from each axis
    for s in range(27):
        for k in range(3):
            steps[s, k] = s // 3**k % 3 - 1
        for k in range(3):
            miss[s, k] = abs(np.sqrt(_product(metric, steps[s], steps[s])) - np.sqrt(metric[k, k]))
    rotations = np.zeros((_MOST_ROTATIONS, 3, 3))
    misses = np.zeros(_MOST_ROTATIONS)
    for k in range(3):
        rotations[0, k, k] = 1
    found = 1
    for a in range(27):
        for b in range(27 if miss[a, 0] < NEARLY else 0):
            for c in range(27 if miss[b, 1] < NEARLY else 0):
                worst = max(miss[a, 0], miss[b, 1], miss[c, 2])
                if worst >= NEARLY or (a, b, c) == _AXES:
                    continue
                for s, t, i, j in ((a, b, 0, 1), (a, c, 0, 2), (b, c, 1, 2)):
                    shear = abs(_product(metric, steps[s], steps[t]) - metric[i, j])
                    worst = max(worst, shear / np.sqrt(max(metric[i, i], metric[j, j])))
                if worst < NEARLY and found < _MOST_ROTATIONS:
                    for k in range(3):
                        rotations[found, k, 0] = steps[a, k]
                        rotations[found, k, 1] = steps[b, k]
                        rotations[found, k, 2] = steps[c, k]
                    misses[found] = worst
                    found += 1
    return rotations[:found], misses[:found]


@compiled
def _rarest(kinds: Ints) -> Ints:
    """The atoms of the rarest kind among the first few hundred atoms'."""
    rarest = 0
    fewest = len(kinds) + 1
    for i in range(min(len(kinds), 256)):
        count = 0
        for kind in kinds:
            count += kind == kinds[i]
        if count < fewest:
            rarest = i
            fewest = count
    atoms = np.empty(fewest, np.int64)
    found = 0
    for i in range(len(kinds)):
        if kinds[i] == kinds[rarest]:
            atoms[found] = i
            found += 1
    return atoms


@compiled
def _slabs(basis: Floats, positions: Floats, kinds: Ints) -> _Slabs:
    fractions = product(positions, inverse(basis))
    metric = np.zeros((3, 3))
    axis = 0
    for i in range(3):
        for j in range(3):
            for k in range(3):
                metric[i, j] += basis[i, k] * basis[j, k]
        if metric[i, i] > metric[axis, axis]:
            axis = i
    margin = NEARLY / heights(basis)[axis]
    head = np.full(max(1, min(len(positions), int(0.5 / margin))), -1, np.int64)
    following = np.empty(len(positions), np.int64)
    for atom in range(len(positions)):
        slab = int(np.floor(fractions[atom, axis] * len(head))) % len(head)
        following[atom] = head[slab]
        head[slab] = atom
    return _Slabs(fractions, kinds, metric, axis, margin, head, following)


@inlined
def _miss(
    slabs: _Slabs, rotation: Floats, shift: Floats, limit: float, queue: Ints, image: Ints, work: Floats
) -> float:
    """How far (Å) the operation leaves any atom from one of its kind, which is written to `image`.

    It stops at the first atom beyond `limit`, and moves it to the front of `queue`: a flaw that spoils one operation
    spoils most. `work` (2, 3) is scratch space.
    """
    fractions = slabs.fractions
    count = len(slabs.head)
    moved = work[0]
    gap = work[1]
    worst = 0.0
    for place in range(len(queue)):
        atom = queue[place]
        for k in range(3):
            moved[k] = shift[k]
            for j in range(3):
                moved[k] += rotation[k, j] * fractions[atom, j]
        best = np.inf
        low = int(np.floor((moved[slabs.axis] - slabs.margin) * count))
        high = int(np.floor((moved[slabs.axis] + slabs.margin) * count))
        for slab in range(low, high + 1):
            other = slabs.head[slab % count]
            while other >= 0:
                if slabs.kinds[other] == slabs.kinds[atom]:
                    for k in range(3):
                        gap[k] = moved[k] - fractions[other, k]
                        gap[k] -= np.rint(gap[k])
                    square = _product(slabs.metric, gap, gap)
                    if square < best:
                        best = square
                        image[atom] = other
                other = slabs.following[other]
        worst = max(worst, best)
        if worst > limit * limit:
            for earlier in range(place, 0, -1):
                queue[earlier] = queue[earlier - 1]
            queue[0] = atom
            break
    return float(np.sqrt(worst))


@compiled
def _unite(first: Ints, image: Ints) -> None:
    """Join the set of each atom with that of its `image`. `first` names each atom's set by its lowest member."""
    for atom in range(len(first)):
        own = atom
        while first[own] != own:
            first[own] = first[first[own]]
            own = first[own]
        other = image[atom]
        while first[other] != other:
            first[other] = first[first[other]]
            other = first[other]
        first[max(own, other)] = min(own, other)
    for atom in range(len(first)):
        first[atom] = first[first[atom]]


@compiled
def find_operations(basis: Floats, positions: Floats, kinds: Ints) -> Operations:
    """The operations, in fractions of the reduced `basis`, that map atoms onto atoms of their kind.

    Sums of operations that are known are not tested, so a supercell costs little more for each atom than its cell.
    """
    slabs = _slabs(basis, positions, kinds)
    anchors = _rarest(kinds)
    origin = slabs.fractions[anchors[0]]
    candidates, lattice_misses = _lattice_rotations(slabs.metric)
    rotations = np.empty(len(candidates), np.int64)
    translations = np.zeros((len(candidates), 3))
    centrings = np.empty((len(anchors), 3))
    rotations[0] = 0
    found = 1
    centred = 0
    doubtful = False
    equivalent = np.arange(len(kinds))
    similar = np.arange(len(kinds))
    translated = np.arange(len(kinds))
    queue = np.arange(len(kinds) - 1, -1, -1)
    image = np.empty(len(kinds), np.int64)
    work = np.empty((2, 3))
    for candidate in range(len(candidates)):
        rotation = candidates[candidate]
        is_translation = candidate == 0
        for anchor in anchors:
            if translated[anchor] != anchor or (is_translation and anchor == anchors[0]):
                continue
            shift = centrings[centred] if is_translation else translations[found]
            for k in range(3):
                shift[k] = slabs.fractions[anchor, k]
                for j in range(3):
                    shift[k] -= rotation[k, j] * origin[j]
            limit = CLEARLY if doubtful else NEARLY
            miss = max(lattice_misses[candidate], _miss(slabs, rotation, shift, limit, queue, image, work))
            if miss >= CLEARLY:
                doubtful |= miss <= NEARLY
                continue
            _unite(similar, image)
            if miss < EXACT:
                _unite(equivalent, image)
            if is_translation:
                _unite(translated, image)
                centred += 1
            else:
                rotations[found] = candidate
                found += 1
                break
    return Operations(
        rotations=candidates[rotations[:found]],
        translations=translations[:found].copy(),
        centrings=centrings[:centred].copy(),
        doubtful=doubtful,
        equivalent=equivalent,
        similar=similar,
        translated=translated,
    )
