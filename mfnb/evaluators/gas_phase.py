"""Gas-phase jobs: which molecule and charge each species gets, and what its output leaves in the study."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.formula import Formula

from mfnb.crystals.charges import net_charges
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.elements import formula
from mfnb.crystals.species import Species, species_key
from mfnb.errors import InputError
from mfnb.evaluators.manifest import Entry
from mfnb.names import listed
from mfnb.study.study import Study

if TYPE_CHECKING:
    from mfnb.formats.codes import Output

TOPIC = "gas phase"  # a level's notes, by species: the reference that a job gave, its charge and any relaxed molecule
_NARROWEST_BOX = 10.0  # Å; a job's box is at least 14 Å wide, and a cell with one molecule is far narrower
_VACUUM = 5.0  # Å on each side of a lone molecule, so that it bonds to no image


class GasMolecule(NamedTuple):
    """What one gas-phase job computes."""

    species: Species
    id: str  # the crystal that it was cut from
    atoms: Atoms  # without a cell; its `info` holds the charge


def charges_by_species(study: Study, given: Mapping[str, int] | None) -> dict[str, int]:
    """The user's charges by the key of each species. A name is a species' own, or its formula in any order."""
    present = study.landscape.compositions.species
    charges: dict[str, int] = {}
    for name, charge in (given or {}).items():
        if not isinstance(charge, Real) or not float(charge).is_integer():
            raise InputError(f"The charge of {name} is {charge!r}. Give a whole number.")
        meant = [species for species in present if species.name == name] or _with_formula(present, name)
        if len(meant) != 1:
            names = listed((species.name for species in meant or present), 40)
            raise InputError(f"'{name}' is not the name of one species of the study. Choose from {names}.")
        charges[meant[0].key] = int(charge)
    return charges


def _with_formula(present: tuple[Species, ...], text: str) -> list[Species]:
    try:
        counts = Formula(str(text)).count()
    except (ValueError, LookupError):
        return []
    return [species for species in present if Formula(species.formula).count() == counts]


def needed_molecules(study: Study, name: str, level: str, charges: Mapping[str, int]) -> list[GasMolecule]:
    """A molecule of each species that has no reference at a level.

    It is the one that a lower level's gas-phase job relaxed or, failing that, as it is in the best crystal.

    Args:
        study: The study.
        name: The property.
        level: Its level.
        charges: Those that the user gives, by the key of their species.
    """
    compositions = study.landscape.compositions
    lacking = [compositions.species_named(own) for own in study.species_without_reference(name, level)]
    notes = [study.level_notes(name, lower, TOPIC) for lower in study.get_property(name).below(level)]
    known = {key: note["charge"] for noted in notes for key, note in noted.items() if note["charge"] is not None}
    known |= charges
    relaxed = {key: note["relaxed"] for noted in notes for key, note in noted.items() if note["relaxed"]}

    molecules = []
    for species in lacking:
        id, crystal = _best_crystal(study, name, level, species)
        labels = {species_key(label): label for label in crystal.species().tolist()}
        if species.key in relaxed:
            atoms = Atoms(**relaxed[species.key])
        else:
            members = crystal.molecules()[crystal.species().tolist().index(labels[species.key])]
            atoms = Atoms(crystal.numbers[members], crystal.positions[members])
        found = net_charges(
            crystal,
            given={label: known[key] for key, label in labels.items() if key in known},
            names={labels[one.key]: one.name for one in compositions.species if one.key in labels},
        )
        atoms.info["charge"] = found[labels[species.key]]
        molecules.append(GasMolecule(species, id, atoms))
    return molecules


def _best_crystal(study: Study, name: str, level: str, species: Species) -> tuple[str, Crystal]:
    """The lowest crystal that holds the species and no distorted molecule, as the level starts from it."""
    compositions = study.landscape.compositions
    item = study.get_property(name)
    ranked: list[str] = []
    for own in filter(None, [item.relaxation_for(level), *item.levels]):
        ranked += study.values(name, own)["value"].sort_values(kind="stable").index.tolist()
    ids = list(dict.fromkeys([*ranked, *study.landscape.ids]))
    counts = compositions.counts[study.landscape.rows(ids)]
    for row in np.flatnonzero(counts[:, compositions.species.index(species)]).tolist():
        crystal = Crystal.from_atoms(study.starting_structure(name, level, ids[row]))
        expected = {one.key for one, count in zip(compositions.species, counts[row], strict=True) if count}
        if crystal.bonding.is_molecular and set(map(species_key, crystal.species().tolist())) == expected:
            return ids[row], crystal
    raise InputError(f"No crystal holds whole molecules of {species.name}. Check them, or turn the gas-phase job off.")


def species_of(study: Study, entry: Entry) -> Species:
    """The species of a gas-phase job, or `InputError`."""
    present = study.landscape.compositions.species
    meant = [one for one in present if (one.key == entry.species if entry.species else one.formula == entry.molecule)]
    if len(meant) != 1:
        raise InputError(f"{entry.molecule} is not one species of this study. Write its gas-phase job again.")
    return meant[0]


def molecule_fault(study: Study, species: Species, output: Output) -> str:
    """Why a converged output is not that of a lone molecule of the species, or "" if it is."""
    computed = formula(np.array(output.numbers))
    if computed != species.formula:
        return f"The output is of {computed}, not {species.formula}."
    start = output.initial_atoms
    if start is not None and start.pbc.any() and start.cell.lengths().min() < _NARROWEST_BOX:
        return "The output is of a crystal, not of a lone molecule."
    if start is not None and (other := _other_species(study, species, start)):
        return f"The output is of the isomer {other.name}, not {species.name}."
    return breakage(output.atoms) if output.is_relaxation and output.atoms is not None else ""


def breakage(relaxed: Atoms) -> str:
    """A sentence if a molecule is no longer in one piece, else ""."""
    if len(relaxed) > 1 and len(_pieces(relaxed)) != 1:
        return "The molecule broke apart as it relaxed. Check its charge, or set the reference yourself."
    return ""


def store_reference(study: Study, entry: Entry, output: Output, is_new: bool) -> None:
    """Make a sound output its species' reference. A new one also replaces an earlier job's, but never the user's."""
    species = species_of(study, entry)
    place = {"name": entry.property, "level": entry.level}
    earlier = study.level_notes(**place, topic=TOPIC).get(species.key)
    is_from_a_job = earlier is not None and earlier["reference"] == study.references(**place).get(species.name)
    is_lacking = species.name in study.species_without_reference(**place)
    if output.energy is None or not (is_lacking or (is_new and is_from_a_job)):
        return
    relaxed = output.atoms if output.is_relaxation else None
    keep_reference(study, entry.property, entry.level, species, output.energy, entry.charge, relaxed)


