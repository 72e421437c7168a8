"""The net charge of each molecule or ion in a crystal, from its bonds and from the neutrality of the cell."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from mfnb.core.arrays import Ints
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.lewis import has_known_valences, possible_charges
from mfnb.errors import InputError

# By how much strain the best set of charges must beat the next: two everyday ions, or one rare one.
_MARGIN = 2
# Beside an ion that can take any charge, such as a metal complex, neutrality rules nothing out, so more is asked.
_MARGIN_WITHOUT_NEUTRALITY = 3


class _Kind(NamedTuple):
    """The molecules of one bond graph in a cell."""

    name: str
    copies: int
    strains: dict[int, int] | None  # by possible charge; None if its bonds do not limit its charge


def net_charges(
    crystal: Crystal, given: Mapping[int, int] | None = None, names: Mapping[int, str] | None = None
) -> dict[int, int]:
    """The charge of each species of molecule or ion, by its label in `crystal.species()`.

    Every species gets a closed-shell Lewis structure such that the cell is neutral and the formal charges are the most
    ordinary ones. If there is no such choice, or two are nearly as good, `InputError` asks for the charges.

    Args:
        crystal: A crystal with all its hydrogens. A framework has no species.
        given: Charges that are known, by label. They are taken as they are.
        names: What to call each label in a message. By default, its formula.
    """
    if not crystal.bonding.is_molecular:
        return {}
    given = given or {}
    labels = crystal.species().tolist()
    counts = Counter(labels)
    kinds = {}
    for label, atoms in dict(zip(labels, crystal.molecules(), strict=True)).items():
        numbers = crystal.numbers[atoms]
        if label in given:
            strains = {given[label]: 0}
        elif len(counts) == 1 or not has_known_valences(numbers):
            strains = None
        else:
            strains = possible_charges(numbers, _bonds_within(crystal, atoms))
        kinds[label] = _Kind(name=(names or {}).get(label) or formula(numbers), copies=counts[label], strains=strains)
    return dict(zip(kinds, _choose(list(kinds.values())), strict=True))


def _bonds_within(crystal: Crystal, atoms: Ints) -> Ints:
    """(bonds, 2) by place in `atoms`, which rise."""
    bonding = crystal.bonding
    owners = np.repeat(np.arange(len(crystal)), np.diff(bonding.starts))
    is_wanted = np.isin(owners, atoms) & (owners < bonding.atoms)
    return np.searchsorted(atoms, np.column_stack([owners[is_wanted], bonding.atoms[is_wanted]]))


def _choose(kinds: list[_Kind]) -> tuple[int, ...]:
    """The charge of each kind."""
    for kind in kinds:
        if kind.strains == {}:
            _refuse(kinds, f"{kind.name} is a radical, or has an atom with too many or too few bonds")
    free = [kind.name for kind in kinds if kind.strains is None]
    if len(free) > 1:
        _refuse(kinds, f"the bonds of {' and '.join(free)} do not tell theirs")
    ranked = sorted(_neutral_choices(kinds).items(), key=lambda choice: choice[1])
    if not ranked:
        possible = ", ".join(f"{kind.copies} {kind.name} at {_listed(kind.strains)}" for kind in kinds)
        _refuse(kinds, f"no choice makes the cell neutral ({possible})")
    best, least_strain = ranked[0]
    margin = _MARGIN_WITHOUT_NEUTRALITY if free else _MARGIN
    rivals = [charges for charges, strain in ranked if strain - least_strain < margin]
    if len(rivals) > 1:
        _refuse(kinds, "they could be " + ", or ".join(_described(kinds, charges) for charges in rivals))
    return best


def _neutral_choices(kinds: list[_Kind]) -> dict[tuple[int, ...], int]:
    """Each set of charges that leaves the cell neutral, and its strain. One kind may be free to balance the rest."""
    choices = {}
    for choice in itertools.product(*([None] if kind.strains is None else kind.strains for kind in kinds)):
        excess = sum(kind.copies * (charge or 0) for kind, charge in zip(kinds, choice, strict=True))
        charges = tuple(
            -excess // kind.copies if charge is None else charge for kind, charge in zip(kinds, choice, strict=True)
        )
        if sum(kind.copies * charge for kind, charge in zip(kinds, charges, strict=True)) == 0:
            strains = (kind.strains[charge] for kind, charge in zip(kinds, charges, strict=True) if kind.strains)
            choices[charges] = sum(strains)
    return choices


def _listed(strains: dict[int, int] | None) -> str:
    if strains is None:
        return "any whole charge"
    return " or ".join(f"{charge:+d}" for charge in sorted(strains, key=strains.__getitem__))


def _described(kinds: list[_Kind], charges: tuple[int, ...]) -> str:
    return " with ".join(f"{kind.name} {charge:+d}" for kind, charge in zip(kinds, charges, strict=True))


def _refuse(kinds: list[_Kind], cause: str) -> NoReturn:
    example = ", ".join(f"'{kind.name}': ..." for kind in kinds)
    raise InputError(
        f"The charges of the molecules are not sure: {cause}. "
        f"Check that no hydrogen is missing, and give the charges, as in charges={{{example}}} or with --charge."
    )
