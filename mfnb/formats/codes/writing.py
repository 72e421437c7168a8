"""From a template and a structure to a job folder."""

import os
import re
import shutil
import traceback
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms

from mfnb.errors import InputError
from mfnb.formats.codes.code import TEMPLATES, Code
from mfnb.formats.codes.draft import FLAGS, JobDraft, boxed, tidy_crystal
from mfnb.formats.codes.excerpt import OPENERS, read_text
from mfnb.formats.codes.launch import OTHER_LOG
from mfnb.formats.codes.reading import find_outputs, identify
from mfnb.formats.codes.registry import find_code

if TYPE_CHECKING:
    from jinja2 import Template

PathLike = str | os.PathLike[str]


def copy_starter(code: str, starter: str, folder: PathLike) -> Path:
    """Copy a bundled template into `folder`, to be edited. Nothing is overwritten.

    Args:
        code: The code's name, such as "vasp".
        starter: The template's name, such as "pbe-d3" or "pbe-d3-relax".
        folder: Where its files go.
    """
    program, folder = find_code(code), Path(folder)
    if starter not in program.starters:
        raise InputError(f"{program.title} has no starter {starter!r}. Choose one of: {', '.join(program.starters)}.")
    files = sorted((TEMPLATES / code / starter).iterdir())
    for taken in filter(os.path.lexists, (folder / file.name for file in files)):
        raise InputError(f"{taken} exists already. Move it away, or choose another folder.")
    _make_folder(folder)
    for file in files:
        shutil.copyfile(file, folder / file.name)
    return folder


def write_job(
    code: str, template: PathLike, atoms: Atoms, folder: PathLike, *, name: str, gas_phase: bool = False
) -> Path:
    """Write the inputs that compute `atoms` into `folder`. Nothing is written if the template is refused.

    Args:
        code: The code's name, a key of `CODES`.
        template: A starter's name, a file or a folder.
        atoms: The crystal or, with `gas_phase`, one molecule without a cell and with `atoms.info["charge"]`.
        folder: The job's folder, which holds no output yet.
        name: What the inputs call the job.
        gas_phase: Whether to compute a lone molecule. Its box is never relaxed.
    """
    program, folder = find_code(code), Path(folder)
    job = _new_job(program, _find_template(program, template), atoms, name, gas_phase)
    if folder.resolve().is_relative_to(job.template.resolve()) or folder.resolve() == job.template.resolve().parent:
        raise InputError(f"The job folder {folder} would overlap its template {job.template}. Keep them apart.")
    if folder.is_dir() and (outputs := find_outputs(folder)):
        raise InputError(f"{min(outputs)} would be taken for the new job's result. Move it, or choose another folder.")
    _fill(program, job, name)
    for stale in (folder / name for name in program.inputs if name not in job.files and (folder / name).exists()):
        raise InputError(f"{stale} is left from another job, and would be used. Move it, or choose another folder.")
    _save(job, folder)
    return folder


def template_relaxes(code: str, template: PathLike, atoms: Atoms) -> bool | None:
    """Whether a template relaxes a crystal: True, False, or None if its input does not tell. Nothing is written.

    Args:
        code: The code's name.
        template: A starter's name, a file or a folder.
        atoms: A crystal to fill the template with.
    """
    program = find_code(code)
    job = _new_job(program, _find_template(program, template), atoms, name="crystal", gas_phase=False)
    _fill(program, job, name="crystal")
    return program.relaxes(job)


def _fill(program: Code, job: JobDraft, name: str) -> None:
    """Turn the template into the job's files, in memory."""
    _load_template(program, job)
    if program.prepare:
        program.prepare(job)
    variables = _variables(program, job, name)
    job.files = {file: _render(job, file, variables) for file in job.sources}
    program.complete(job)
    has_spin = re.search(program.spin, "\n".join(job.files.values()), FLAGS)
    if job.gas_phase and variables["unpaired"] and not has_spin:
        job.refuse(next(iter(program.inputs)), f"{name} has an odd number of electrons. Switch spin polarisation on")


def _find_template(program: Code, template: PathLike) -> Path:
    if isinstance(template, str) and template in program.starters:
        if any(Path(template, name).is_file() for name in program.inputs):  # an edited copy, perhaps
            raise InputError(
                f"{template!r} names both a starter and a folder here. Write './{template}' for your own, "
                "or rename it to use the starter."
            )
        return TEMPLATES / program.name / template
    if not Path(template).exists():
        starters = ", ".join(program.starters)
        raise InputError(f"The template {template} is no file or folder, nor a {program.title} starter ({starters}).")
    return Path(template)


