"""A crystal as a space group and an asymmetric unit, in the setting that CRYSTAL assumes for `0 0 0`."""

import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.geometry import cell_to_cellpar

TOLERANCE = 1e-3  # Å; no atom moves further than about this to gain its symmetry
# Up to each space-group number, which of a, b, c, alpha, beta, gamma are free.
FREE_PARAMETERS = {2: [0, 1, 2, 3, 4, 5], 15: [0, 1, 2, 4], 74: [0, 1, 2], 194: [0, 2], 230: [0]}
# The primitive cell's reciprocal vectors, in terms of the conventional cell's.
RECIPROCAL_BASES = {
    "P": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "A": [[1, 0, 0], [0, 1, 1], [0, -1, 1]],
    "C": [[1, -1, 0], [1, 1, 0], [0, 0, 1]],
    "I": [[0, 1, 1], [1, 0, 1], [1, 1, 0]],
    "F": [[-1, 1, 1], [1, -1, 1], [1, 1, -1]],
    "R": [[1, 0, 1], [-1, 1, 1], [0, -1, 1]],
}


class AsymmetricUnit(NamedTuple):
    space_group: int
    centring: str
    cell: np.ndarray  # (3, 3) conventional cell, Å
    numbers: np.ndarray  # (sites,)
    fractions: np.ndarray  # (sites, 3)

    @property
    def parameters(self) -> np.ndarray:
        """The least set of lengths (Å) and angles (degrees) that fixes the cell."""
        free = next(free for last, free in FREE_PARAMETERS.items() if self.space_group <= last)
        return cell_to_cellpar(self.cell)[free]

    @property
    def reciprocal_lengths(self) -> np.ndarray:
        """(3,) of the primitive cell, in 1/Å. A centred cell gets the longest thrice, whichever way its axes run."""
        lengths = np.linalg.norm(RECIPROCAL_BASES[self.centring] @ np.linalg.inv(self.cell).T, axis=1)
        return lengths if self.centring == "P" else np.full(3, lengths.max())


def asymmetric_unit(atoms: Atoms) -> AsymmetricUnit:
    """Reduce a right-handed crystal by its symmetry. It stays in P1 if the operators do not give it back."""
    found = _spglib("get_symmetry_dataset", cell := (atoms.cell[:], atoms.get_scaled_positions(), atoms.numbers),
                    TOLERANCE)  # fmt: skip
    if found is not None:
        found = _spglib("get_symmetry_dataset", cell, TOLERANCE, hall_number=_hall_numbers()[found.number])
    if found is not None:
        sites = _sites(found.hall_number, found.std_lattice, found.std_positions, found.std_types)
        if sites:
            centring = found.international[0]
            return AsymmetricUnit(found.number, centring, found.std_lattice, found.std_types[sites],
                                  found.std_positions[sites])  # fmt: skip
    return AsymmetricUnit(1, "P", atoms.cell[:], atoms.numbers, atoms.get_scaled_positions())


def _sites(hall_number: int, cell: np.ndarray, fractions: np.ndarray, numbers: np.ndarray) -> list[int]:
    """One atom of each orbit under the tabulated operators; none if an operator leads to an empty place."""
    operators = _spglib("get_symmetry_from_database", hall_number)
    sites, covered = [], np.zeros(len(numbers), dtype=bool)
    for site in range(len(numbers)):
        if not covered[site]:
            shifts = (operators["rotations"] @ fractions[site] + operators["translations"])[:, None] - fractions
            hits = (np.linalg.norm((shifts - np.round(shifts)) @ cell, axis=2) < 1e-6) & (numbers == numbers[site])
            if not hits.any(axis=1).all():
                return []
            covered |= hits.any(axis=0)
            sites.append(site)
    return sites


@cache
def _hall_numbers() -> dict[int, int]:
    """Each group's first setting (unique axis b, hexagonal axes), but the second origin where there are two."""
    chosen: dict[int, int] = {}
    for hall_number in range(1, 531):
        group = _spglib("get_spacegroup_type", hall_number)
        if group.number not in chosen or group.choice == "2":
            chosen[group.number] = hall_number
    return chosen


def _spglib(function: str, *arguments: Any, **options: Any) -> Any:
    """None on failure, under both of spglib's ways of reporting one."""
    import spglib

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        try:
            return getattr(spglib, function)(*arguments, **options)
        except spglib.SpglibError:
            return None
