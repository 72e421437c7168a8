"""Facts about the elements, as arrays indexed by atomic number."""

import numpy as np
from ase.data import atomic_masses, atomic_numbers, chemical_symbols, covalent_radii

from mfnb.core.arrays import Ints
from mfnb.errors import InputError

SYMBOLS: list[str] = chemical_symbols
MASSES = np.asarray(atomic_masses)
DEUTERIUM_MASS = 2.014102
COVALENT_RADII = np.asarray(covalent_radii)
CONTACT_RADII = np.where(np.arange(len(COVALENT_RADII)) == 1, 1.1, COVALENT_RADII + 0.87)  # near van der Waals

# Atoms bond when closer than the sum of their reach (Å). Alkali metals are free ions, so their salts stay molecular.
BOND_REACH = COVALENT_RADII + 0.2
BOND_REACH[[3, 11, 19, 37, 55]] = -10.0

_NUMBERS = {symbol.upper(): number for symbol, number in atomic_numbers.items() if number} | {"D": 1}


def atomic_number(symbol: str) -> int:
    """The atomic number of an element symbol in any letter case. D is hydrogen."""
    if symbol.upper() not in _NUMBERS:
        raise InputError(f"'{symbol}' is not an element. Correct the symbol or remove the atom.")
    return _NUMBERS[symbol.upper()]


def is_element(symbol: str) -> bool:
    """Whether `atomic_number` knows the symbol."""
    return symbol.upper() in _NUMBERS


def formula(numbers: Ints, units: int = 1) -> str:
    """The Hill formula of the atoms, divided by `units`."""
    tally = np.bincount(numbers)
    counts = {SYMBOLS[number]: int(tally[number]) // units for number in tally.nonzero()[0]}
    leading = [symbol for symbol in ("C", "H") if symbol in counts and "C" in counts]
    order = leading + sorted(counts.keys() - leading)
    return "".join(symbol + (str(counts[symbol]) if counts[symbol] > 1 else "") for symbol in order)
