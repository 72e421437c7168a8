"""Faults that leave a structure loadable but would spoil a calculation on it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from mfnb.core import faults
from mfnb.core.arrays import Floats, Ints
from mfnb.core.contacts import bond_frames
from mfnb.core.neighbours import neighbour_list
from mfnb.core.threads import each_in_blocks
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import BOND_REACH, CONTACT_RADII, COVALENT_RADII, SYMBOLS, formula
from mfnb.crystals.landscape import Landscape
from mfnb.crystals.twins import find_twins

STRETCH = 0.05  # Å; a bond this far from its usual length in the landscape is distorted
_RADII = np.array([COVALENT_RADII, CONTACT_RADII])


class _Survey(NamedTuple):
    """A crystal's own faults, its kinds of molecule, and its bonds as `faults.bond_kinds` gives them."""

    faults: list[tuple[str, str]]
    species: frozenset[int]
    labels: Ints
    ends: Ints
    lengths: Floats


def find_problems(landscape: Landscape) -> pd.DataFrame:
    """One row per finding: id, problem, detail. Nothing is removed or merged.

    The problems are "missing hydrogens", "clash", "different molecule", "distorted molecule" and "duplicate".
    """
    rows = []
    if landscape.crystals:
        surveys = each_in_blocks(_survey, landscape.crystals, "Checking structures")
        usual, count = Counter(survey.species for survey in surveys).most_common(1)[0]
        is_one_compound = bool(usual) and count > len(surveys) / 2
        if is_one_compound:
            labels, lengths = _usual_bonds([survey for survey in surveys if survey.species == usual][:500])
        for name, crystal, survey in zip(landscape.ids.tolist(), landscape.crystals, surveys, strict=True):
            rows += [(name, *fault) for fault in survey.faults]
            if is_one_compound and survey.species != usual:
                rows.append((name, "different molecule", f"Its bonding differs from the rest: {_contents(crystal)}."))
            elif is_one_compound:
                rows += [(name, *fault) for fault in _distortion(crystal, survey, labels, lengths)]
        for twin in find_twins(landscape.crystals):
            detail = f"It overlays {landscape.ids[twin.other]} with an rmsd of {twin.rmsd:.3f} Å."
            rows.append((landscape.ids[twin.row], "duplicate", detail))
    return pd.DataFrame(rows, columns=["id", "problem", "detail"])


def _contents(crystal: Crystal) -> str:
    molecules = Counter(formula(crystal.numbers[atoms]) for atoms in crystal.molecules())
    return " + ".join(f"{count} {name}" for name, count in molecules.most_common(4)) or "an endless network"


def _survey(crystal: Crystal) -> _Survey:
    bonding = crystal.bonding
    species = frozenset(crystal.species().tolist() if bonding.is_molecular else ())
    bonds = faults.bond_kinds(*bonding[:3], crystal.atom_classes, crystal.symmetry.equivalent)
    return _Survey([*_missing_hydrogens(crystal), *_clashes(crystal)], species, *bonds)


def _usual_bonds(surveys: list[_Survey]) -> tuple[Ints, Floats]:
    """The rising labels of the bonds, and the median length of each."""
    labels, lengths = (np.concatenate([getattr(survey, part) for survey in surveys]) for part in ("labels", "lengths"))
    medians = pd.Series(lengths).groupby(labels).median()
    return medians.index.to_numpy(), medians.to_numpy()


def _distortion(crystal: Crystal, survey: _Survey, labels: Ints, lengths: Floats) -> Iterator[tuple[str, str]]:
    usual = lengths.take(labels.searchsorted(survey.labels), mode="clip")
    worst = (gaps := np.abs(survey.lengths - usual)).argmax()
    if gaps[worst] > STRETCH:
        bond = "–".join(
            SYMBOLS[number] for number in sorted(crystal.numbers[survey.ends[worst]], key=lambda z: (z == 1, z))
        )
        yield (
            "distorted molecule",
            f"A {bond} bond is {survey.lengths[worst]:.2f} Å long, and usually {usual[worst]:.2f} Å.",
        )


def _missing_hydrogens(crystal: Crystal) -> Iterator[tuple[str, str]]:
    bonding = crystal.bonding
    axes = bond_frames(bonding.starts, bonding.vectors)[0]
    if (bare := faults.bare_atoms(*bonding[:3], crystal.numbers, axes, bonding.is_molecular)).any():
        yield "missing hydrogens", f"These atoms lack a bond: {formula(crystal.numbers[bare])}."


def _clashes(crystal: Crystal) -> Iterator[tuple[str, str]]:
    """The worst of the bonds that are far too short and the contacts between molecules that are far too close."""
    centres, numbers, bonding = crystal.sites()[0], crystal.numbers, crystal.bonding
    neighbours = neighbour_list(crystal.cell, crystal.positions, centres, 2.3)
    owner = np.where((BOND_REACH[numbers] >= 0) & bonding.is_molecular, bonding.molecule, -1)
    i, j, distance = faults.worst_clash(neighbours, centres, crystal.positions, numbers, owner, _RADII)
    if i >= 0:
        yield "clash", f"{SYMBOLS[numbers[i]]} and {SYMBOLS[numbers[j]]} are only {distance:.2f} Å apart."
