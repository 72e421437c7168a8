"""Check a cell against the formula that its file states."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mfnb.core.arrays import Ints
from mfnb.crystals import elements
from mfnb.errors import InputError

_ELEMENT_AND_COUNT = re.compile(r"([A-Z][a-z]?)(\d*\.?\d+)?")
_ROUNDING = 0.5  # atoms in the cell; a formula may have rounded fractions, as in O0.33


class Formula(NamedTuple):
    """A file's `counts` of atoms by atomic number, and `z`, how many times the cell holds them (None if unsaid)."""

    counts: Mapping[int, float]
    z: float | None

    def fits(self, numbers: Ints) -> bool:
        """Whether a cell of these atoms is the formula times Z or, if there is no Z, any multiple of it."""
        found = Counter(numbers.tolist())
        z = self.z or len(numbers) / sum(self.counts.values())
        return all(abs(found[number] - z * self.counts.get(number, 0)) < _ROUNDING for number in {*found, *self.counts})

    def is_whole_cell(self, numbers: Ints) -> bool:
        """Whether the formula is the cell's own, and Z a divisor of it, as pymatgen and Genarris write them."""
        is_divisible = all(count % (self.z or 1) == 0 for count in self.counts.values())
        return is_divisible and self._replace(z=1).fits(numbers)

    def mismatch(self, numbers: Ints, source: str) -> InputError:
        """The error for a cell that does not fit. `source` names the statement in the file."""
        stated = " ".join(f"{elements.SYMBOLS[number]}{count:g}" for number, count in self.counts.items())
        times = f" with Z = {self.z:g}" if self.z and self.z != 1 else ""
        heavy = self._replace(counts={number: count for number, count in self.counts.items() if number > 1})
        if heavy.counts and (numbers > 1).any() and heavy.fits(numbers[numbers > 1]):
            cause = "Check the hydrogen atoms"
        elif set(np.unique(numbers).tolist()) != set(self.counts):
            cause = "Check the atoms' elements"
        else:
            cause = "Check the symmetry and the list of atoms"
        return InputError(
            f"The cell holds {elements.formula(numbers)}, but {source} says {stated}{times}. "
            f"{cause} or, if they are right, correct or remove {source}."
        )


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Mapping[int, float]:
    """The counts by atomic number in a sum formula such as "C17.5 H31 Cl3"; none if the text is something else."""
    counts: dict[int, float] = {}
    for word in text.split():
        if " " in text.strip() and re.fullmatch(r"[A-Za-z]{2}[\d.]*", word) and elements.is_element(word[:2]):
            word = word.title()  # as in "C6 H5 CL"
        if _ELEMENT_AND_COUNT.sub("", word):
            return {}
        for symbol, count in _ELEMENT_AND_COUNT.findall(word):
            if not elements.is_element(symbol):
                return {}
            number = elements.atomic_number(symbol)
            counts[number] = counts.get(number, 0) + float(count or 1)
    return {number: count for number, count in counts.items() if count}
