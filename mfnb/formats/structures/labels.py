"""The element of an atom's label or type in a CIF."""

import re
from collections.abc import Collection

import numpy as np

from mfnb.core.neighbours import neighbour_list
from mfnb.crystals import elements
from mfnb.crystals.crystal import checked_arrays
from mfnb.errors import InputError
from mfnb.formats.structures.blocks import Structure

_WATER = ("WAT", "HOH")  # labels of a water molecule's oxygen
_NO_ATOMS = ("Du", "Cg", "Cent", "Cnt", "Cp", "Ct")  # dummies and centroids
_ORGANIC = "CHNOD"  # letters after these mostly tell atoms apart, as in HA, OW and Ca

# Elements whose symbols people also use for light atoms: W for water, Ho for a hydroxyl's hydrogen, Ca for a carbon.
_MISTAKABLE = [
    number
    for number, symbol in enumerate(elements.SYMBOLS)
    if symbol == "W" or (len(symbol) == 2 and symbol[0] in "CHNO" and symbol != "Cl")
]
_SHORTEST_BOND = 0.65  # of the sum of the covalent radii; uranyl's is 0.68
_LONGEST_ORGANIC_BOND = 1.6  # Å


def element_of(label: str, is_type: bool, stated: Collection[int] = ()) -> str:
    """The symbol of a type such as O2-, or of a label such as Cl1 or H1A. What is not sure raises `InputError`.

    `stated` are the atomic numbers in the file's formula, which settle labels such as CA1.
    """
    letters = re.split("[^A-Za-z]", label)[0]
    if letters.upper() in _WATER:
        return "O"
    if letters in _NO_ATOMS:
        return label
    readings = [symbol for symbol in dict.fromkeys((letters[:2], letters[:1])) if elements.is_element(symbol)]
    if not readings:
        return label
    if len(letters) == 1 or (is_type and letters == readings[0]):
        return letters
    in_formula = [symbol for symbol in readings if elements.atomic_number(symbol) in stated]
    if len(in_formula) == 1:
        return in_formula[0]

    longest = readings[0]
    is_organic = letters[0].upper() in _ORGANIC
    if len(longest) == 1:
        is_sure = is_organic or (longest in "SPFB" and letters.isupper())
    elif longest.upper() in ("CL", "BR"):
        is_sure = True
    else:
        is_sure = letters == longest and (longest.istitle() or not is_organic)
    if not is_sure:
        choices = " or ".join(symbol.title() for symbol in readings)
        alternative = "" if len(readings) > 1 else " or something else"
        raise InputError(f"The label '{label}' could be {choices}{alternative}. Give each atom its type symbol.")
    return longest


def require_possible_metals(structure: Structure) -> None:
    """Raise `InputError` if an atom that only its label makes a metal has the short bonds of a light atom."""
    suspects = np.flatnonzero(np.isin(structure.numbers, _MISTAKABLE))
    if not len(suspects):
        return
    cell, positions, numbers = checked_arrays(structure.cell, structure.positions, structure.numbers)
    starts, neighbours, vectors = neighbour_list(cell, positions, suspects, _LONGEST_ORGANIC_BOND)
    own = np.repeat(numbers[suspects], np.diff(starts))
    lengths = np.linalg.norm(vectors, axis=1)
    radii = elements.COVALENT_RADII
    too_short = np.flatnonzero(lengths < _SHORTEST_BOND * (radii[own] + radii[numbers[neighbours]]))
    if len(too_short):
        bond = too_short[0]
        raise InputError(
            f"An atom labelled as {elements.SYMBOLS[own[bond]]} is only {lengths[bond]:.2f} Å from another, so the "
            "label may mean a lighter element. Give each atom its type symbol."
        )
