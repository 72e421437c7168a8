"""The fields of a search's goal. They show the goal that is saved in the study, and save each change there."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from functools import partial

from mfnb.errors import InputError
from mfnb.planning.goal import Goal, Limit
from mfnb.views.overview import main_properties
from mfnb.widgets.fields import Choice, Number, Slot
from mfnb.widgets.panels.screen import temperature_field, top_field
from mfnb.widgets.parts import Grid, Group, MaybeParts, Part
from mfnb.widgets.state import State

_FIRST_WINDOW = 2.0  # in the property's unit
_BOUNDS = {"within": "Within", "at_least": "At least", "at_most": "At most"}


class Aim(Enum):
    """The kinds of goal."""

    TOP = "The best few"
    WINDOW = "All in a window"
    PARETO = "The Pareto front"
    BEAT = "What beats the known forms"
    HULL = "The convex hull"

    @classmethod
    def of(cls, goal: Goal) -> Aim:
        """The kind of a `goal`."""
        marks = {cls.PARETO: goal.pareto, cls.BEAT: goal.beat, cls.WINDOW: goal.window, cls.HULL: goal.hull}
        return next((aim for aim, mark in marks.items() if mark), cls.TOP)


@dataclass
class _Offered:
    """The columns of the table that have a row, though they have no limit yet."""

    columns: list[str] = field(default_factory=list)


def goal_parts(state: State) -> MaybeParts:
    """The fields for the goal of a `state`."""
    study = state.study
    goal = state.goal
    aims = [Aim.TOP, Aim.WINDOW]
    if len(study.landscape.compositions.species) > 1:
        aims.append(Aim.HULL)
    if len(study.properties) > 1:
        aims.append(Aim.PARETO)
    if study.known_forms:
        aims.append(Aim.BEAT)
    aim = Aim.of(goal)
    unit = study.get_property(next((name for name, weight in _weights(state).items() if weight), state.name)).unit
    options = {one.value: one for one in Aim if one in aims or one is aim}
    yield Group(
        Choice("Seek", Slot(aim, partial(_set_aim, state)), options),
        top_field(state) if aim is Aim.TOP else None,
        Number("Window", _slot(state, "window"), unit=unit, required=True, positive=True) if goal.window else None,
        Number("By over", _slot(state, "margin"), unit=unit, required=True, least=0) if goal.beat else None,
        None if aim is Aim.HULL else _composition_field(state),
        temperature_field(state),
    )
    offered = state.form(_Offered).columns
    columns = [name for name in dict.fromkeys([*(goal.limits or {}), *offered]) if name not in study.properties]
    rows = [_property_row(state, name) for name in study.properties]
    rows += [[name, "", *_limit_fields(state, name)] for name in columns]
    numeric = [name for name in study.landscape.table.select_dtypes("number") if name not in study.properties]
    more = {"Limit a column…": None} | {name: name for name in numeric if name not in columns}
    add = Choice("Limit a column", Slot(None, lambda name: offered.extend([name] if name else [])), more, caption="")
    yield Grid(
        [*rows, [add]],
        ["", "Weight" if len(study.properties) > 1 else "", "Within, of the best", "At least", "At most"],
    )


def _slot(state: State, name: str) -> Slot:
    return Slot(getattr(state.goal, name), lambda value: state.save_goal(replace(state.goal, **{name: value})))


def _composition_field(state: State) -> Part | None:
    names = state.study.landscape.compositions.names
    if len(names) < 2:
        return None
    return Choice("Composition", _slot(state, "composition"), {"choose…": None} | {name: name for name in names})


def _set_aim(state: State, aim: Aim) -> None:
    goal = state.goal
    goes_by_one_property = aim in (Aim.WINDOW, Aim.HULL) and len(state.study.properties) > 1
    wanted = replace(
        goal,
        pareto=aim is Aim.PARETO,
        beat=list(state.study.known_forms) if aim is Aim.BEAT else None,
        margin=0.0,
        window=_FIRST_WINDOW if aim is Aim.WINDOW else None,
        hull=aim is Aim.HULL,
        composition=None if aim is Aim.HULL else goal.composition,
        weights={state.name: 1.0} if goes_by_one_property else goal.weights,
    )
    state.save_goal(wanted)


def _weights(state: State) -> dict[str, float]:
    saved = state.goal.weights
    weights = dict.fromkeys(main_properties(state.study), 1.0) if saved is None else saved
    return {name: weights.get(name, 0.0) for name in state.study.properties}


def _property_row(state: State, name: str) -> list[Part | str]:
    def store(weight: float | None) -> None:
        weights = _weights(state) | {name: weight or 0.0}
        if not any(weights.values()):
            raise InputError("At least one property needs a weight above 0.")
        state.save_goal(replace(state.goal, weights=weights))

    item = state.study.get_property(name)
    title = f"{'Low' if item.goal == 'min' else 'High'} {name}" + (f" ({item.unit})" if item.unit else "")
    weight = Number(f"Weight of {name}", Slot(_weights(state)[name], store), caption="", width=3, least=0)
    return [title, weight if len(state.study.properties) > 1 else "", *_limit_fields(state, name)]


def _limit_fields(state: State, name: str) -> list[Part]:
    def bounds() -> dict[str, float | None]:
        limit = (state.goal.limits or {}).get(name)
        return asdict(limit) if limit else dict.fromkeys(_BOUNDS)

    def store(bound: str, value: float | None) -> None:
        wanted = bounds() | {bound: value}
        limits = {other: limit for other, limit in (state.goal.limits or {}).items() if other != name}
        if any(value is not None for value in wanted.values()):
            limits[name] = Limit(**wanted)
        state.save_goal(replace(state.goal, limits=limits))

    return [
        Number(
            f"{name} {title.lower()}",
            Slot(bounds()[bound], partial(store, bound)),
            caption="",
            least=0 if bound == "within" else None,
        )
        for bound, title in _BOUNDS.items()
    ]
