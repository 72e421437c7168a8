"""What Design and Navigate share: pins, the previewed batch, and the ways to get it computed."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from functools import partial

import pandas as pd

from mfnb.errors import InputError
from mfnb.evaluators.job_folders import write_jobs
from mfnb.evaluators.running import run_batch
from mfnb.formats.codes import CODES, copy_starter
from mfnb.formats.exports import export_table
from mfnb.names import listed
from mfnb.widgets.fields import Choice, Entry, Segments, Slot, slot
from mfnb.widgets.marked import pin
from mfnb.widgets.panels import evaluators
from mfnb.widgets.parts import Action, Button, Group, MaybeParts, Part, Table, Text, heading, note
from mfnb.widgets.paths import free_path, typed_path
from mfnb.widgets.state import State


class Way(Enum):
    """How a batch gets computed."""

    HERE = "Run here"
    FOLDERS = "Job folders"
    TABLE = "Table"


@dataclass
class CodeForm:
    """The program and the template of one level's job folders."""

    code: str | None = None
    template: str = ""

    def choose(self, code: str | None) -> None:
        """Change the `code`. The last one's template would not fit it."""
        self.code = code
        self.template = ""


@dataclass
class BatchForm:
    """What the user has said about running batches."""

    way: Way = Way.HERE
    codes: dict[str, CodeForm] = field(default_factory=dict)  # by level
    folder: str = ""
    slurm: str = ""
    setup: str = ""
    charges: str = ""

    def code_of(self, level: str) -> CodeForm:
        """The form of a `level`."""
        return self.codes.setdefault(level, CodeForm())


def pin_row(state: State) -> Part:
    """The crystals that the next batch of a `state` must hold."""
    known = list(state.study.known_forms)
    return Group(
        Button(
            "Pin selected", lambda: pin(state, [state.selected] if state.selected else []), hint="To the next batch"
        ),
        Button("Pin known forms", partial(pin, state, known)) if known else None,
        Button("Clear pins", lambda: setattr(state, "pins", ())) if state.pins else None,
        note(f"Pinned: {listed(state.pins, 3)}") if state.pins else None,
    )


def _levels(batch: pd.DataFrame) -> list[tuple[str, str]]:
    return list(dict.fromkeys(zip(batch["property"], batch["level"], strict=True)))


def batch_parts(state: State) -> MaybeParts:
    """The previewed batch of a `state`, if it has one."""
    state.check_preview()
    if not (preview := state.preview):
        return
    batch = preview.batch
    form = state.form(BatchForm)
    yield Group(
        heading("Next batch"), Button("Discard batch", lambda: setattr(state, "preview", None), caption="Discard")
    )
    yield Text(preview.summary, "lead")
    if batch.empty:
        return
    ways = [way for way in Way if way is not Way.FOLDERS or state.study.landscape.crystals]
    yield Segments("Way", slot(form, "way"), {way.value: way for way in ways})
    if form.way is Way.HERE:
        yield from evaluators.evaluator_fields(state, _levels(batch))
        yield Action("Run batch", partial(run_preview, state), primary=True)
    elif form.way is Way.FOLDERS:
        yield from _folder_parts(state, batch)
    else:
        yield note("Compute them your own way, add a column of results, and import it under Data, Results.")
        yield Action("Save CSV and mark pending", partial(_save, state), primary=True)
    table = batch.set_index("id")[["property", "level", "cost"]].rename(columns={"cost": "CPU h"})
    yield Table.of("Batch", table)


def _folder_parts(state: State, batch: pd.DataFrame) -> MaybeParts:
    form = state.form(BatchForm)
    codes = {"choose…": None} | {code.title: name for name, code in CODES.items()}
    for level in batch["level"].unique():
        own = form.code_of(level)
        template = Entry(
            f"Template of {level}",
            slot(own, "template"),
            caption="",
            wide=True,
            placeholder="template: a starter, or your file or folder",
            suggestions=CODES[own.code].starters if own.code else (),
        )
        yield Group(Choice(f"{level} with", Slot(own.code, own.choose), codes), template)
    yield Entry("New folder", slot(form, "folder"), wide=True, placeholder=free_path(state, "-batch").name)
    yield Entry("SLURM", slot(form, "slurm"), wide=True, placeholder="--time=4:00:00 --ntasks=16")
    yield Entry("Run first", slot(form, "setup"), wide=True, placeholder="module load vasp")
    if len(state.study.landscape.compositions.species) > 1:
        yield Entry("Charges", slot(form, "charges"), wide=True, placeholder="of ions, if unsure: H4N=1 Cl=-1")
    yield Group(
        Action("Write job folders", partial(_write, state), primary=True),
        Action("Copy starter to edit", partial(_copy_starters, state)),
    )


def _fresh_batch(state: State) -> pd.DataFrame:
    batch = state.batch
    if batch is None:
        raise InputError("The study or the form has changed since that preview. Preview the batch again.")
    return batch


def run_preview(state: State) -> str:
    """Compute the previewed batch of a `state` in this kernel's processes."""
    batch = _fresh_batch(state)
    result = state.script.call(run_batch, state.study, batch, evaluators.required(state, _levels(batch)))
    state.preview = None
    return str(result)


def _code_forms(state: State, batch: pd.DataFrame) -> dict[str, CodeForm]:
    forms = {level: state.form(BatchForm).code_of(level) for level in batch["level"].unique()}
    if lacking := [level for level, form in forms.items() if not (form.code and form.template.strip())]:
        raise InputError(f"Choose a program and a template for {listed(lacking)}: a starter, or your own input.")
    return forms


def _charges(text: str) -> dict[str, int]:
    pairs = [pair.rpartition("=") for pair in text.replace(",", " ").split()]
    try:
        return {species: int(charge) for species, _, charge in pairs}
    except ValueError:
        raise InputError(f"The charges are '{text}'. Type them as H4N=1 Cl=-1.") from None


def _write(state: State) -> str:
    batch = _fresh_batch(state)
    form = state.form(BatchForm)
    codes = _code_forms(state, batch)
    folder = state.script.call(
        write_jobs,
        state.study,
        batch,
        typed_path(form.folder) or free_path(state, "-batch"),
        {level: own.code for level, own in codes.items()},
        {level: typed_path(own.template) for level, own in codes.items()},
        slurm=form.slurm.strip() or None,
        setup=form.setup.strip() or None,
        charges=_charges(form.charges) or None,
    )
    form.folder = ""
    state.preview = None
    return f"Wrote {folder}. In there, run sbatch submit.sh, then collect the results under Data, Results."


def _copy_starters(state: State) -> str:
    for form in _code_forms(state, _fresh_batch(state)).values():
        starter = form.template.strip()
        if starter in CODES[str(form.code)].starters:
            folder = free_path(state, f"-{form.code}-{starter}-template")
            form.template = str(state.script.call(copy_starter, form.code, starter, folder))
    return "Edit the files in the template's folder, then write the job folders."


def _save(state: State) -> str:
    batch = _fresh_batch(state)
    path = state.script.call(export_table, batch, free_path(state, "-batch.csv"))
    state.script.call(state.study.submit, batch)
    return f"Saved {path}."
