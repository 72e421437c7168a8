"""Write a batch as job folders, with a manifest, the gas-phase job and a SLURM array script."""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from mfnb.core.progress import track
from mfnb.crystals.elements import formula
from mfnb.descriptors.charges import ionic_charges
from mfnb.errors import InputError
from mfnb.evaluators.functions import job_name
from mfnb.names import find_name, safe_name
from mfnb.properties import Kind
from mfnb.study.study import Study

if TYPE_CHECKING:
    from ase import Atoms

Item = TypeVar("Item")
MANIFEST, STARTED, FINISHED = "manifest.json", ".started", ".finished"

_SCRIPT = """#!/bin/bash
#SBATCH --job-name=mfnb
#SBATCH --array=1-{count}
#SBATCH --output=slurm-%A_%a.log
{options}
# In this folder, `sbatch submit.sh` runs each job as one task, and `bash submit.sh` runs them in turn.
# Load modules here.
{setup}

[ -n "$SLURM_ARRAY_TASK_ID" ] && [ -f "$SLURM_SUBMIT_DIR/jobs.txt" ] && cd "$SLURM_SUBMIT_DIR" || cd "$(dirname "$0")"
[ -f jobs.txt ] || {{ echo "jobs.txt is not here. Submit from the batch's folder." >&2; exit 1; }}

run() (
    cd "$1" && [ ! -e {finished} ] || exit
    touch {started}
    trap 'touch {finished}' EXIT
    trap 'exit 143' TERM
    bash ./run.sh < /dev/null &
    wait $!
)

if [ -n "$SLURM_ARRAY_TASK_ID" ]; then
    sed -n "${{SLURM_ARRAY_TASK_ID}}~{count}p" jobs.txt
else
    cat jobs.txt
fi | while read -r job; do run "$job"; done
"""
_MOST_TASKS = 1000  # SLURM's usual limit on an array; tasks then take several jobs each


class Entry(NamedTuple):
    """One job of a manifest. A gas-phase job has its `molecule`'s formula, and how many make a formula unit."""

    folder: str
    property: str
    level: str
    id: str
    molecule: str = ""
    copies: int = 0


