"""A crystal as packings are compared: its heavy atoms by molecule, with each hydrogen as a vector on its atom."""

from typing import NamedTuple

import numpy as np

from mfnb.core import graphs
from mfnb.core.arrays import Bools, Floats, Ints
from mfnb.core.jit import compiled
from mfnb.core.neighbours import reduced_cell


class Skeleton(NamedTuple):
    """Heavy atoms, sorted by molecule. In a framework each atom stands for a molecule. Lengths are in Å."""

    basis: Floats  # (3, 3) the reduced cell
    positions: Floats  # (atoms, 3) with whole molecules
    numbers: Ints  # (atoms,)
    colours: Ints  # (depths, atoms) as `graphs.colours` gives them, from the bonds between these atoms alone
    copies: Ints  # (atoms,) how many atoms each stands for by symmetry; 0 if another stands for it
    starts: Ints  # (molecules + 1,) molecule m has the atoms starts[m]:starts[m + 1]
    hydrogen_starts: Ints  # (atoms + 1,) likewise for the hydrogens of each atom
    hydrogens: Floats  # (hydrogens, 3) from the atom to its hydrogen
    is_framework: bool


@compiled
def _subgraph(starts: Ints, atoms: Ints, vectors: Floats, rows: Ints, names: Ints) -> tuple[Ints, Ints, Floats]:
    """The bonds from the atoms `rows` to the atoms whose new name in `names` is not -1."""
    kept_starts = np.zeros(len(rows) + 1, np.int64)
    kept_atoms = np.empty(len(atoms), np.int64)
    kept_vectors = np.empty((len(atoms), 3))
    found = 0
    for place in range(len(rows)):
        for bond in range(starts[rows[place]], starts[rows[place] + 1]):
            if names[atoms[bond]] >= 0:
                kept_atoms[found] = names[atoms[bond]]
                for k in range(3):
                    kept_vectors[found, k] = vectors[bond, k]
                found += 1
        kept_starts[place + 1] = found
    return kept_starts, kept_atoms[:found], kept_vectors[:found]


@compiled
def grouped(groups: Ints) -> tuple[Ints, Ints]:
    """The stable order that sorts items by their group 0, 1, ..., and where each group starts in it."""
    count = 0
    for group in groups:
        count = max(count, group + 1)
    starts = np.zeros(count + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(count):
        starts[group + 1] += starts[group]
    filled = starts.copy()
    order = np.empty(len(groups), np.int64)
    for item in range(len(groups)):
        order[filled[groups[item]]] = item
        filled[groups[item]] += 1
    return order, starts


@compiled
def skeleton_atoms(numbers: Ints, starts: Ints, atoms: Ints, loose_hydrogens: bool) -> Bools:
    """(atoms,) the heavy atoms and, if asked for or if there are no others, the hydrogens that are bonded to none."""
    kept = numbers > 1
    if loose_hydrogens or not kept.any():
        for atom in range(len(numbers)):
            is_loose = True
            for bond in range(starts[atom], starts[atom + 1]):
                is_loose &= numbers[atoms[bond]] == 1
            kept[atom] |= is_loose
    return kept


@compiled
def build_skeleton(
    cell: Floats,
    positions: Floats,
    numbers: Ints,
    bonds: tuple[Ints, Ints, Floats],
    equivalent: Ints,
    kept: Bools,
    depth: int,
) -> Skeleton:
    """The skeleton of the atoms `kept`. The others, where bonded to one of them, are its hydrogens.

    `bonds` is as `graphs.bond_graph` gives it, `equivalent` (atoms,) is each atom's first equivalent by symmetry, and
    colours look `depth` bonds out.
    """
    rows: Ints = np.empty(len(kept), np.int64)
    names = np.full(len(kept), -1, np.int64)
    hydrogen_names = np.full(len(kept), -1, np.int64)
    copies = np.zeros(len(kept), np.int64)
    count = 0
    for atom in range(len(kept)):
        copies[equivalent[atom]] += 1
        if kept[atom]:
            rows[count] = atom
            names[atom] = count
            count += 1
        else:
            hydrogen_names[atom] = atom
    rows = rows[:count]
    starts, atoms, vectors = bonds
    own_starts, own_atoms, own_vectors = _subgraph(starts, atoms, vectors, rows, names)
    molecule, whole, is_framework = graphs.whole_parts(positions[rows], own_starts, own_atoms, own_vectors)
    order, molecule_starts = grouped(np.arange(count) if is_framework else molecule)
    colours = graphs.colours(numbers[rows], own_starts, own_atoms, depth)
    sorted_colours = np.empty_like(colours)
    for level in range(depth + 1):
        for atom in range(count):
            sorted_colours[level, atom] = colours[level, order[atom]]
    rows = rows[order]
    hydrogen_starts, _, hydrogens = _subgraph(starts, atoms, vectors, rows, hydrogen_names)
    return Skeleton(
        basis=reduced_cell(cell),
        positions=whole[order],
        numbers=numbers[rows],
        colours=sorted_colours,
        copies=copies[rows],
        starts=molecule_starts,
        hydrogen_starts=hydrogen_starts,
        hydrogens=hydrogens,
        is_framework=is_framework,
    )


@compiled
def shared_depth(first: Skeleton, second: Skeleton) -> int:
    """The deepest colours that both hold in the same proportions: 0 for the elements alone, -1 if even they differ."""
    for depth in range(len(first.colours) - 1, -1, -1):
        difference = np.uint64(0)
        for colour in first.colours[depth]:
            difference += colour * np.uint64(len(second.numbers))
        for colour in second.colours[depth]:
            difference -= colour * np.uint64(len(first.numbers))
        if difference == 0:
            return depth
    return -1
