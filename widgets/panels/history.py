"""The Data panel's page of changes, each of which can be undone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from mfnb.widgets.parts import Action, Group, MaybeParts, Table, note
from mfnb.widgets.state import State
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings


def _undo(state: State, change: int | None = None) -> str:
    return f"Undid: {state.script.call(state.study.undo, change=change)}. It can be restored under Data, History."


def undo_button(state: State) -> Action:
    """Undoes the last change to the study of a `state`."""
    lacks = "" if state.revision > 1 else "There is no change to undo."  # the first made the study
    return Action("Undo", partial(_undo, state), lacks=lacks, hint="The last change. All are under Data, History.")


@dataclass
class _Picked:
    change: str = ""


class HistoryPage(View):
    """Every change, the latest first."""

    def findings(self) -> Findings:
        changes = self.study.changes().iloc[::-1]
        times = pd.to_datetime(changes["time"], utc=True, format="mixed").dt.strftime("%Y-%m-%d %H:%M")
        table = pd.DataFrame({"what": changes["description"], "undone": changes["undone"], "time (UTC)": times})
        yield "table", Table.of("Changes", table)

    def parts(self) -> MaybeParts:
        picked = self.state.form(_Picked)
        yield Group(
            Action(
                "Undo this change",
                lambda: _undo(self.state, int(picked.change)),
                lacks="" if picked.change else "Click a change.",
                primary=True,
            ),
            note("Nothing is erased. To restore a change, undo its undoing."),
        )
        if table := self.finding("table"):
            yield replace(table, on_pick=partial(setattr, picked, "change"), value=picked.change)
