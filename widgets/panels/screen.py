"""The fields that say which ranking is in view. Every panel, the map, the viewer and the report follow them."""

from __future__ import annotations

from dataclasses import replace

from mfnb.errors import InputError
from mfnb.widgets.fields import Choice, Number, Slot, slot
from mfnb.widgets.parts import Part, Text
from mfnb.widgets.state import State

NO_VALUES = Text("There are no values yet. Choose some to compute under Design.", "note")


def level_field(state: State, levels: list[str]) -> Part | None:
    """The choice among these `levels`, which have values, for a `state`."""
    if state.study.get_property(state.name).sum_of:
        return None
    options = {f"{levels[-1]} (highest so far)": ""} | {level: level for level in levels}
    return Choice("Level", slot(state, "level"), options)


def temperature_field(state: State) -> Part | None:
    """The temperature, which is saved with the goal, if the property in view of a `state` depends on it."""
    if not state.temperatures:
        return None
    lowest, highest = state.temperatures

    def store(kelvin: float | None) -> None:
        if kelvin is not None and not lowest <= kelvin <= highest:
            raise InputError(f"The curves reach from {lowest:g} to {highest:g} K. Type a temperature in that range.")
        state.save_goal(replace(state.goal, temperature=kelvin))

    return Number("Temperature", Slot(state.temperature, store), unit="K", placeholder="its own")


def top_field(state: State) -> Part:
    """How many of the best count, which is saved with the goal of the study of a `state`."""
    top = Slot(state.goal.top, lambda top: state.save_goal(replace(state.goal, top=top)))
    return Number("Top", top, width=3, required=True, whole=True, least=1, hint="How many of the best you are after")
