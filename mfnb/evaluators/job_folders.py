"""Write a batch as job folders, with the gas-phase jobs, a manifest and a SLURM array script."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pandas as pd

from mfnb.core.progress import track
from mfnb.errors import InputError
from mfnb.evaluators.assignment import LevelKey
from mfnb.evaluators.functions import job_name
from mfnb.evaluators.manifest import Entry, write_manifest
from mfnb.evaluators.slurm import JOB_LIST, SCRIPT, array_script
from mfnb.evaluators.slurm_options import SlurmOptions
from mfnb.names import find_name, listed, safe_name
from mfnb.properties import Kind, Level
from mfnb.study.jobs import JobKey
from mfnb.study.study import Study

if TYPE_CHECKING:
    from ase import Atoms

    from mfnb.formats.codes import Code

Item = TypeVar("Item")
_NAME_LENGTH = 20  # characters of a property's or a level's name in a folder's


class _Method(NamedTuple):
    """How one level's jobs are computed."""

    code: Code
    template: Any
    command: str | None


class _Job(NamedTuple):
    entry: Entry
    molecule: Atoms | None = None  # of a gas-phase job


def write_jobs(
    study: Study,
    batch: pd.DataFrame,
    folder: str | PathLike[str],
    code: str | Mapping[str, str],
    template: str | PathLike[str] | Mapping[str, Any],
    *,
    command: str | Mapping[str, str] | None = None,
    slurm: SlurmOptions | None = None,
    setup: str = "",
    gas_phase: bool = True,
    charges: Mapping[str, int] | None = None,
) -> Path:
    """Write one folder for each row of a batch, and mark the rows as pending. If anything is refused, nothing changes.

    Each job starts from its crystal's latest geometry below its level. A template that relaxes tells the level so.

    Args:
        study: The study.
        batch: From `design`, `suggest`, `batch` or `jobs`.
        folder: A new folder.
        code: Such as "vasp". This and the next two may each map levels to their own.
        template: A starter's name, or your own input file or folder.
        command: Replaces the call of the program, such as "srun vasp_std".
        slurm: Options for sbatch, as a mapping, a list or one string, such as "--time=4:00:00 -N 2".
        setup: Shell text to run first, such as "module load vasp".
        gas_phase: Whether a lattice energy gets a job for each species that has no reference at its level.
        charges: Net charges by species, such as {"SO4": -2}. The others are found from their bonds.

    Returns:
        The folder.
    """
    from mfnb.evaluators.gas_phase import charges_by_species

    folder = Path(folder).expanduser().absolute()
    keys = study.job_keys(batch)
    if not keys:
        raise InputError("The batch is empty. Design or suggest one first.")
    if folder.exists():
        raise InputError(f"{folder} already exists. Give each batch a new folder.")
    study.landscape.require_structures()
    ids: dict[LevelKey, list[str]] = {}
    for key in keys:
        ids.setdefault(LevelKey(key.property, key.level), []).append(key.id)
    if len(ids) > 1 and not isinstance(template, Mapping):
        raise InputError("The batch has several levels. Give a template for each, or write one level at a time.")
    methods = {level: _method(study, level, code, template, command) for level in ids}
    given_charges = charges_by_species(study, charges)

    relaxing = [level for level in ids if _relaxes(study, level, methods[level], ids[level][0])]
    for level in ids:
        _require_geometries(study, level, ids[level], relaxing)
    jobs = [_Job(_crystal_entry(study, key)) for key in keys]
    for level, method in methods.items():
        if gas_phase and method.code.computes == "energy":
            jobs += _gas_phase_jobs(study, level, given_charges)
    script = array_script(len(jobs), slurm, setup)

    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made ({error.strerror}). Choose another place.") from None
    try:
        for job in track(jobs, "Writing jobs", len(jobs)):
            _write_job(study, job, methods[LevelKey(job.entry.property, job.entry.level)], folder / job.entry.folder)
        _write_text(folder / JOB_LIST, "".join(f"{job.entry.folder}\n" for job in jobs))
        _write_text(folder / SCRIPT, script)
        write_manifest(folder, [job.entry for job in jobs])
        with study.transaction(f"Wrote {len(keys):,} jobs to {folder.name}"):
            for level in relaxing:
                _say_that_it_relaxes(study, level)
            study.submit(batch, folder)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.strerror and not error.filename:
            raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another place.") from None
        raise
    return folder


