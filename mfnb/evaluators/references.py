"""Gas-phase references from the ASE calculator that computes the crystals."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms
from scipy.spatial.distance import pdist

from mfnb.core.progress import with_bars
from mfnb.crystals.crystal import Crystal
from mfnb.crystals.species import Species, species_key
from mfnb.errors import InputError
from mfnb.evaluators import gas_phase
from mfnb.evaluators.aside import working_aside
from mfnb.evaluators.assignment import LevelKey, assign
from mfnb.evaluators.calculators import CalculatorEnergy, Surface, result_at, runs_a_program
from mfnb.evaluators.functions import job_name
from mfnb.evaluators.gas_phase import GasMolecule
from mfnb.evaluators.relaxation import Relaxation, relax
from mfnb.evaluators.worker import Failure
from mfnb.properties import Kind
from mfnb.result import Result
from mfnb.study.study import Study

_VACUUM = 8.0  # Å on each side of the molecule, for calculators that need a box
_JOLT = 0.01  # Å; a molecule that is cut from a special position could otherwise stay on a saddle
_NUDGE = 1e-6  # Å; ASE's cache does not see a change of `info`, but sees this
_IONISATION = 0.01  # eV; a calculator whose energy changes by less with the charge does not know of it
_SAMPLE = 40  # crystals whose molecules are compared
_SAME_SHAPE = 0.01  # Å; the distances within a rigid molecule differ only by a file's rounding
_DISTORTED_SHARE = 0.1  # of a rigid search's molecules, fewer than this differ from the rest


def compute_references(
    study: Study,
    name: str,
    level: str,
    evaluator: Any,
    *,
    charges: Mapping[str, int] | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
) -> dict[str, float]:
    """Compute the gas-phase energy of each species that lacks one at a level, and return all of the level's.

    A molecule is relaxed if the level relaxes, or if its shape differs between the crystals. If one fails, the others
    are kept, and `InputError` says why.

    Args:
        study: Where the references go.
        name: The property, which is a lattice energy.
        level: Its level.
        evaluator: The level's ASE calculator, `CalculatorEnergy` or `Relaxation`, or the name of one.
        charges: By species, for ions whose bonds do not tell theirs.
        executor: As for `run`.
        timeout: As for `run`.
    """
    item = study.get_property(name)
    key = LevelKey(item.name, item.level(level))
    chosen = assign(study, evaluator, [key])[key]
    if not gives_references(study, key, chosen):
        raise InputError(
            "Only a lattice energy has gas-phase references, and only an ASE calculator computes them here. "
            "Use set_reference."
        )
    given = gas_phase.charges_by_species(study, charges)
    if problems := add_references(study, key, LoneMolecule(chosen, is_asked_for=True), given, executor, timeout):
        raise InputError(" ".join(problems))
    return study.references(*key)


def gives_references(study: Study, key: LevelKey, evaluator: Any) -> bool:
    """Whether a level has references, and its evaluator could compute them."""
    is_lattice_energy = study.get_property(key.property).kind is Kind.LATTICE_ENERGY
    return is_lattice_energy and isinstance(evaluator, CalculatorEnergy | Relaxation)


def add_missing_references(
    study: Study, evaluators: Mapping[LevelKey, Any], executor: Any, timeout: float | None
) -> None:
    """Before a run, compute the references that its evaluators can. A failure is logged, and stops nothing.

    Args:
        study: Where the references go.
        evaluators: As `assign` gives them.
        executor: As for `run`.
        timeout: As for `run`.
    """
    for key in sorted(evaluators, key=lambda key: len(study.get_property(key.property).below(key.level))):
        if gives_references(study, key, evaluators[key]):
            molecule = LoneMolecule(evaluators[key], is_asked_for=False)
            for problem in add_references(study, key, molecule, {}, executor, timeout):
                logging.getLogger("mfnb.references").warning(problem)


def add_references(
    study: Study, key: LevelKey, lone: LoneMolecule, charges: Mapping[str, int], executor: Any, timeout: float | None
) -> list[str]:
    """Compute a level's missing references, with `charges` by species key. Returns a sentence on each that fails."""
    if not study.species_without_reference(*key):
        return []
    try:
        molecules = gas_phase.needed_molecules(study, *key, charges)
    except InputError as error:
        return [f"Level {key.level} has no gas-phase references. {error}"]
    problems = []
    with with_bars(), working_aside(lone, "Computing a lone molecule", executor, timeout) as evaluate:
        for number, molecule in enumerate(molecules):
            atoms = molecule.atoms.copy()
            atoms.info["job"] = job_name(number, molecule.species.name, *key, "gas")
            atoms.info["relax"] = lone.evaluator.relaxes or _needs_relaxing(study, key, molecule.species)
            if reason := _keep(study, key, molecule, evaluate(atoms)):
                problems.append(f"Level {key.level} has no gas-phase reference for {molecule.species.name}. {reason}")
    return problems