def _new_job(program: Code, template: Path, atoms: Atoms, name: str, gas_phase: bool) -> JobDraft:
    if not len(atoms) or not atoms.numbers.all() or not np.isfinite([*atoms.positions, *atoms.cell]).all():
        raise InputError(f"{name} has no atoms, an unknown element or a coordinate that is not a number.")
    if gas_phase and program.computes != "energy":
        raise InputError(f"{program.title} computes a {program.computes}, which has no gas-phase job.")
    if gas_phase and atoms.pbc.any():
        raise InputError(f"{name} is periodic. A gas-phase job takes one whole molecule without a cell.")
    if not gas_phase and abs(np.linalg.det(atoms.cell[:])) < 1e-3:
        raise InputError(f"{name} has no cell. For a lone molecule, pass gas_phase=True.")
    charge = atoms.info.get("charge", 0) if gas_phase else 0
    if charge != int(charge):
        raise InputError(f"{name} has charge {charge}. Give a whole number.")
    placed = boxed(atoms) if gas_phase else tidy_crystal(atoms)
    return JobDraft(template, placed[np.argsort(placed.numbers, kind="stable")], gas_phase, int(charge))


def _load_template(program: Code, job: JobDraft) -> None:
    """Sort the template's files into text to render and files to copy, and give the inputs their usual names."""
    main = next(iter(program.inputs))
    if job.template.is_file():
        fits = (usual for usual, globs in program.inputs.items() if _matches(_job_name(job.template.name), globs))
        paths = {next(fits, main): job.template}
    else:
        paths = _template_files(program, job.template)
    for usual, globs in program.inputs.items():
        candidates = [name for name in paths if "/" not in name and _matches(name, globs)]
        if usual not in paths and len(candidates) > 1:
            job.refuse(usual, f"{' and '.join(candidates)} could each be the input. Keep one, or name it {usual}")
        if usual not in paths and candidates:
            paths[usual] = paths.pop(candidates[0])
    if main not in paths and (program.computes == "energy" or not paths.keys() & program.inputs.keys()):
        job.refuse(main, f"{program.title} needs a file {' or '.join(program.inputs[main])}")
    for name, path in paths.items():
        text = "" if path.suffix in OPENERS else read_text(path)
        if name in program.inputs or ("\0" not in text and re.search(r"\{[{%]", text)):
            job.sources[name] = text.removeprefix("\ufeff").rstrip("\n") + "\n"
        else:
            job.copies[name] = path


def _template_files(program: Code, folder: Path) -> dict[str, Path]:
    """A folder's files, without hidden ones and without what an earlier run left there."""
    unwanted = (".*", "slurm-*", program.launch.log, OTHER_LOG, *program.outputs, *program.leftovers)
    return {
        _job_name(path.relative_to(folder).as_posix()): path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(_matches(part, unwanted) for part in path.relative_to(folder).parts)
        and not identify(path)
    }


def _job_name(name: str) -> str:
    return re.sub(r"\.(j2|jinja2?)$", "", name)


def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def _variables(program: Code, job: JobDraft, name: str) -> dict[str, Any]:
    return {
        "name": re.sub(r"[^A-Za-z0-9_.+-]|^[.+-]", "_", name)[:60] or "_",  # one harmless word in every syntax
        "structure": program.structure(job),
        "elements": job.elements,
        "masses": dict(zip(job.symbols, job.atoms.get_masses().tolist(), strict=True)),
        "symbols": job.symbols,
        "n_atoms": len(job.atoms),
        "gas_phase": job.gas_phase,
        "charge": job.charge,
        "unpaired": int(job.atoms.numbers.sum() - job.charge) % 2,
        "kmesh": job.kmesh,
        "unit_cells": job.unit_cells,
    } | job.variables


@lru_cache(maxsize=32)
def _compile(source: str) -> "Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    environment = SandboxedEnvironment(
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="{##",  # a plain {# is ordinary in shell scripts and DFTB+ inputs
        comment_end_string="##}",
    )
    return environment.from_string(source)


def _render(job: JobDraft, name: str, variables: dict[str, Any]) -> str:
    try:
        return _compile(job.sources[name]).render(variables)
    except Exception as error:  # a template's expressions can raise anything
        frames = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
        line = frames[-1] if frames else getattr(error, "lineno", "?")
        job.refuse(name, f"line {line}: {str(error).rstrip('.')}. The variables are: {', '.join(variables)}")


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{folder} cannot be a folder, because a file is in the way. Choose another.") from error


def _save(job: JobDraft, folder: Path) -> None:
    for name in job.files | job.copies:
        _make_folder((folder / name).parent)
        if name in job.files:
            (folder / name).write_text(job.files[name], encoding="utf-8", newline="\n")
        else:
            shutil.copyfile(job.copies[name], folder / name)
        if job.files.get(name, "").startswith("#!") or (name in job.copies and os.access(job.copies[name], os.X_OK)):
            (folder / name).chmod(0o755)
