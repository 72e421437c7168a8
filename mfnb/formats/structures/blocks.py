"""What all structure readers share: their output, and the expansion of an asymmetric unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import gemmi
import numpy as np

from mfnb import limits
from mfnb.core.arrays import Floats, Ints
from mfnb.core.graphs import first_copies
from mfnb.crystals import elements
from mfnb.crystals.crystal import checked_arrays
from mfnb.crystals.landscape import Origin
from mfnb.errors import InputError

SAME_SITE = 0.2  # Å; symmetry images closer than this are one atom on a special position


@dataclass
class Structure:
    """A full cell as read, not yet checked, with the values that the file gives for it."""

    cell: Floats
    positions: Floats
    numbers: Ints
    masses: Floats | None = None
    occupancies: Floats | None = None
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def note(self, column: str, value: object, source: str, unit: str = "") -> None:
        """Keep a value for the landscape's table. Give a unit only if the file or its format states one."""
        self.values[column], self.origins[column] = value, Origin(source, unit)


class Block(NamedTuple):
    """One structure of a file, with its own name if it has one. `load` raises `InputError` if it is bad."""

    name: str
    load: Callable[[], Structure]
    named_by_file: bool = True  # alone in its file, the block takes the file's name


@lru_cache(maxsize=1024)
def parse_operators(triplets: tuple[str, ...]) -> Floats:
    """Operators such as "-x, y+1/2, -z" as distinct (n, 3, 4) matrices [R | t]."""
    matrices = {}
    for triplet in triplets:
        try:
            operator = gemmi.Op(triplet.replace(" ", "").lower())
        except (RuntimeError, ValueError) as error:
            raise InputError(f"'{triplet}' is not a symmetry operator ({error}). Correct it.") from None
        if abs(operator.det_rot()) != operator.DEN**3:
            raise InputError(f"'{triplet}' is not a symmetry operator. Correct it.")
        matrices[operator.wrap().triplet()] = operator.float_seitz()[:3]
    return np.array(list(matrices.values()))


def expand(
    cell: Floats,
    fractions: Floats,
    symbols: Sequence[str],
    operators: Floats,
    occupancies: Floats | None = None,
    shared: bool = False,
) -> Structure:
    """Apply `operators` (n, 3, 4) to the sites at `fractions` (sites, 3), and merge images that coincide.

    With `shared`, a site's occupancy is split between its coinciding images, as in SHELX.
    """
    copies, sites = len(operators), len(symbols)
    limits.refuse_above(8 * limits.ATOMS_PER_CELL, copies * sites, "symmetry images", "Use the primitive cell.")
    lookup = {symbol: elements.atomic_number(symbol) for symbol in set(symbols)}
    site_numbers = np.array([lookup[symbol] for symbol in symbols], np.int64)
    moved = fractions.reshape(-1, 3) @ operators[:, :, :3].transpose(0, 2, 1) + operators[:, None, :, 3]
    positions = moved.reshape(-1, 3) @ cell
    copy, site = np.divmod(np.arange(copies * sites), max(sites, 1))
    if copies > 1:
        cell, _, _ = checked_arrays(cell, positions[:sites], site_numbers)
        first = first_copies(cell, positions, site_numbers[site], copy, SAME_SITE)
        kept = first == np.arange(len(first))
        if shared and occupancies is not None:
            occupancies = occupancies * np.bincount(first)[first[:sites]]
        positions, site = positions[kept], site[kept]
    structure = Structure(cell, positions, site_numbers[site])
    if occupancies is not None:
        structure.occupancies = occupancies[site]
    if "D" in lookup or "d" in lookup:
        is_heavy = np.array([symbol.upper() == "D" for symbol in symbols])
        structure.masses = np.where(is_heavy, elements.DEUTERIUM_MASS, elements.MASSES[site_numbers])[site]
    return structure