def read_manifest(folder: Path) -> list[Entry]:
    """The jobs of a batch folder."""
    try:
        return [Entry(**entry) for entry in json.loads((folder / MANIFEST).read_bytes())["jobs"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder / MANIFEST} cannot be read ({error}). Give a folder that mfnb wrote.") from None


def write_jobs(
    study: Study,
    batch: pd.DataFrame,
    folder: str | PathLike[str],
    code: str | Mapping[str, str],
    template: str | PathLike[str] | Mapping[str, Any],
    *,
    command: str | Mapping[str, str] | None = None,
    slurm: Mapping[str, object] | None = None,
    setup: str = "",
    gas_phase: bool = True,
) -> Path:
    """Write one folder per row into a new `folder`, and mark the rows as pending.

    `template` is a starter's name, or the user's input file or folder. For a batch of several levels, `template` and
    perhaps `code` and `command` map each level to its own. `command` replaces the code's usual command line, `slurm`
    gives options such as {"time": "4:00:00"}, and `setup` is shell text to run first. Each level of an energy that
    lacks a gas-phase reference also gets a job for each kind of molecule, unless `gas_phase` is off.
    """
    from mfnb.formats.codes import CODES, write_job

    folder, keys, landscape = Path(folder).expanduser().absolute(), study.job_keys(batch), study.landscape
    kinds = list(dict.fromkeys(key[:2] for key in keys))
    if not keys:
        raise InputError("The batch is empty. Design or suggest one first.")
    if folder.exists():
        raise InputError(f"{folder} already exists. Give each batch a new folder.")
    if len(kinds) > 1 and not isinstance(template, Mapping):
        raise InputError("The batch has several levels. Give a template for each, or write one level at a time.")
    programs = {kind: CODES[find_name(_for_level(code, kind[1], "code"), CODES, "code")] for kind in kinds}
    jobs = [
        (Entry(job_name(landscape.rows([key[2]])[0], key[2], *key[len(study.properties) == 1 : 2]), *key), None)
        for key in keys
    ]
    work: list[tuple[Entry, Atoms | None]] = list(jobs)
    for kind in kinds:
        if programs[kind].computes == "energy":
            item = study.get_property(kind[0])
            if not item.converts:
                raise InputError(f"{programs[kind].title} gives energies, so '{kind[0]}' needs a unit such as kJ/mol.")
            if gas_phase and item.kind is Kind.LATTICE_ENERGY and study.species_without_reference(*kind):
                work += _gas_phase_jobs(study, *kind)
    script = _script(len(work), slurm or {}, setup)
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made ({error.strerror}). Choose another place.") from None
    try:
        for entry, molecule in track(work, "Writing jobs", len(work)):
            program = programs[entry.property, entry.level]
            own: Any = _for_level(template, entry.level, "template")
            atoms = study.starting_structure(entry.property, entry.level, entry.id) if molecule is None else molecule
            write_job(
                program.name,
                own,
                atoms,
                folder / entry.folder,
                name=entry.molecule or entry.id,
                gas_phase=bool(entry.molecule),
            )
            line = (command.get(entry.level) if isinstance(command, Mapping) else command) or program.command
            (folder / entry.folder / "run.sh").write_text(line + "\n", "utf-8", newline="\n")
        (folder / "jobs.txt").write_text("".join(entry.folder + "\n" for entry, _ in work), "utf-8", newline="\n")
        (folder / "submit.sh").write_text(script, "utf-8", newline="\n")
        (folder / MANIFEST).write_text(
            json.dumps({"format": 1, "jobs": [entry._asdict() for entry, _ in work]}, indent=1)
        )
        study.submit(batch, folder)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError) and error.strerror and not error.filename:
            raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another place.") from None
        raise
    return folder


def _for_level(given: Item | Mapping[str, Item], level: str, what: str) -> Item:
    if isinstance(given, Mapping) and level not in given:
        raise InputError(f"There is no {what} for level '{level}'. Add one.")
    return given[level] if isinstance(given, Mapping) else given


def _script(count: int, slurm: Mapping[str, object], setup: str) -> str:
    options = [f"#SBATCH --{str(name).lstrip('-')}={value}" for name, value in slurm.items()]
    if any(not line.isprintable() for line in options):
        raise InputError("A SLURM option holds a line break. Give each option on its own.")
    return _SCRIPT.format(
        count=min(count, _MOST_TASKS), options="\n".join(options), setup=setup, started=STARTED, finished=FINISHED
    )


def _gas_phase_jobs(study: Study, name: str, level: str) -> Iterator[tuple[Entry, Atoms]]:
    """Each kind of molecule, as it is in the best crystal at the cheapest level that has values."""
    from ase import Atoms

    item, landscape = study.get_property(name), study.landscape
    known = (study.values(name, own)["value"] for own in item.levels)
    id = next((values.idxmin() for values in known if len(values)), landscape.ids[0])
    crystal, z = landscape.crystal(id), landscape.table["z"][id]
    molecules, charges = crystal.molecules(), ionic_charges(crystal)
    formulas = [formula(crystal.numbers[atoms]) for atoms in molecules]
    counts = Counter(formulas)
    if any(count % z for count in counts.values()):
        raise InputError(f"The molecules of '{id}' make no whole formula unit. Turn the gas-phase job off.")
    for text, count in counts.items():
        atoms = molecules[formulas.index(text)]
        molecule = Atoms(
            crystal.numbers[atoms], crystal.positions[atoms], info={"charge": int(np.rint(charges[atoms].sum()))}
        )
        yield (
            Entry(f"{safe_name(name, 20)}-{safe_name(level, 20)}-gas-{text}", name, level, id, text, int(count // z)),
            molecule,
        )
