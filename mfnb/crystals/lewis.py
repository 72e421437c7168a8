"""The net charges at which a molecule's bond graph has a closed-shell Lewis structure, and how strained each is."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mfnb.core.arrays import Ints
from mfnb.crystals.elements import SYMBOLS


class State(NamedTuple):
    """One way for an atom to be bonded."""

    charge: int  # formal
    valence: int  # the sum of its bond orders
    strain: int  # 0 for a neutral atom, 1 for an everyday ion such as ammonium, more for rarer ones


def _neutral(*valences: int) -> list[State]:
    return [State(charge=0, valence=valence, strain=0) for valence in valences]


_PNICTOGEN = [*_neutral(3, 5), State(1, 4, 1), State(-1, 6, 1), State(-1, 2, 3)]
_CHALCOGEN = [*_neutral(2, 4, 6), State(-1, 1, 1), State(1, 3, 2), State(-2, 0, 2)]
_HALOGEN = [*_neutral(1, 3, 5, 7), State(-1, 0, 0), State(-1, 2, 1), State(1, 2, 1)]
_STATES = {
    "H": _neutral(1),
    "B": [*_neutral(3), State(-1, 4, 1)],
    "C": [*_neutral(4), State(1, 3, 4), State(-1, 3, 4)],
    "N": [*_neutral(3), State(1, 4, 1), State(-1, 2, 2)],
    "O": [*_neutral(2), State(-1, 1, 1), State(1, 3, 3)],
    "F": [*_neutral(1), State(-1, 0, 0)],
    "Si": [*_neutral(4), State(-1, 5, 1), State(-2, 6, 2)],
    **dict.fromkeys(("P", "As", "Sb"), _PNICTOGEN),
    **dict.fromkeys(("S", "Se", "Te"), _CHALCOGEN),
    **dict.fromkeys(("Cl", "Br", "I"), _HALOGEN),
    **dict.fromkeys(("He", "Ne", "Ar", "Kr", "Xe"), _neutral(0)),
}
# Metals with one oxidation state. They count as ions, and their bonds as coordination.
_METAL_CHARGES = {
    **dict.fromkeys(("Li", "Na", "K", "Rb", "Cs"), 1),
    **dict.fromkeys(("Be", "Mg", "Ca", "Sr", "Ba", "Zn", "Cd"), 2),
    "Al": 3,
}
_MOST_EXTRA_ORDER = 2  # a triple bond
_REACH = 4  # how far from the least strained charge others are tried


def has_known_valences(numbers: Ints) -> bool:
    """False if an element, such as a transition metal, can have any of several oxidation states."""
    return all(SYMBOLS[number] in _STATES or SYMBOLS[number] in _METAL_CHARGES for number in numbers)


def possible_charges(numbers: Ints, bonds: Ints) -> dict[int, int]:
    """For each net charge that has a Lewis structure, the least strain; empty for a radical or a lost hydrogen.

    Args:
        numbers: (atoms,) atomic numbers, with every hydrogen, for which `has_known_valences` holds.
        bonds: (bonds, 2) the atoms of each bond, once.
    """
    problem = _Problem.of(numbers, bonds)
    best = None if problem is None else problem.solve(charge=None)
    if problem is None or best is None:
        return {}
    # Without unpaired electrons the charge changes in steps of two.
    found = (problem.solve(charge) for charge in range(best.charge - _REACH, best.charge + _REACH + 1, 2))
    return {structure.charge: structure.strain for structure in found if structure is not None}


class _Structure(NamedTuple):
    charge: int
    strain: int


class _Problem(NamedTuple):
    """An integer program. Its variables say which state each atom is in, and then each bond's order above one."""

    equations: sparse.csr_array  # for each atom: it is in one state; then for each atom: its valence is filled
    totals: Ints
    charges: Ints  # of each variable
    strains: Ints
    upper_bounds: Ints

    @classmethod
    def of(cls, numbers: Ints, bonds: Ints) -> "_Problem | None":
        """None if an atom has more bonds than any of its states allows."""
        count = len(numbers)
        symbols = [SYMBOLS[number] for number in numbers]
        is_metal = np.array([symbol in _METAL_CHARGES for symbol in symbols])
        bonds = bonds[~is_metal[bonds].any(axis=1)]
        degrees = np.bincount(bonds.ravel(), minlength=count)
        choices = [
            (atom, state)
            for atom, symbol in enumerate(symbols)
            for state in _STATES.get(symbol) or [State(charge=_METAL_CHARGES[symbol], valence=0, strain=0)]
            if state.valence >= degrees[atom]
        ]
        if len({atom for atom, _ in choices}) < count:
            return None
        equations = sparse.dok_array((2 * count, len(choices) + len(bonds)))
        for column, (atom, state) in enumerate(choices):
            equations[atom, column] = 1
            equations[count + atom, column] = state.valence - degrees[atom]
        for column, atoms in enumerate(bonds.tolist(), start=len(choices)):
            for atom in atoms:
                equations[count + atom, column] = -1
        return cls(
            equations=equations.tocsr(),
            totals=np.repeat([1, 0], count),
            charges=np.array([state.charge for _, state in choices] + [0] * len(bonds)),
            strains=np.array([state.strain for _, state in choices] + [0] * len(bonds)),
            upper_bounds=np.repeat([1, _MOST_EXTRA_ORDER], [len(choices), len(bonds)]),
        )

    def solve(self, charge: int | None) -> _Structure | None:
        """The least strained structure, of any net charge or of the given one."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        constraints = [LinearConstraint(self.equations, lb=self.totals, ub=self.totals)]
        if charge is not None:
            constraints.append(LinearConstraint(self.charges, lb=charge, ub=charge))
        answer = milp(self.strains, constraints=constraints, integrality=1, bounds=Bounds(0, self.upper_bounds))
        if answer.x is None:
            return None
        return _Structure(charge=round(answer.x @ self.charges), strain=round(answer.fun))
