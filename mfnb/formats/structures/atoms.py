"""Structure files as ASE structures by id, with their forces and stress."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import TYPE_CHECKING

from mfnb.errors import InputError
from mfnb.formats.sources import Paths, as_paths
from mfnb.formats.structures.collection import Found, read_structures
from mfnb.formats.tables.ids import IdMatcher

if TYPE_CHECKING:
    from ase import Atoms


class RejectedWarning(UserWarning):
    """Some structures could not be read."""


class AtomsById(dict[str, "Atoms"]):
    """Structures by id. `rejected` gives the reason for each file or block that could not be read."""

    rejected: dict[str, str]


def read_atoms(paths: Paths, known: Collection[str] = ()) -> AtomsById:
    """Read structures under the ids that `read_landscape` gives them, with whole molecules.

    Where a file has the energy, forces or stress, `get_forces()` and the like return them. Bad structures are listed
    in the result's `rejected` and in a warning. If there is no good one, `InputError` is raised.

    Args:
        paths: A structure file, a folder or a zip, or a list of them.
        known: Ids that the files' ids are matched to, despite letter case or lost leading zeros.
    """
    given = as_paths(paths)
    collection = read_structures(given)
    if not collection.found:
        raise InputError(collection.why_empty(given))
    match = IdMatcher(known)
    structures = AtomsById()
    structures.rejected = collection.rejected
    places: dict[str, str] = {}
    for own_name, found in collection.found.items():
        name = match(own_name) or own_name
        if name in places:
            raise InputError(f"{places[name]} and {found.place} are both structures of '{name}'. Keep one.")
        places[name] = found.place
        structures[name] = _atoms(name, found)
    if structures.rejected:
        reasons = [f"{place}: {reason}" for place, reason in structures.rejected.items()]
        message = "\n".join([f"{len(reasons):,} of the structures could not be read.", *reasons[:5]])
        warnings.warn(message, RejectedWarning, stacklevel=2)
    return structures


def _atoms(name: str, found: Found) -> Atoms:
    from ase.calculators.singlepoint import SinglePointCalculator

    atoms = found.crystal.to_atoms()
    atoms.info["id"] = name
    if found.results:
        atoms.calc = SinglePointCalculator(atoms, **found.results)
    return atoms
