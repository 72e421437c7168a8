"""The Navigate panel's replay of its goal against simpler strategies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from mfnb.backtests import compare_strategies
from mfnb.errors import InputError
from mfnb.examples import example_evaluators
from mfnb.planning.goal import Goal
from mfnb.plots.replays import strategy_progress
from mfnb.widgets.fields import Choice, Number, item_slot, slot
from mfnb.widgets.gallery import gallery
from mfnb.widgets.panels.evaluators import COLUMN
from mfnb.widgets.panels.property_form import value_columns
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, Text, note
from mfnb.widgets.view import Pane

Request = Callable[[], tuple[Goal, int]]  # gives the goal and the batch size as they are now
_FIRST_BUDGET = 60  # crystals at every top level


@dataclass
class ReplayForm:
    """The column of true values of each (property, level), and what a run may spend."""

    columns: dict[tuple[str, str], str | None] = field(default_factory=dict)
    budget: float | None = None
    seeds: int = 5


def _top_cost(pane: Pane, levels: list[tuple[str, str]]) -> float:
    items = [pane.study.get_property(name) for name in dict(levels)]
    return sum(item.levels[item.top] for item in items)


def _form(pane: Pane, levels: list[tuple[str, str]]) -> ReplayForm:
    def first() -> ReplayForm:
        columns = {key: name.removeprefix(COLUMN) for key, name in example_evaluators(pane.study).items()}
        return ReplayForm(dict(columns), budget=float(f"{_FIRST_BUDGET * (_top_cost(pane, levels) or 1):.3g}"))

    return pane.state.form_from(first, ReplayForm, _top_cost(pane, levels))


def replay_parts(pane: Pane, levels: list[tuple[str, str]], request: Request) -> MaybeParts:
    """The form and the last result of a replay in a `pane`, for a goal's open `levels` and a `request`."""
    form = _form(pane, levels)
    options = {"no column": None} | {name: name for name in value_columns(pane.study.landscape)}
    unit = "CPU h" if _top_cost(pane, levels) else "calculations"
    yield note("Plays this goal afresh on known values, beside simpler strategies. The study is not changed.")
    yield Group(
        *(Choice(f"True {level} {name}", item_slot(form.columns, (name, level)), options) for name, level in levels),
        Number("Each run may spend", slot(form, "budget"), unit=unit, positive=True),
        Number("Runs", slot(form, "seeds"), width=2, required=True, whole=True, least=1),
        Action("Replay against baselines", partial(_replay, pane, form, request), caption="Replay", primary=True),
    )
    yield pane.kept("replay", _basis(pane, form, *request()))


def _basis(pane: Pane, form: ReplayForm, goal: Goal, batch: int) -> object:
    return repr(form), goal, batch, pane.study.properties, pane.study.landscape


def _replay(pane: Pane, form: ReplayForm, request: Request) -> None:
    if form.budget is None:
        raise InputError("Type what each run of the replay may spend.")
    goal, batch = request()
    basis = _basis(pane, form, goal, batch)
    columns = {key: column for key, column in form.columns.items() if column}
    comparison = pane.state.script.call(
        compare_strategies, pane.study, goal, columns, form.budget, batch=batch, seeds=form.seeds, into="comparison"
    )
    names = {"finished": "runs that found all", "found": "mean found", "cost": f"{comparison.unit} to find all"}
    table = Table.of("Strategies", comparison.table.rename(columns=names), rows=4)
    figure = gallery(pane.state, "replay figure", {"Replay": partial(strategy_progress, comparison=comparison)})
    pane.keep("replay", basis, Group(Text(str(comparison), "lead"), table, figure, style="column"))