def keep_reference(
    study: Study, name: str, level: str, species: Species, energy: float, charge: int | None, relaxed: Atoms | None
) -> None:
    """Set a species' `energy` (eV) at a level, and note its `charge` and any `relaxed` molecule for higher levels."""
    study.set_reference(name, level, energy, unit="eV", species=species.name)
    molecule: dict[str, Any] | None = None
    if relaxed is not None and not _other_species(study, species, relaxed):
        whole = _in_a_box(relaxed)
        molecule = {"numbers": whole.numbers.tolist(), "positions": whole.positions.tolist()}
    note = {"reference": study.references(name, level)[species.name], "charge": charge, "relaxed": molecule}
    study.set_level_notes(name, level, TOPIC, {species.key: note})


def _in_a_box(molecule: Atoms) -> Crystal:
    boxed = molecule.copy()
    if not boxed.pbc.all():
        boxed.cell = None
        boxed.center(vacuum=_VACUUM)
    return Crystal.from_atoms(boxed)


def _pieces(molecule: Atoms) -> list[str]:
    """The species key of each bonded piece; none if atoms overlap."""
    with suppress(InputError):
        return [species_key(label) for label in _in_a_box(molecule).species().tolist()]
    return []


def _other_species(study: Study, species: Species, molecule: Atoms) -> Species | None:
    """Another species of the study, if the molecule is that one. A zwitterion may relax to a form that is none."""
    pieces = _pieces(molecule)
    return next((one for one in study.landscape.compositions.species if [one.key] == pieces and one != species), None)