def _method(study: Study, level: LevelKey, code: Any, template: Any, command: Any) -> _Method:
    from mfnb.formats.codes import CODES

    program = CODES[find_name(_for_level(code, level.level, "code"), CODES, "code")]
    if program.computes == "energy" and not study.get_property(level.property).converts:
        raise InputError(f"{program.title} gives energies, so '{level.property}' needs a unit such as kJ/mol.")
    own_command = command.get(level.level) if isinstance(command, Mapping) else command
    return _Method(program, _for_level(template, level.level, "template"), own_command or None)


def _for_level(given: Item | Mapping[str, Item], level: str, what: str) -> Item:
    if isinstance(given, Mapping) and level not in given:
        raise InputError(f"There is no {what} for level '{level}'. Add one.")
    return given[level] if isinstance(given, Mapping) else given


def _relaxes(study: Study, level: LevelKey, method: _Method, id: str) -> bool:
    """Whether the level's template is known to relax. Raises `InputError` if the level says the opposite."""
    from mfnb.formats.codes import template_relaxes

    crystal = study.starting_structure(level.property, level.level, id)
    relaxes = template_relaxes(method.code.name, method.template, crystal)
    said = study.get_property(level.property).levels[level.level].relaxes
    if {relaxes, said} == {True, False}:
        does = "relaxes the crystal" if relaxes else "is a single point"
        raise InputError(
            f"The template {method.template} {does}, and level '{level.level}' has relaxes={said}. "
            "Choose another template or level, or correct the level."
        )
    return bool(relaxes)


def _require_geometries(study: Study, level: LevelKey, ids: list[str], relaxing: list[LevelKey]) -> None:
    """Refuse a single point for crystals that lack the relaxation under it, which this very batch may hold."""
    item = study.get_property(level.property)
    if level in relaxing or item.levels[level.level].relaxes:
        return
    lower = [own for own in item.below(level.level) if item.levels[own].relaxes or LevelKey(item.name, own) in relaxing]
    if not lower:
        return
    relaxation = lower[-1]
    ready = study.ids_with_geometry(item.name, relaxation)
    if item.is_search_level(relaxation):
        return
    if lacking := [id for id in ids if id not in ready]:
        raise InputError(
            f"Level '{level.level}' is computed on the {relaxation} geometry, and there is no sound one of "
            f"{listed(lacking)}. Write and collect their {relaxation} jobs first, or record those structures."
        )


def _say_that_it_relaxes(study: Study, level: LevelKey) -> None:
    item = study.get_property(level.property)
    old = item.levels[level.level]
    if not old.relaxes:
        new = Level(old.cost, relaxes=True, method_error=old.method_error)
        study.set_property(replace(item, levels={**item.levels, level.level: new}))


def _crystal_entry(study: Study, key: JobKey) -> Entry:
    prefixes = [key.property, key.level] if len(study.properties) > 1 else [key.level]
    row = int(study.landscape.rows([key.id])[0])
    return Entry(folder=job_name(row, key.id, *prefixes), property=key.property, level=key.level, id=key.id)


def _gas_phase_jobs(study: Study, level: LevelKey, charges: Mapping[str, int]) -> list[_Job]:
    from mfnb.evaluators.gas_phase import needed_molecules

    if study.get_property(level.property).kind is not Kind.LATTICE_ENERGY:
        return []
    prefix = "-".join(safe_name(name, _NAME_LENGTH) for name in level)
    jobs = []
    for molecule in needed_molecules(study, level.property, level.level, charges):
        words = re.findall(r"\w+", molecule.species.name)  # an isomer's name ends in a number in brackets
        entry = Entry(
            folder="-".join([prefix, "gas", *words]),
            property=level.property,
            level=level.level,
            id=molecule.id,
            molecule=molecule.species.name,
            species=molecule.species.key,
            charge=molecule.atoms.info["charge"],
        )
        jobs.append(_Job(entry, molecule.atoms))
    return jobs


def _write_job(study: Study, job: _Job, method: _Method, folder: Path) -> None:
    from mfnb.formats.codes import write_job

    entry = job.entry
    if job.molecule is None:
        crystal = study.starting_structure(entry.property, entry.level, entry.id)
        write_job(method.code.name, method.template, crystal, folder, name=entry.id)
    else:
        try:
            write_job(method.code.name, method.template, job.molecule, folder, name=entry.molecule, gas_phase=True)
        except InputError as error:
            raise InputError(
                f"{error} This is the gas-phase job of {entry.molecule}, which you can turn off."
            ) from None
    _write_text(folder / "run.sh", method.code.launch.script(method.command) + "\n")


def _write_text(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", newline="\n")
