"""What can be done with the crystals in the lasso."""

from __future__ import annotations

from functools import partial

from mfnb.errors import InputError
from mfnb.views.tally import totals_after
from mfnb.widgets import exports
from mfnb.widgets.parts import Action, Button, Part, Text
from mfnb.widgets.state import State


def tools(state: State) -> list[Part]:
    """The buttons for the marked crystals of a `state`."""
    has_structures = bool(state.study.landscape.crystals)
    parts: list[Part] = [
        Text(f"{len(state.marked):,} marked", "name"),
        Button("Pin marked", lambda: pin(state, state.marked), caption="Pin", hint="The next batch will hold them"),
        Action("Compute marked", partial(_compute, state), caption="Compute", hint="Preview a batch of these alone"),
        Action("Export marked as CSV", lambda: exports.save_values(state, state.marked, "-marked.csv"), caption="CSV"),
    ]
    if has_structures:
        save = Action("Export marked as CIF", lambda: exports.save_cif(state, state.marked, "-marked"), caption="CIF")
        parts.append(save)
    return [*parts, Button("Clear marks", lambda: setattr(state, "marked", []), caption="Clear")]


def pin(state: State, ids: list[str]) -> None:
    """Add these `ids` to the pins of a `state`."""
    state.pins = tuple(dict.fromkeys([*state.pins, *ids]))


def _compute(state: State) -> None:
    study = state.study
    if study.get_property(state.name).sum_of:
        raise InputError(f"'{state.name}' is a sum. Choose the term to compute as the Property.")
    counts = totals_after(study, state.name, {study.get_property(state.name).top: 0})
    design = partial(state.script.call, study.design, state.name, counts, include=list(state.marked), into="batch")
    state.show_batch(design, lambda: (state.name, list(state.marked)))
    state.panel = "Design"