def _keep(study: Study, key: LevelKey, molecule: GasMolecule, ending: Result | Failure) -> str:
    """Store a reference, or say why not."""
    if isinstance(ending, Failure):
        return ending.reason
    relaxed = ending.geometry if ending.relaxed else None
    if relaxed is not None and (fault := gas_phase.breakage(relaxed)):
        return fault
    with study.transaction(f"Computed the gas-phase reference of {molecule.species.name} at {key.level}"):
        gas_phase.keep_reference(study, *key, molecule.species, ending.value, molecule.atoms.info["charge"], relaxed)
    return ""


def _needs_relaxing(study: Study, key: LevelKey, species: Species) -> bool:
    """Whether a single point of the molecule at hand would leave the lattice energies with an arbitrary zero."""
    relaxation = study.get_property(key.property).relaxation_for(key.level)
    if relaxation is None:
        return _is_flexible(study, key, species)
    note = study.level_notes(key.property, relaxation, gas_phase.TOPIC).get(species.key)
    return not (note and note["relaxed"])


def _is_flexible(study: Study, key: LevelKey, species: Species) -> bool:
    """Whether the species' shape differs between the crystals, as it does unless the search held it rigid."""
    compositions = study.landscape.compositions
    ids = study.landscape.ids[compositions.counts[:, compositions.species.index(species)] > 0]
    shapes = []
    for id in ids[:: max(len(ids) // _SAMPLE, 1)]:
        crystal = Crystal.from_atoms(study.starting_structure(*key, id))
        for members, label in zip(crystal.molecules(), crystal.species().tolist(), strict=False):
            if species_key(label) == species.key:
                shapes.append(np.sort(pdist(crystal.positions[members])))
    if not shapes:
        return True
    differences = np.abs(shapes - np.median(shapes, axis=0)).max(axis=1, initial=0)
    return bool(np.mean(differences > _SAME_SHAPE) > _DISTORTED_SHARE)


@dataclass(frozen=True)
class LoneMolecule:
    """An evaluator of molecules, whose `info` holds their `charge` and whether to `relax` them."""

    evaluator: CalculatorEnergy | Relaxation
    is_asked_for: bool

    def __call__(self, molecule: Atoms) -> Result:
        charge = molecule.info["charge"]
        atoms = _with_charge(molecule, charge)
        atoms.center(vacuum=_VACUUM)
        with self.evaluator.calculating(atoms) as calculator:
            if runs_a_program(calculator) and not self.is_asked_for:
                raise InputError(
                    "The calculator runs a program, whose settings, such as k-points, are those of a crystal. "
                    "Give compute_references a calculator that is set up for a molecule, or use set_reference."
                )
            surface = Surface(calculator, atoms)
            if charge:
                _require_charges(surface, atoms)
            if molecule.info["relax"] and len(atoms) > 1:
                atoms.rattle(_JOLT, seed=0)
                return relax(surface, atoms)
            return result_at(atoms, surface(atoms), relaxed=False)


def _with_charge(molecule: Atoms, charge: int) -> Atoms:
    """A copy that states its charge in both ways that calculators read. Its spin is their default, as in a crystal."""
    atoms = molecule.copy()
    atoms.info["charge"] = charge
    atoms.set_initial_charges(np.eye(1, len(atoms))[0] * charge)
    return atoms


def _require_charges(surface: Surface, ion: Atoms) -> None:
    """ASE has no way to ask whether a calculator treats charges, so the ion is compared with its neutral twin."""
    neutral = _with_charge(ion, 0)
    neutral.translate([_NUDGE, 0, 0])
    charged = surface(ion).energy
    try:
        is_blind = abs(surface(neutral).energy - charged) < _IONISATION
    except RuntimeError:  # it noticed, and could not converge the radical
        is_blind = False
    if is_blind:
        raise InputError(
            f"It has the charge {ion.info['charge']:+d}, and the calculator gives the same energy without it. "
            "Set the reference yourself, or do without: crystals of one composition rank the same."
        )
