"""The Data panel's page of recorded values, any of which can be withdrawn."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from mfnb.errors import InputError
from mfnb.names import listed, with_unit
from mfnb.views.overview import level_label
from mfnb.widgets.fields import Choice, Entry, Slot, slot
from mfnb.widgets.parts import Action, Group, MaybeParts, Table, heading, note, small_table
from mfnb.widgets.state import State
from mfnb.widgets.status import View
from mfnb.widgets.view import Findings


def withdraw(state: State, name: str, level: str, ids: Iterable[str], reason: str) -> str:
    """Withdraw the values of `ids` at a `level` of the property `name`, for a `reason`, in the study of a `state`."""
    ids = list(ids)
    state.script.call(state.study.withdraw, name, level, ids, reason=reason or None)
    return f"Withdrew the {level} {name} of {listed(ids)}. Undo brings it back."


def accept(state: State, name: str, level: str, ids: Iterable[str]) -> str:
    """Accept the doubted values of `ids` at a `level` of the property `name`, in the study of a `state`."""
    ids = list(ids)
    state.script.call(state.study.accept, name, level, ids)
    return f"Accepted the {level} {name} of {listed(ids)}."


@dataclass
class ValuesForm:
    """The level in view, or "" for the highest that has values, and why a value is withdrawn."""

    level: str = ""
    reason: str = ""


class ValuesPage(View):
    """The flagged values, and all values of one level."""

    shows = "selected marked"

    @property
    def form(self) -> ValuesForm:
        """What is chosen and typed."""
        return self.state.form(ValuesForm, self.state.name)

    def _level(self) -> str:
        item = self.item
        filled = [level for level in item.levels if len(self.study.values(item.name, level))]
        return self.form.level if self.form.level in item.levels else (filled or [item.top])[-1]

    def findings(self) -> Findings:
        item = self.item
        if item.sum_of:
            return
        level = self._level()
        values = self.study.values(item.name, level)
        table = values.loc[:, values.notna().any() & (values != 0).any()] if len(values) else values
        names = {"value": level_label(self.study, item, level), "error": with_unit("error", item.unit), "cost": "CPU h"}
        flagged = self.study.flagged()
        yield "level", level
        yield "flagged", flagged
        yield "ids", values.index.union(flagged.query("property == @item.name and level == @level")["id"])
        yield "table", Table.of("Values", table.rename(columns=names).rename_axis("id"))

    def parts(self) -> MaybeParts:
        if self.finding("table") is None:
            yield note("A sum has no values of its own. Choose one of its terms." if self.item.sum_of else "")
            return
        state = self.state
        yield from self._flagged()
        level = self.finding("level")
        ids = self.finding("ids")
        marked = list(ids.intersection(state.marked))
        take = partial(self._withdraw, level)
        yield Group(
            Choice("Level", Slot(level, self._choose), list(self.item.levels)),
            Action(
                "Withdraw selected",
                lambda: take([state.selected]),
                lacks="" if state.selected in ids else f"Select a crystal that has a {level} value.",
            ),
            Action(f"Withdraw {len(marked):,} marked", lambda: take(list(ids.intersection(state.marked))))
            if marked
            else None,
            Entry("Reason", slot(self.form, "reason"), width=12, placeholder="optional"),
        )
        yield self.found("table") if len(self.finding("table")) else note(f"There are no {level} values yet.")

    def _flagged(self) -> MaybeParts:
        flagged = self.finding("flagged")
        if not len(flagged):
            return
        lacks = "" if (flagged["id"] == self.state.selected).any() else "Select one of these crystals."
        yield heading("Kept out of the ranking until you decide")
        yield from small_table("Flagged", flagged.set_index("id")[["level", "value", "reason", "property"]], 5)
        yield Group(
            Action("Accept flagged value", lambda: accept(self.state, *self._flagged_place()), lacks=lacks),
            Action(
                "Withdraw flagged value", lambda: withdraw(self.state, *self._flagged_place(), "flagged"), lacks=lacks
            ),
            note(lacks),
        )
        yield heading("All values")

    def _flagged_place(self) -> tuple[str, str, list[str]]:
        """The property, level and id of the flagged value of the crystal that is selected at the press."""
        id = self.state.selected
        own = self.study.flagged().query("id == @id")
        if own.empty:
            raise InputError(f"{id} has no flagged value. Select a crystal that has one.")
        return own["property"].iloc[0], own["level"].iloc[0], [id]

    def _choose(self, level: str) -> None:
        self.form.level = level
        self.invalidate()

    def _withdraw(self, level: str, ids: list[str]) -> str:
        if level != self._level():
            raise InputError("The table was still showing another level. Look again, and press again.")
        message = withdraw(self.state, self.state.name, level, ids, self.form.reason.strip())
        self.form.reason = ""
        return message
