"""The choice of what computes each level on this machine."""

from __future__ import annotations

from collections.abc import Iterable

from mfnb.errors import InputError
from mfnb.evaluators.named import named_evaluators
from mfnb.examples import example_evaluators
from mfnb.names import listed
from mfnb.widgets.fields import Entry, item_slot
from mfnb.widgets.panels.property_form import value_columns
from mfnb.widgets.parts import MaybeParts, note
from mfnb.widgets.state import State

Levels = Iterable[tuple[str, str]]  # pairs of a property and its level
COLUMN = "column:"


def _typed(state: State) -> dict[tuple[str, str], str]:
    """Nothing is filled in, unless the study is of a bundled example, whose table holds the results."""
    return state.form_from(lambda: example_evaluators(state.study), "evaluators")


def evaluator_fields(state: State, levels: Levels) -> MaybeParts:
    """A field for each of these `levels` of the study of a `state`."""
    levels = list(levels)
    suggestions = [*named_evaluators(), *(COLUMN + name for name in value_columns(state.study.landscape))]
    for name, level in levels:
        yield Entry(
            f"{level} {name} by",
            item_slot(_typed(state), (name, level), ""),
            wide=True,
            placeholder="choose, or type file.py:function",
            suggestions=suggestions,
        )
    if any(text.startswith(COLUMN) for text in chosen(state, levels).values()):
        yield note("A column stands in for the calculation: its values are looked up, and booked at the level's cost.")


def chosen(state: State, levels: Levels) -> dict[tuple[str, str], str]:
    """The evaluator's name for each of these `levels` that has one in a `state`."""
    typed = {level: _typed(state).get(level, "").strip() for level in levels}
    return {level: text for level, text in typed.items() if text}


def required(state: State, levels: Levels) -> dict[tuple[str, str], str]:
    """`chosen`, or `InputError` if one of the `levels` has none in the `state`."""
    levels = list(levels)
    found = chosen(state, levels)
    if lacking := [f"{level} {name}" for name, level in levels if (name, level) not in found]:
        raise InputError(f"Nothing here computes {listed(lacking)} yet. Choose an evaluator, or write job folders.")
    return found
