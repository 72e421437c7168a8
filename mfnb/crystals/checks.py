"""Faults that leave a structure loadable but would spoil a calculation on it."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mfnb.core.contacts import bond_frames
from mfnb.core.neighbours import neighbour_list
from mfnb.core.threads import thread_map
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import BOND_REACH, CONTACT_RADII, COVALENT_RADII, SYMBOLS, formula
from mfnb.crystals.landscape import Landscape
from mfnb.crystals.packing import find_duplicates

STRETCH = 0.05  # Å; a bond this far from its usual length in the landscape is distorted
_CLASH, _HYDROGEN_CLASH = 0.68, 0.5  # of the contact distance

Bonds = dict[tuple[int, int], tuple[float, float, str]]  # by the classes of both atoms: shortest, longest, name


def find_problems(landscape: Landscape) -> pd.DataFrame:
    """One row per finding: id, problem, detail. Nothing is removed or merged.

    The problems are "missing hydrogens", "clash", "different molecule", "distorted molecule" and "duplicate".
    """
    rows = []
    if landscape.crystals:
        surveys = thread_map(_survey, landscape.crystals, "Checking structures")
        usual, count = Counter(species for _, species, _ in surveys).most_common(1)[0]
        is_one_compound = bool(usual) and count > len(surveys) / 2
        typical = [bonds for _, species, bonds in surveys if species == usual][:500]
        lengths = {key: np.median([bonds[key][:2] for bonds in typical]) for key in typical[0]} if usual else {}
        for name, crystal, (faults, species, bonds) in zip(landscape.ids, landscape.crystals, surveys, strict=True):
            rows += [(name, *fault) for fault in faults]
            if is_one_compound and species != usual:
                rows.append((name, "different molecule", f"Its bonding differs from the rest: {_contents(crystal)}."))
            elif is_one_compound and bonds:
                gap, length, key = max((abs(x - lengths[key]), x, key) for key in bonds for x in bonds[key][:2])
                if gap > STRETCH:
                    detail = f"A {bonds[key][2]} bond is {length:.2f} Å long, and usually {lengths[key]:.2f} Å."
                    rows.append((name, "distorted molecule", detail))
        for name, other, gap in find_duplicates(landscape).itertuples(index=False):
            rows.append((name, "duplicate", f"Its distances are those of {other} to within {gap:.3f} Å."))
    return pd.DataFrame(rows, columns=["id", "problem", "detail"])


def _contents(crystal: Crystal) -> str:
    molecules = Counter(formula(crystal.numbers[atoms]) for atoms in crystal.molecules())
    return " + ".join(f"{count} {name}" for name, count in molecules.most_common(4)) or "an endless network"


def _survey(crystal: Crystal) -> tuple[list[tuple[str, str]], frozenset[int], Bonds]:
    """The crystal's own faults, its kinds of molecule, and its bond lengths."""
    bonding, numbers = crystal.bonding, crystal.numbers
    lengths = np.linalg.norm(bonding.vectors, axis=1)
    faults = [*_missing_hydrogens(crystal, lengths), *_clashes(crystal)]
    if not bonding.is_molecular:
        return faults, frozenset(), {}
    source, classes, bonds = np.repeat(np.arange(len(crystal)), np.diff(bonding.starts)), crystal.atom_classes, Bonds()
    own = (crystal.symmetry.equivalent[source] == source) & (classes[source] <= classes[bonding.atoms])
    for i, j, length in zip(source[own], bonding.atoms[own], lengths[own].tolist(), strict=True):
        key = int(classes[i]), int(classes[j])
        shortest, longest, name = bonds.get(key) or (length, length, f"{SYMBOLS[numbers[i]]}–{SYMBOLS[numbers[j]]}")
        bonds[key] = min(shortest, length), max(longest, length), name
    return faults, frozenset(crystal.species().tolist()), bonds


def _missing_hydrogens(crystal: Crystal, lengths: np.ndarray) -> Iterator[tuple[str, str]]:
    """Carbon whose bonds all lean one way, and oxygen that is alone or hangs by a long bond from carbon."""
    bonding, numbers = crystal.bonding, crystal.numbers
    degree, lean = np.diff(bonding.starts), np.linalg.norm(bond_frames(bonding.starts, bonding.vectors)[0], axis=1)
    first_length = np.append(lengths, 0)[bonding.starts[:-1]]
    first_partner = np.append(numbers[bonding.atoms], 0)[bonding.starts[:-1]]
    carbon = (numbers == 6) & (degree < 4) & (lean > 0.8) & ~((degree == 1) & (first_length < 1.25))
    hanging = (degree == 1) & (first_partner == 6) & (first_length > 1.38)
    oxygen = (numbers == 8) & (hanging | ((degree == 0) & bonding.is_molecular))
    if (bare := carbon | oxygen).any():
        yield "missing hydrogens", f"These atoms lack a bond: {formula(numbers[bare])}."


def _clashes(crystal: Crystal) -> Iterator[tuple[str, str]]:
    """The worst of the bonds that are far too short and the contacts between molecules that are far too close."""
    centres, numbers, molecule = crystal.sites()[0], crystal.numbers, crystal.bonding.molecule
    starts, atoms, vectors = neighbour_list(crystal.cell, crystal.positions, centres, 2.3)
    source, distances = np.repeat(centres, np.diff(starts)), np.linalg.norm(vectors, axis=1)
    own, other = numbers[source], numbers[atoms]
    elsewhere = np.abs(crystal.positions[atoms] - crystal.positions[source] - vectors).sum(axis=1) > 0.1
    apart = ((molecule[source] != molecule[atoms]) | elsewhere) & crystal.bonding.is_molecular
    share = np.where((own == 1) != (other == 1), _HYDROGEN_CLASH, _CLASH) * (CONTACT_RADII[own] + CONTACT_RADII[other])
    ionic = (BOND_REACH[own] < 0) | (BOND_REACH[other] < 0)
    closeness = distances / np.where(apart & ~ionic, share, 0.68 * (COVALENT_RADII[own] + COVALENT_RADII[other]))
    if closeness.min(initial=1) < 1:
        worst = closeness.argmin()
        yield "clash", f"{SYMBOLS[own[worst]]} and {SYMBOLS[other[worst]]} are only {distances[worst]:.2f} Å apart."
